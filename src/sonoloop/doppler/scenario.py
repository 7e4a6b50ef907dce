"""The benchmark's fetal heart: where it is, and how its scatterers move."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sonoloop.acoustics.flow import power_doppler, wall_filter
from sonoloop.doppler.sequence import Sequence

TRACE_RATE = 4.0  # heart-rate values a second
LAYERS = np.array([0.7, 0.9, 1.1, 1.3])  # speeds within a group
SPREAD = np.arange(-4, 5) * 1e-3  # scatterers within a layer
SPREAD_WIDTH = 2e-3
LIMIT = 25.0  # degrees
JUMP_EVERY = 60


@dataclass(frozen=True)
class Scenario:
    snr: float = 0.0  # dB after the wall filter, with both beams on the heart's centre
    steps: int = 180
    size: float = 1.0  # times the usual heart
    depth: float = 0.08  # half-way through
    drift: float = 0.0  # metres of depth, from the first step to the last
    speed: float = 1540.0  # of sound
    #: Each group's offset across the beam (m), power, and peak velocity (m/s).
    groups: tuple[tuple[float, float, float], ...] = (
        (-8e-3, 0.25, 0.06),
        (0.0, 1.0, 0.12),
        (8e-3, 0.25, -0.06),
    )


class Pose(NamedTuple):
    """The heart during one step. Arrays are (layer, scatterer), or (layer, pulse)."""

    angles: np.ndarray  # radians
    depth: float
    amplitude: np.ndarray
    displacement: np.ndarray


def synthetic_trace(seconds: float, rng: np.random.Generator) -> np.ndarray:
    """A fetal heart rate at `TRACE_RATE`: a baseline, variability, accelerations and dips."""
    time = np.arange(0, seconds + 1, 1 / TRACE_RATE)
    bpm = np.full(len(time), rng.uniform(125, 170))
    for period in np.geomspace(3, 90, 8):
        bpm += rng.normal(0, 0.8 * period**0.3) * np.sin(2 * np.pi * (time / period + rng.random()))
    for middle in rng.uniform(0, seconds, rng.poisson(seconds / 90)):
        bpm += rng.uniform(-50, 25) * np.exp(-0.5 * ((time - middle) / rng.uniform(4, 14)) ** 2)
    return bpm.clip(65, 220)


def _wander(steps: int, rng: np.random.Generator) -> np.ndarray:
    angle, velocity, path = rng.uniform(-20, 20), 0.0, []
    for step in range(steps):
        if step and step % JUMP_EVERY == 0:
            jump = rng.choice([-1, 1]) * rng.uniform(8, 15)
            angle += jump if abs(angle + jump) <= LIMIT else -jump
        path.append(angle)
        velocity = 0.9 * velocity + rng.normal(0, 0.15)
        if abs(angle := angle + velocity) > LIMIT:
            angle, velocity = np.sign(angle) * 2 * LIMIT - angle, -velocity
    return np.array(path)


class Heart:
    """One episode. `trace` is the heart rate in bpm at `TRACE_RATE`."""

    def __init__(
        self, scenario: Scenario, sequence: Sequence, trace: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.scenario, self.sequence, self._trace = scenario, sequence, trace
        self.angles = _wander(scenario.steps, rng)  # degrees
        self.depths = scenario.depth + rng.choice([-1, 1]) * scenario.drift * np.linspace(
            -0.5, 0.5, scenario.steps
        )
        self._time = np.arange(len(trace)) / TRACE_RATE
        self._beats = rng.random() + np.r_[0, np.cumsum(trace[:-1] + trace[1:])] / (
            120 * TRACE_RATE
        )
        offset, power, velocity = np.repeat(scenario.groups, len(LAYERS), 0).T
        self._across = (offset[:, None] + SPREAD) * scenario.size
        starts = np.interp(np.arange(int(self._beats[-1]) + 1), self._beats, self._time)
        periods = 60 / np.interp(starts, self._time, trace)
        speeds = velocity * np.tile(LAYERS, len(scenario.groups))
        self._strokes = speeds[:, None] * periods * rng.normal(1, 0.1, (len(speeds), len(periods)))
        self._power = power[:, None] * np.exp(-0.5 * (SPREAD / SPREAD_WIDTH) ** 2)
        self._power *= 10 ** (scenario.snr / 10) / self._centred_snr()

    def pose(self, step: int, rng: np.random.Generator) -> Pose:
        angles = np.radians(self.angles[step]) + np.arctan(self._across / self.depths[step])
        amplitude = np.sqrt(self._power) * np.exp(2j * np.pi * rng.random(self._power.shape))
        return Pose(angles, self.depths[step], amplitude, self._displacement(step))

    def bpm(self, first: int, last: int) -> float:
        """The mean heart rate from the start of step `first` to the end of step `last`."""
        times = np.array([max(first, 0), last + 1]) * self.sequence.seconds
        return float(60 * np.diff(np.interp(times, self._time, self._beats))[0] / np.diff(times)[0])

    def carrier(self, displacement: np.ndarray) -> np.ndarray:
        """The phase that motion gives an echo, as complex64."""
        turns = -2 * self.sequence.probe.frequency / self.scenario.speed * displacement
        phase = (2 * np.pi * turns).astype(np.float32)
        return np.cos(phase) + 1j * np.sin(phase)

    def _displacement(self, step: int) -> np.ndarray:
        """The integral of V [g(0.15, 0.04) - 2/3 g(0.55, 0.06)], which each beat returns to 0."""
        time = (step * self.sequence.pulses + np.arange(self.sequence.pulses)) / self.sequence.rate
        beat, phase = np.divmod(np.interp(time, self._time, self._beats), 1)
        shape = ndtr((phase - 0.15) / 0.04) - ndtr((phase - 0.55) / 0.06)
        return self._strokes[:, beat.astype(int)] * (0.04 * np.sqrt(2 * np.pi) * shape)

    def _centred_snr(self) -> float:
        """Over noise of unit power before the wall filter."""
        sequence = self.sequence
        steps = np.linspace(0, self.scenario.steps - 1, 16).astype(int)
        echoes = np.stack([self.carrier(self._displacement(step)) for step in steps])
        passed = power_doppler(wall_filter(echoes, sequence.rate, sequence.wall)).mean(0)
        beam = sequence.probe.array_factor(np.arctan(self._across / self.scenario.depth), 0.0)
        return float(passed @ (self._power * beam**4).sum(1)) * sequence.pulses / sequence.looks
