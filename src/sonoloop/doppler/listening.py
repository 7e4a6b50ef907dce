"""The fetus's heart rate and the mother's, from what the agent heard in its last dwells."""

from collections.abc import Sequence as Several
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sonoloop.doppler import rhythm
from sonoloop.doppler.rhythm import CANDIDATES, FASTEST, SLOWEST, Reading, Rhythm
from sonoloop.doppler.sounds import Passage, Sound, direction, dwells

FETAL_SECONDS, MATERNAL_SECONDS = 4.0, 12.0  # that a reading spans
MATERNAL_SHORTEST = 2.5  # seconds of her pulse that it needs: three beats at 72 bpm
MATERNAL_RANGE = 45.0, 130.0  # bpm. A faster flow is more likely the umbilical cord's
FAINTEST = 2.0  # deviations of the noise that a window's echoes must reach together
CLEAR = 25.0  # the same, from which noise no longer passes for aliasing
#: The `direction` beyond which an echo is no heart's, below and above the rates in `AMBIGUOUS`.
#: It is stricter at a rate that could be the mother's: an artery with backflow gives about 0.4.
ONE_WAY, AMBIGUOUS = (0.25, 0.5), (110.0, 130.0)
RECENT, DRIFT = 12.0, 9.0  # seconds for which a rate is remembered, and bpm that it may change by
EXPECTED_SIGNIFICANCE = 1.7  # enough for a rhythm near the remembered rate
SURPRISE = 2.0  # deviations that a rhythm far from the remembered rate is marked down by
SAME_RATE = 4.0  # bpm

NO_ECHO, ONE_WAY_FLOW, ALIASING, NOT_APART = "no echo", "one-way flow", "aliasing", "not apart"


@dataclass(frozen=True)
class Window:
    """The heart's sounds over the last `FETAL_SECONDS`. Nothing is worked out until asked for."""

    sounds: tuple[Sound, ...] = ()

    def extended(self, sound: Sound) -> "Window":
        return Window((*self.sounds, sound)[-dwells(sound.sequence, FETAL_SECONDS) :])

    @cached_property
    def _passage(self) -> Passage:
        return Passage(self.sounds, FETAL_SECONDS)

    @property
    def shift(self) -> tuple[float, float]:
        """The mean size of the Doppler shift in Hz, and its deviation."""
        return self._passage.shift if self.sounds else (0.0, 0.0)

    @property
    def clarity(self) -> float:
        """How far the echoes together stand above the noise, in its deviations."""
        return float(np.linalg.norm([sound.clarity for sound in self.sounds]))

    @cached_property
    def evidence(self) -> tuple[Reading, Rhythm | None]:
        """The reading on this window's own evidence, and its rhythm if that is a heart's."""
        if sum(s.sequence.dwell * s.sequence.seconds for s in self.sounds) < rhythm.SHORTEST:
            return Reading(None, 0.0, rhythm.TOO_SHORT), None
        if self.clarity < FAINTEST:
            return Reading(None, 0.0, NO_ECHO), None
        passage = self._passage
        found = passage.rhythm()
        reading = found.read()
        way, error = direction(self.sounds)
        if abs(way) > min(ONE_WAY):
            # An artery may share the beam. Against its flow, only a heart can have another rhythm.
            along, against = (passage.rhythm(side * way).read() for side in (1, -1))
            limit = np.interp(reading.bpm or found.strongest(), AMBIGUOUS, ONE_WAY)
            if along.bpm and against.bpm and abs(along.bpm - against.bpm) > 2 * SAME_RATE:
                reading = against
            elif abs(way) > limit:
                # A faint echo's direction is uncertain, so an earlier clear rate may vouch for it.
                uncertain = bool(abs(way) - 2 * error < limit)
                return Reading(
                    None, reading.significance, ONE_WAY_FLOW
                ), found if uncertain else None
        if passage.aliased and reading.bpm and reading.bpm < min(AMBIGUOUS):
            uncertain = self.clarity < CLEAR
            return Reading(None, reading.significance, ALIASING), found if uncertain else None
        return reading, found


def fetal_rate(windows: Several[Window]) -> Reading:
    """The fetal rate now, given the windows of the last `RECENT` seconds, oldest first."""
    reading = _latest_rate(windows)
    if reading.bpm and reading.bpm < min(AMBIGUOUS):
        # In one window, an artery with backflow can seem to go evenly to and fro by chance.
        way, _ = direction([window.sounds[-1] for window in windows if window.sounds])
        if abs(way) > min(ONE_WAY):
            return Reading(None, reading.significance, ONE_WAY_FLOW)
    return reading


def _latest_rate(windows: Several[Window]) -> Reading:
    """The last window's reading. A faint rhythm counts if an earlier one was clear and near."""
    reading, found = windows[-1].evidence
    if reading.bpm or found is None or reading.reason == rhythm.OUT_OF_RANGE:
        return reading
    earlier = (window.evidence[0].bpm for window in reversed(windows[:-1]))
    if not (recent := next(filter(None, earlier), None)):
        return reading
    scores = found.scores - np.minimum(((CANDIDATES - recent) / DRIFT) ** 2 / 2, SURPRISE)
    best = int(scores.argmax())
    bpm, significance = float(CANDIDATES[best]), float(found.scores[best])
    if scores[best] < EXPECTED_SIGNIFICANCE or abs(bpm - recent) > 2 * DRIFT:
        return reading
    return Reading(bpm, significance, None, (bpm,), 1.0) if SLOWEST <= bpm <= FASTEST else reading


def hears_a_vessel(windows: Several[Window]) -> bool:
    """Whether the last two whole windows were surely of a vessel, and not of a heart.

    An artery in which blood flows back in each beat, as in the iliac, shows only in this way.
    """
    span = len(windows[-1].sounds)
    last_two = windows[::-span][:2] if span else ()
    return (
        len(last_two) == 2
        and all(w.sounds and abs(direction(w.sounds)[0]) > min(ONE_WAY) for w in last_two)
        and all(w.evidence[0].reason == ONE_WAY_FLOW and not w.evidence[1] for w in last_two)
    )


def maternal_rate(sounds: Several[Sound], fetal: Reading) -> Reading:
    """The pulse of the vessel heard in `sounds`, unless it may be the fetus's own."""
    heard = sum(s.sequence.dwell * s.sequence.seconds for s in sounds if s.audible)
    if heard < MATERNAL_SHORTEST:
        return Reading(None, 0.0, rhythm.TOO_SHORT if heard else NO_ECHO)
    reading = Passage(sounds, MATERNAL_SECONDS).rhythm(direction(sounds)[0]).read(*MATERNAL_RANGE)
    if reading.bpm and fetal.bpm and abs(reading.bpm - fetal.bpm) < SAME_RATE:
        return replace(reading, bpm=None, reason=NOT_APART, share=0.0)
    return reading
