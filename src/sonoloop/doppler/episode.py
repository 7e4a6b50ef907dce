"""Runs the steering agent on a simulated heart, and scores it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sonoloop.doppler.agent import DopplerAgent
from sonoloop.doppler.listening import FETAL_SECONDS
from sonoloop.doppler.model import ANGLE
from sonoloop.doppler.motion import synthetic_trace
from sonoloop.doppler.policies import POLICIES, Oracle
from sonoloop.doppler.scanners import FullChain, NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario
from sonoloop.doppler.sequence import Sequence
from sonoloop.errors import lookup
from sonoloop.loop import run

UNSCORED = 20.0  # seconds of an episode, in which the heart is first found
ASTRAY = 3.0  # degrees: nearer to a wall of the usual heart than to its core


class Moment(NamedTuple):
    """One step. Angles are in degrees and depths in metres. What is withheld or absent is NaN."""

    step: int
    true_angle: float
    angle: float
    transmit: float
    true_depth: float
    depth: float
    true_bpm: float
    bpm: float
    ms: float  # update and choice, summed over the steps of one dwell
    ms_processing: float  # beamforming, wall filter and power
    seconds: float  # at its start
    true_maternal_bpm: float
    maternal_bpm: float
    artery_angle: float  # the truth
    artery_depth: float
    reason: str  # why the fetal rate was withheld, or ""
    density: np.ndarray  # the belief, over the sequence's angles


def episode(
    scenario: Scenario,
    sequence: Sequence,
    policy: str,
    seed: Iterable[int],
    trace: np.ndarray | None = None,
    channels: bool = False,
    particles: int = 2000,
    device: str = "cpu",
) -> Iterator[Moment]:
    """The same `seed` gives every policy the same heart. Without `trace`, one is synthesised."""
    world, noise, mind = np.random.default_rng(list(seed)).spawn(3)
    if trace is None:
        trace = synthetic_trace(scenario.steps * sequence.seconds, world)
    heart = Heart(scenario, sequence, trace, world)
    scanner = FullChain(heart, noise, device) if channels else NarrowBand(heart, noise)
    rule = lookup("policy", policy, POLICIES | {"oracle": Oracle(heart.angles)})
    agent = DopplerAgent(sequence, policy=rule, particles=particles, seed=int(mind.integers(2**63)))
    angles, artery = np.array(sequence.angles), heart.artery
    times: deque[float] = deque(maxlen=sequence.dwell)
    for n, step in enumerate(run(agent, scanner)):
        belief, end = step.belief, (n + 1) * sequence.seconds
        times.append(step.seconds)
        states, _, weights = belief.particles
        nearest = np.searchsorted((angles[1:] + angles[:-1]) / 2, states[:, ANGLE])
        yield Moment(
            step=n,
            seconds=n * sequence.seconds,
            true_angle=heart.angles[n] if scenario.fetus else np.nan,
            angle=belief.angle,
            transmit=step.action,
            true_depth=heart.depths[n] if scenario.fetus else np.nan,
            depth=belief.depth,
            true_bpm=heart.pulse.bpm(end - FETAL_SECONDS, end) if scenario.fetus else np.nan,
            bpm=belief.reading.bpm or np.nan,
            true_maternal_bpm=artery.pulse.bpm(end - FETAL_SECONDS, end) if artery else np.nan,
            maternal_bpm=belief.maternal.bpm or np.nan,
            artery_angle=artery.angle if artery else np.nan,
            artery_depth=artery.depth if artery else np.nan,
            ms=1e3 * sum(times),
            ms_processing=1e3 * scanner.seconds,
            reason=belief.reading.reason or "",
            density=np.bincount(nearest, weights, len(angles)),
        )


def as_table(moments: Iterable[Moment]) -> dict[str, np.ndarray]:
    return dict(zip(Moment._fields, map(np.array, zip(*moments, strict=True)), strict=True))


def score(moments: Iterable[Moment]) -> dict[str, float]:
    """Shares are of all steps after the first 20 s, so a withheld reading is a miss.

    Without a fetus every reading is wrong, and there are no figures on its place.
    """
    table = as_table(moment for moment in moments if moment.seconds >= UNSCORED - 1e-6)
    withheld, miss = np.isnan(table["bpm"]), abs(table["bpm"] - table["true_bpm"])
    figures = {
        "within_5_bpm": np.mean(miss <= 5),
        "off_by_10_bpm": np.mean(~withheld & ~(miss <= 10)),
        "withheld": withheld.mean(),
    }
    if np.isfinite(error := abs(table["angle"] - table["true_angle"])).all():
        figures["median_error_deg"] = np.median(error)
        figures["off_by_3_deg"] = np.mean(error > ASTRAY)
        figures["median_error_mm"] = 1e3 * np.median(abs(table["depth"] - table["true_depth"]))
    if np.isfinite(table["true_maternal_bpm"]).all():
        miss = abs(table["maternal_bpm"] - table["true_maternal_bpm"])
        figures["maternal_within_5_bpm"] = np.mean(miss <= 5)
        figures["maternal_off_by_10_bpm"] = np.mean(miss > 10)
    figures["ms_per_step"] = np.median(table["ms"])
    figures["ms_processing"] = np.median(table["ms_processing"])
    return {name: float(value) for name, value in figures.items()}
