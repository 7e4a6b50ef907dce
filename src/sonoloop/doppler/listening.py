"""The fetus's heart rate and the mother's, from what the agent heard in its last dwells."""

from collections.abc import Sequence as Several
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import fft

from sonoloop.doppler import rhythm
from sonoloop.doppler.rhythm import CANDIDATES, FASTEST, SLOWEST, Reading, Rhythm
from sonoloop.doppler.sequence import Sequence

FETAL_SECONDS, MATERNAL_SECONDS = 4.0, 12.0  # that a reading spans
MATERNAL_RANGE = 45.0, 130.0  # bpm. A faster flow is more likely the umbilical cord's
AUDIBLE = 3.5  # deviations of the noise from which one dwell's echo is surely there
FAINTEST = 2.0  # the same, for all of a window's echoes, below which no rhythm is sought
DIRECTION_ERROR = 1.5  # of the direction of an echo that stands one deviation above the noise
LOUD = 0.3  # power over the noise's, beyond which an echo's rhythm gets no clearer
BAND_SPACING = 110.0  # Hz: a wall's echo sweeps over about twice this within a frame
BALANCED, ONE_WAY = 0.3, 0.5  # of net over gross Doppler shift: 0 for a heart, 1 for an artery
ALIASED = 0.6  # power at the highest shifts, over the mean, from which direction means nothing
USUAL_FETAL = 110.0  # bpm: the bottom of the normal range
RECENT, DRIFT = 12.0, 9.0  # seconds for which a rate is remembered, and bpm that it may change by
EXPECTED_SIGNIFICANCE = 2.0  # enough for a rhythm near the remembered rate
SURPRISE = 1.5  # deviations that a rhythm far from the remembered rate is marked down by
SAME_RATE = 4.0  # bpm

NO_ECHO, ONE_WAY_FLOW, ALIASING, NOT_APART = "no echo", "one-way flow", "aliasing", "not apart"


class _Bands(NamedTuple):
    shifts: np.ndarray  # (bin,), Hz, of a frame's spectrum
    weights: np.ndarray  # (band, bin), each summing to 1
    sides: np.ndarray  # (band,): 1 towards the probe, -1 away


@lru_cache(16)
def _bands(size: int, rate: float, wall: float) -> _Bands:
    """Overlapping triangular bands on each side of the wall, for frames of `size` pulses."""
    shifts = fft.fftfreq(size, 1 / rate)
    centres = np.arange(BAND_SPACING, min(rate / 2, rhythm.BAND[1]) + 1, BAND_SPACING)
    centres = np.r_[centres, -centres] if len(centres) else np.array([1, -1]) * rate / 4
    width = max(1.5 * BAND_SPACING, rate / size)
    weights = (1 - abs(shifts - centres[:, None]) / width).clip(0)
    weights *= (abs(shifts) >= min(wall + 0.7 * rate / size, rate / 4)) * (
        shifts * centres[:, None] > 0
    )
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-9)
    return _Bands(shifts, weights.astype(np.float32), np.sign(centres))


@dataclass(frozen=True)
class Sound:
    """What a few beams heard of one source during one dwell."""

    sequence: Sequence
    spectra: np.ndarray = field(repr=False)  # (beam, step, DFT bin), as in `Echoes`
    strengths: np.ndarray  # (beam,): the source's power in each, over the noise's
    wall: float  # Hz

    @property
    def clarity(self) -> float:
        """How far it stands above the noise, in the noise's deviations."""
        return float(np.linalg.norm(self.strengths)) / self.sequence.noise

    @property
    def audible(self) -> bool:
        return self.clarity > AUDIBLE

    @cached_property
    def spectrogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Power (bin, frame) over the noise's, and which frames (frame,) lie outside a pause."""
        sequence = self.sequence
        size, seconds = _frame_size(sequence), sequence.dwell * sequence.seconds
        middles = (np.arange(_frames(sequence)) + 0.5) * seconds / _frames(sequence)
        step, within = np.divmod(middles, sequence.seconds)
        first = np.rint(within * sequence.rate - size / 2).clip(0, sequence.pulses - size)
        pulses = (step * sequence.pulses + first).astype(int)[:, None] + np.arange(size)
        iq = fft.ifft(self.spectra, norm="ortho").reshape(len(self.spectra), -1)
        window = np.hanning(size + 2)[1:-1].astype(np.float32)
        power = abs(fft.fft(iq[:, pulses] * (window / np.linalg.norm(window)))) ** 2
        shares = (self.strengths + 1e-9) / (self.strengths + 1e-9).sum()
        measured = within * sequence.rate <= sequence.pulses
        return np.tensordot(shares.astype(np.float32), power, 1).T, measured


def _frame_size(sequence: Sequence) -> int:
    return min(sequence.pulses, round(rhythm.WINDOW * sequence.rate))


def _frames(sequence: Sequence) -> int:
    return round(sequence.dwell * sequence.seconds / rhythm.HOP)


def dwells(sequence: Sequence, seconds: float) -> int:
    """How many dwells span `seconds`."""
    return ceil(seconds / (sequence.dwell * sequence.seconds) - 0.05)


class _Passage:
    """Several dwells in a row, each weighted by how clearly it holds the source."""

    def __init__(self, sounds: Several[Sound], seconds: float) -> None:
        sequence = sounds[0].sequence
        self.rate = _frames(sequence) / (sequence.dwell * sequence.seconds)
        wall = max(sound.wall for sound in sounds)
        bands = _bands(_frame_size(sequence), sequence.rate, wall)
        used = bands.weights.any(0)
        levels, weights, profile = [], [], np.zeros(len(bands.shifts))
        for sound in sounds:
            power, measured = sound.spectrogram
            strength = float(np.linalg.norm(sound.strengths))
            weight = strength / np.hypot(strength, LOUD) + 1e-6
            excess = (power[:, measured].mean(1) - 1) * used
            profile += weight * excess / np.hypot(excess[used].mean(), LOUD)
            # Linear in faint echoes, where that detects best; logarithmic in loud ones.
            level = np.log1p(bands.weights @ power / (8 + 2 * strength))
            level = (level - level[:, measured].mean(1, keepdims=True)) * measured
            levels.append(level * (weight / (level[:, measured].std() + 1e-9)))
            weights.append(weight * measured)
        last = slice(-round(seconds * self.rate), None)
        level, self.weights = np.hstack(levels)[:, last], np.concatenate(weights)[last]
        promise = (bands.weights @ profile).clip(0) ** 0.5
        level[:, 1:-1] += level[:, 2:] + level[:, :-2]
        self._activity = (level * promise[:, None] / (promise.max() + 1e-20)).astype(np.float32)
        self._sides = bands.sides
        # The sine counts each shift by its size, but little near the limit, where it may alias.
        velocity = np.sin(2 * np.pi * bands.shifts / sequence.rate)
        self.direction = float(velocity @ profile / max(abs(velocity) @ profile, 1e-9))
        highest = abs(bands.shifts) >= 0.45 * sequence.rate
        self.aliased = bool(profile[highest].mean() > ALIASED * profile[used].mean() > 0)
        shifts, shares = abs(bands.shifts), profile.clip(0) + 1e-9
        mean = np.average(shifts, weights=shares)
        self.shift = float(mean), float(np.average((shifts - mean) ** 2, weights=shares) ** 0.5)

    def rhythm(self, side: float = 0) -> Rhythm:
        """Of the echoes that near the probe (1), that recede (-1), or of both."""
        return Rhythm(self._activity[self._sides * side >= 0], self.rate, self.weights)


@dataclass(frozen=True)
class Window:
    """The heart's sounds over the last `FETAL_SECONDS`. Nothing is worked out until asked for."""

    sounds: tuple[Sound, ...] = ()

    def extended(self, sound: Sound) -> "Window":
        return Window((*self.sounds, sound)[-dwells(sound.sequence, FETAL_SECONDS) :])

    @cached_property
    def _passage(self) -> _Passage:
        return _Passage(self.sounds, FETAL_SECONDS)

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
        if abs(passage.direction) > BALANCED:
            # An artery may share the beam. Against its flow, only a heart can have another rhythm.
            along, against = (passage.rhythm(s * passage.direction).read() for s in (1, -1))
            if along.bpm and against.bpm and abs(along.bpm - against.bpm) > 2 * SAME_RATE:
                reading = against
            elif abs(passage.direction) > ONE_WAY:
                # A faint echo's direction is uncertain, so an earlier clear rate may vouch for it.
                maybe = abs(passage.direction) - 2 * DIRECTION_ERROR / self.clarity < ONE_WAY
                return Reading(None, reading.significance, ONE_WAY_FLOW), found if maybe else None
        if passage.aliased and reading.bpm and reading.bpm < USUAL_FETAL:
            return Reading(None, reading.significance, ALIASING, reading.rhythms), None
        return reading, found


def fetal_rate(windows: Several[Window]) -> Reading:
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


def maternal_rate(sounds: Several[Sound], fetal: Reading) -> Reading:
    """The pulse of the vessel heard in `sounds`, unless it may be the fetus's own."""
    if not any(sound.audible for sound in sounds):
        return Reading(None, 0.0, NO_ECHO)
    passage = _Passage(sounds, MATERNAL_SECONDS)
    reading = passage.rhythm(passage.direction).read(*MATERNAL_RANGE)
    if reading.bpm and fetal.bpm and abs(reading.bpm - fetal.bpm) < SAME_RATE:
        return replace(reading, bpm=None, reason=NOT_APART, share=0.0)
    return reading
