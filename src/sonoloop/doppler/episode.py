"""Runs the steering agent on a simulated heart, and scores it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sonoloop.doppler.agent import LISTENING, DopplerAgent
from sonoloop.doppler.model import ANGLE
from sonoloop.doppler.policies import POLICIES, Oracle
from sonoloop.doppler.scanners import FullChain, NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario, synthetic_trace
from sonoloop.doppler.sequence import Sequence
from sonoloop.errors import lookup
from sonoloop.loop import run

UNSCORED = 15  # steps of an episode, in which the heart is first found


class Moment(NamedTuple):
    """One step. Angles are in degrees; `bpm` is NaN where the reading was withheld."""

    step: int
    true_angle: float
    angle: float
    transmit: float
    true_depth: float
    depth: float
    true_bpm: float
    bpm: float
    ms: float  # update and choice
    ms_processing: float  # beamforming, wall filter and power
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
    edges = np.linspace(
        sequence.angles[0] - 0.5, sequence.angles[-1] + 0.5, len(sequence.angles) + 1
    )
    for n, step in enumerate(run(agent, scanner)):
        belief = step.belief
        states, _, weights = belief.particles
        yield Moment(
            n,
            heart.angles[n],
            belief.angle,
            step.action,
            heart.depths[n],
            belief.mean[1],
            heart.bpm(n + 1 - LISTENING, n),
            belief.reading.bpm or np.nan,
            1e3 * step.seconds,
            1e3 * scanner.seconds,
            np.histogram(states[:, ANGLE], edges, weights=weights)[0],
        )


def as_table(moments: Iterable[Moment]) -> dict[str, np.ndarray]:
    return dict(zip(Moment._fields, map(np.array, zip(*moments, strict=True)), strict=True))


def score(moments: Iterable[Moment]) -> dict[str, float]:
    """Shares are of all scored steps, so a withheld reading is a miss."""
    table = as_table(moment for moment in moments if moment.step >= UNSCORED)
    miss = abs(table["bpm"] - table["true_bpm"])
    return {
        "within_5_bpm": float(np.mean(miss <= 5)),
        "off_by_10_bpm": float(np.mean(miss > 10)),
        "withheld": float(np.isnan(miss).mean()),
        "median_error_deg": float(np.median(abs(table["angle"] - table["true_angle"]))),
        "median_error_mm": float(1e3 * np.median(abs(table["depth"] - table["true_depth"]))),
        "ms_per_step": float(np.median(table["ms"])),
        "ms_processing": float(np.median(table["ms_processing"])),
    }
