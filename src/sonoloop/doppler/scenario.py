"""The simulated patient: a fetal heart, and perhaps an artery of the mother's beside it."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from scipy.special import ndtr

from sonoloop.acoustics.flow import power_doppler, wall_filter
from sonoloop.doppler.motion import MOTIONS, TRACE_RATE, Pulse
from sonoloop.doppler.sequence import Sequence
from sonoloop.errors import InputError, lookup

LAYERS = np.array([0.7, 0.9, 1.1, 1.3])  # speeds within a group
SPREAD = np.arange(-4, 5) * 1e-3  # scatterers within a layer
SPREAD_WIDTH = 2e-3
PIECE = 0.1  # seconds for which a restless heart is held at one angle
ARTERY_WIDTH, ARTERY_PEAK = 5e-3, 0.16  # metres across; m/s along the beam, on its axis
ARTERY_LAYERS = 8


@dataclass(frozen=True)
class Scenario:
    """What is simulated. The last five settings are a ward's hardships, and are off by default.

    `snr` is in dB after the wall filter, with both beams on the heart's centre. `size` is a
    multiple of the usual heart. `depth` is in metres, half-way through, and changes by `drift`
    from the first step to the last. `speed` is that of sound. Each of `groups` is an offset across
    the beam in metres, a power, and a peak velocity in m/s.

    A "restless" `motion` goes on within each step. `gain` is how many dB the scanner adds from
    the first gate to the last. `breathing` is the clutter's peak velocity, in m/s. `mother` is the
    power of her artery in dB over the heart's. Without `fetus`, the heart is out of view.
    """

    snr: Annotated[float, Meta(ge=-100, le=60)] = 0.0
    steps: Annotated[int, Meta(ge=1, le=100_000)] = 180
    size: Annotated[float, Meta(ge=0.1, le=4)] = 1.0
    depth: Annotated[float, Meta(ge=0.005, le=0.4)] = 0.08
    drift: Annotated[float, Meta(ge=0, le=0.04)] = 0.0
    speed: Annotated[float, Meta(ge=1300, le=1800)] = 1540.0
    groups: tuple[tuple[float, float, float], ...] = (
        (-8e-3, 0.25, 0.06),
        (0.0, 1.0, 0.12),
        (8e-3, 0.25, -0.06),
    )
    motion: Literal["stepwise", "restless"] = "stepwise"
    gain: Annotated[float, Meta(ge=-60, le=60)] = 0.0
    breathing: Annotated[float, Meta(ge=0, le=0.05)] = 0.0
    mother: Annotated[float, Meta(ge=-40, le=40)] | None = None
    fetus: bool = True


class Pose(NamedTuple):
    """A source during one step, which is cut into equal pieces in which it keeps its angle."""

    angles: np.ndarray  # (piece, layer, scatterer), radians
    depth: float
    amplitude: np.ndarray  # (layer, scatterer)
    displacement: np.ndarray  # (layer, pulse), metres away from the probe
    time: np.ndarray  # (pulse,), seconds


def carrier(displacement: np.ndarray, sequence: Sequence, speed: float) -> np.ndarray:
    """The phase that motion gives an echo, as complex64."""
    phase = (-4 * np.pi * sequence.probe.frequency / speed * displacement).astype(np.float32)
    return np.cos(phase) + 1j * np.sin(phase)


def _pulse_times(sequence: Sequence, step: int) -> np.ndarray:
    return step * sequence.seconds + np.arange(sequence.pulses) / sequence.rate


def _speckled(power: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sqrt(power) * np.exp(2j * np.pi * rng.random(power.shape))


class Heart:
    """One episode of a fetal heart. `trace` is its rate in bpm, four times a second.

    `angles` (degrees) and `depths` (metres) hold where it is in the middle of each step. `artery`
    is the mother's, if the scenario has one.
    """

    def __init__(
        self, scenario: Scenario, sequence: Sequence, trace: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.scenario, self.sequence = scenario, sequence
        seconds, trace = scenario.steps * sequence.seconds, np.asarray(trace, float)
        trace = trace[: int(seconds * TRACE_RATE) + 8]
        if trace.ndim != 1 or len(trace) < 2 or not (trace > 0).all():
            raise InputError("the trace must be a row of heart rates in bpm, with no gap")
        self._path = lookup("motion", scenario.motion, MOTIONS)(seconds, rng)
        self.angles = self._path((np.arange(scenario.steps) + 0.5) * sequence.seconds)
        self.depths = scenario.depth + rng.choice([-1, 1]) * scenario.drift * np.linspace(
            -0.5, 0.5, scenario.steps
        )
        self.pulse = Pulse(trace, rng)
        offset, power, velocity = np.repeat(scenario.groups, len(LAYERS), 0).T
        self._across = (offset[:, None] + SPREAD) * scenario.size
        speeds = velocity * np.tile(LAYERS, len(scenario.groups))
        jitter = rng.normal(1, 0.1, (len(speeds), len(self.pulse.periods)))
        self._strokes = speeds[:, None] * self.pulse.periods * jitter
        self._power = power[:, None] * np.exp(-0.5 * (SPREAD / SPREAD_WIDTH) ** 2)
        self._power *= scenario.fetus * 10 ** (scenario.snr / 10) / self._centred_snr()
        self.artery = None if scenario.mother is None else Artery(self, scenario.mother, rng)

    def pose(self, step: int, rng: np.random.Generator) -> Pose:
        time, angles = _pulse_times(self.sequence, step), self.angles[step : step + 1]
        if self.scenario.motion == "restless":
            pieces = np.array_split(time, int(np.ceil(np.ptp(time) / PIECE)))
            path = self._path(
                np.array([(step + 0.5) * self.sequence.seconds, *map(np.mean, pieces)])
            )
            angles = angles + path[1:] - path[0]
        bearings = np.radians(angles)[:, None, None] + np.arctan(self._across / self.depths[step])
        amplitude = _speckled(self._power, rng)
        return Pose(bearings, self.depths[step], amplitude, self._displacement(time), time)

    def _displacement(self, time: np.ndarray) -> np.ndarray:
        """The integral of V [g(0.15, 0.04) - 2/3 g(0.55, 0.06)], which each beat returns to 0."""
        beat, phase = np.divmod(self.pulse.beats(time), 1)
        shape = ndtr((phase - 0.15) / 0.04) - ndtr((phase - 0.55) / 0.06)
        return self._strokes[:, beat.astype(int)] * (0.04 * np.sqrt(2 * np.pi) * shape)

    def _centred_snr(self) -> float:
        """Over noise of unit power before the wall filter."""
        sequence, scenario = self.sequence, self.scenario
        steps = np.linspace(0, scenario.steps - 1, 16 * sequence.dwell).astype(int)
        moved = np.stack([self._displacement(_pulse_times(sequence, step)) for step in steps])
        echoes = carrier(moved, sequence, scenario.speed)
        passed = power_doppler(wall_filter(echoes, sequence.rate, sequence.wall)).mean(0)
        beam = sequence.probe.array_factor(np.arctan(self._across / scenario.depth), 0.0)
        return float(passed @ (self._power * beam**4).sum(1)) * sequence.pulses / sequence.looks


class Artery:
    """The mother's, at `angle` degrees and `depth` metres, with `gain` dB over the heart's power.

    Its flow is laminar and goes one way. It surges with each beat, and ebbs to a fifth.
    """

    def __init__(self, heart: Heart, gain: float, rng: np.random.Generator) -> None:
        self.scenario, self.sequence = heart.scenario, heart.sequence
        self.angle = float(heart.angles[0] - np.sign(heart.angles[0]) * rng.uniform(6, 20))
        self.depth = float(rng.choice(self.sequence.gates))
        time = np.arange(0, self.scenario.steps * self.sequence.seconds + 1, 1 / TRACE_RATE)
        self.pulse = Pulse(rng.uniform(66, 105) + 3 * np.sin(time / rng.uniform(3, 9)), rng)
        radius = np.linspace(0, 0.9, ARTERY_LAYERS)
        self.speeds = rng.choice([-1, 1]) * ARTERY_PEAK * (1 - radius**2)  # m/s, of each layer
        across = radius[:, None] * np.cos(np.linspace(0, np.pi, len(SPREAD))) * ARTERY_WIDTH / 2
        self._offsets = np.arctan(across / self.depth)
        centred = (self.sequence.probe.array_factor(self._offsets, 0.0) ** 4).sum()
        self._power = np.full(across.shape, 10 ** ((self.scenario.snr + gain) / 10) / centred)

    def pose(self, time: np.ndarray, rng: np.random.Generator) -> Pose:
        rise = self.pulse.beats(time) % 1 / 0.12
        surge = 0.2 + 0.8 * (rise * np.exp(1 - rise)) ** 2
        travelled = np.outer(self.speeds, surge.cumsum() / self.sequence.rate)
        # Fresh blood replaces what leaves the gate, so only the echo's phase moves on.
        travelled %= self.scenario.speed / self.sequence.probe.frequency / 2
        bearings = (np.radians(self.angle) + self._offsets)[None]
        return Pose(bearings, self.depth, _speckled(self._power, rng), travelled, time)
