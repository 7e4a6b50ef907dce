"""The agent's generative model (eq. 24, 25): how a heart moves, and what power it returns.

The heart is a bright core, alone or between two fainter walls. Its shape, size and brightness
are part of the state, and so are learnt as the exam goes on. Every rate is counted in seconds.
"""

from functools import lru_cache
from math import exp, expm1, log, log10
from typing import Any, NamedTuple

import numpy as np

from sonoloop.doppler.sequence import Sequence
from sonoloop.inference.particles import Particles, systematic, weighted

#: Columns of a state. Units: degrees, dB over the noise, degrees a second, log2, and 0 or 1.
ANGLE, AMPLITUDE, VELOCITY, SIZE, WALLED = range(5)
#: The other columns are the probability of each of the model's depths, given those five.
DRAWN, DEPTHS = slice(5), slice(5, None)

ANGLE_STEP = 0.25  # degrees, of the table
SIZES = np.linspace(-1.2, 1.5, 9)
CORE = 1.4  # degrees: the deviation of the core's power at size 0, which is 2 mm at 80 mm
WALLS, WALL_POWER = 4.0, 0.2  # their distance in core widths, and their share of its power
THICKNESS = 2.5e-3  # metres: the deviation over depth of tissue that beats by some 5 mm
AMPLITUDES = -9.0, 62.0
SPECKLE = 0.35  # deviation of a strong echo's log power, from beam to beam
FADING = 5.0  # shape of the gamma distribution by which the whole echo waxes and wanes
DYNAMIC_RANGE = 100.0  # what is weaker than the loudest echo by more is sidelobes, and ignored
MOST_DEPTHS = 48
HYPOTHESES = 64  # that stand for the belief when its echo is predicted

# The motion is a broad guess, and is not that of any simulated heart.
WALK = np.array([0.5, 0.15, 0.15, 0.07], np.float32)  # of each column but WALLED, in one second
DEPTH_WALK = 4e-4
MOMENTUM = 5.0  # seconds, in which a drift is forgotten
JUMPS, JUMP = 0.035, 12.0  # how many a second, and their deviation in degrees
RELAPSES = 0.004  # a second, in which each part of the state is drawn afresh
RELAPSING = np.array([ANGLE, AMPLITUDE, SIZE, WALLED])
HOPS = 0.003  # a second, in which what was taken for the core turns out to be a wall
OUTLIERS = 14.0  # nats of misfit beyond which a hypothesis loses only logarithmically


class Observation(NamedTuple):
    transmit: int  # index of the angle
    excess: np.ndarray  # (gate, angle): power that moves to and fro, over the noise's


@lru_cache(2)
def _profiles(sequence: Sequence) -> np.ndarray:
    """Expected power (shape, heart angle, transmit, receive), 1 with both beams centred."""
    low, high = sequence.angles[0], sequence.angles[-1]
    hearts, points = np.arange(low, high + 0.1, ANGLE_STEP), np.arange(low - 15, high + 15, 0.3)
    offsets = points - points[len(points) // 2]
    beams = sequence.probe.array_factor(np.radians(points)[:, None], np.radians(sequence.angles))
    gains = (beams**2).astype(np.float32)
    centred = sequence.probe.array_factor(np.radians(offsets), 0.0) ** 4

    def density(offset: np.ndarray) -> np.ndarray:
        widths = np.multiply.outer(1 / (CORE * 2**SIZES), abs(offset)).astype(np.float32)
        core, walls = (np.exp(-0.5 * (widths - at).clip(-6, 6) ** 2) for at in (0, WALLS))
        return np.concatenate([core, core + WALL_POWER * walls])

    shapes = density(points - hearts[:, None]) / (density(offsets) @ centred)[:, None, None]
    return np.tensordot(shapes.astype(np.float32), gains[:, :, None] * gains[:, None], 1)


def _asinh(x: np.ndarray) -> np.ndarray:
    """np.arcsinh is ten times slower."""
    root = x * x
    root += 1
    np.sqrt(root, out=root)
    root += x
    return np.log(root, out=root)


class HeartModel:
    """A `StateSpace` for the particle filter, whose step is one dwell of `sequence`.

    Depth is not drawn. Each particle holds a whole distribution over the grid `depths`.
    """

    def __init__(self, sequence: Sequence) -> None:
        self.sequence, self.table = sequence, _profiles(sequence)
        self.seconds = sequence.dwell * sequence.seconds
        self.noise = sequence.noise
        self._centred = np.einsum("shaa->sha", self.table).reshape(-1, len(sequence.angles)).copy()
        gates, angles = np.array(sequence.gates), np.radians(sequence.angles)
        width = np.sqrt(sequence.gate_width**2 / 2 + THICKNESS**2)
        count = min(int(np.ceil(np.ptp(gates) / width)) + 1, MOST_DEPTHS)
        self.depths = np.linspace(gates[0], gates[-1], count)
        shape = np.exp(-0.5 * ((self.depths[:, None] - gates) / width).clip(-8, 8) ** 2)
        #: Each row weighs the gates for one depth, and keeps the noise at a single gate's level.
        self.gate_weights = (shape / np.linalg.norm(shape, axis=1, keepdims=True)).astype("f")
        spacing = np.ptp(self.depths) / max(len(self.depths) - 1, 1) or 1.0
        neighbours = np.eye(len(self.depths), k=1) + np.eye(len(self.depths), k=-1)
        moves = min(0.3, 0.5 * self.seconds * (DEPTH_WALK / spacing) ** 2) * neighbours
        moves += min(0.3, RELAPSES * self.seconds) / len(self.depths)
        self._depth_transition = (moves + np.diag(1 - moves.sum(1))).astype(np.float32)
        # Beams that overlap share their noise, so each counts for less than one measurement.
        overlap = sequence.probe.array_factor(angles[:, None], angles) ** 2
        self._independence = np.float32(1 / overlap.sum(1).mean())
        self._low = np.array([sequence.angles[0], AMPLITUDES[0], -3, SIZES[0], 0], np.float32)
        self._high = np.array([sequence.angles[-1], AMPLITUDES[1], 3, SIZES[-1], 1], np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sequence,)  # the table is far larger than what it is made from

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        states = rng.uniform(self._low, self._high, (count, DRAWN.stop))
        states[:, AMPLITUDE] = rng.triangular(AMPLITUDES[0], -5, AMPLITUDES[1], count)
        states[:, VELOCITY] = rng.normal(0, 0.2, count)
        return np.c_[states, np.full((count, len(self.depths)), 1 / len(self.depths))].astype("f")

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, seconds = len(states), self.seconds

        def some(a_second: float) -> np.ndarray:
            return rng.integers(count, size=rng.binomial(count, -expm1(-a_second * seconds)))

        # Each column of the states is a row here, since NumPy is fastest along the long axis.
        moved = states.T.copy()
        # Uniform steps are several times faster to draw than normal ones, and soon add up to them.
        steps = rng.random((len(WALK), count), np.float32) - np.float32(0.5)
        moved[:WALLED] += steps * (WALK[:, None] * (12 * seconds) ** 0.5)
        moved[VELOCITY] *= exp(-seconds / MOMENTUM)
        moved[ANGLE] += seconds * moved[VELOCITY]
        jumping = some(JUMPS)
        landing = moved[ANGLE, jumping] + rng.normal(0, JUMP, len(jumping))
        inside = (self._low[ANGLE] < landing) & (landing < self._high[ANGLE])
        moved[ANGLE, jumping[inside]] = landing[inside]
        lost = some(len(RELAPSING) * RELAPSES)
        part = RELAPSING[rng.integers(len(RELAPSING), size=len(lost))]
        moved[part, lost] = self._low[part] + (self._high - self._low)[part] * rng.random(len(lost))
        # What was taken for the core may be a wall, of a brighter heart to one side.
        mistaken = some(HOPS)
        side = np.sign(rng.random(len(mistaken)) - 0.5)
        moved[ANGLE, mistaken] += side * WALLS * CORE * 2 ** moved[SIZE, mistaken]
        moved[AMPLITUDE, mistaken] -= 10 * log10(WALL_POWER)
        moved[WALLED, mistaken] = 1
        moved[DRAWN] = moved[DRAWN].clip(self._low[:, None], self._high[:, None])
        moved[DEPTHS] = self._depth_transition.T @ moved[DEPTHS]
        return np.ascontiguousarray(moved.T)

    def _places(self, states: np.ndarray) -> np.ndarray:
        """Each state's index into the table's shapes and heart angles, taken as one axis."""
        size = np.rint((states[:, SIZE] - self._low[SIZE]) / float(SIZES[1] - SIZES[0]))
        place = np.rint((states[:, ANGLE] - self._low[ANGLE]) / ANGLE_STEP)
        shape, places = size + np.rint(states[:, WALLED]) * len(SIZES), self.table.shape[1]
        return (shape * places + np.minimum(place, places - 1)).astype(int)

    def expected(
        self, states: np.ndarray, transmit: int | np.ndarray | None = None, gain: float = 1.0
    ) -> np.ndarray:
        """Excess power at each receive angle, times `gain`.

        It is (state, receive) for one `transmit`, and otherwise (state, transmit, receive).
        """
        angles = len(self.sequence.angles)
        transmits = np.arange(angles) if transmit is None else transmit
        rows = np.add.outer(self._places(states) * angles, transmits)
        profiles = self.table.reshape(-1, angles).take(rows, 0)
        level = states[:, AMPLITUDE] * (log(10) / 10) + log(gain)
        profiles.T[...] *= np.exp(level, dtype=np.float32)
        return profiles

    def centred(self, states: np.ndarray) -> np.ndarray:
        """The share of a heart's peak power (state, angle) heard with both beams at one angle."""
        return self._centred.take(self._places(states), 0)

    def stabilise(self, excess: np.ndarray, noise: float | None = None) -> np.ndarray:
        """asinh, scaled to give the error unit variance: noise when faint, speckle when loud."""
        return _asinh(excess * np.float32(SPECKLE / (noise or self.noise))) / np.float32(SPECKLE)

    def joint(self, states: np.ndarray, observation: Observation) -> np.ndarray:
        """Of each state and depth together with `observation`, (state, depth), up to a factor."""
        excess = observation.excess.astype(np.float32).clip(-4 * self.noise, 1e7)
        noise = max(self.noise, excess.max() / DYNAMIC_RANGE)
        seen = self.stabilise(self.gate_weights @ excess, noise)
        # This is the largest array by far, so `stabilise`'s two factors are applied around it.
        hoped = _asinh(self.expected(states, observation.transmit, SPECKLE / noise))
        match = hoped @ (seen * (self._independence / SPECKLE)).T
        energy = np.einsum("na,na->n", hoped, hoped)[:, None] * (self._independence / SPECKLE**2)
        # The echo is `hoped` times a factor near 1, which Laplace's method integrates out. On this
        # scale, a loud echo's factor stays nearer to 1.
        shape = FADING * (1 + SPECKLE**2 / 2 * energy)
        pull = shape - match
        factor = 2 * shape / (pull + np.sqrt(pull * pull + 4 * shape * energy))
        fit = shape * (np.log(factor) + 0.5) - 0.5 * factor * pull - 0.5 * np.log1p(energy / shape)
        # Real hearts differ from these shapes, so no one dwell may rule a hypothesis right out.
        misfit = (fit.max() - fit) * (1 / OUTLIERS)
        misfit += 1
        return states[:, DEPTHS] * np.exp(np.maximum(-OUTLIERS * np.log(misfit, out=misfit), -60))

    def log_likelihood(self, states: np.ndarray, observation: Observation) -> np.ndarray:
        """Of each state, whatever its depth."""
        return np.log(self.joint(states, observation).sum(1))

    def update(self, particles: Particles, observation: Observation) -> Particles:
        """The filter's update (eq. 26), which also narrows each particle's depth."""
        joint, states = self.joint(particles.states, observation), particles.states.copy()
        likelihood = joint.sum(1)
        states[:, DEPTHS] = np.maximum(joint / likelihood[:, None], 1e-9)
        return weighted(states, particles.log_weights + np.log(likelihood))

    def expected_echo(
        self, particles: Particles, transmit: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The excess power (gate, angle) that the heart should return."""
        states = particles.states[systematic(particles.weights, HYPOTHESES, rng)]
        gates = states[:, DEPTHS] @ self.gate_weights
        return gates.T @ self.expected(states, transmit) / HYPOTHESES
