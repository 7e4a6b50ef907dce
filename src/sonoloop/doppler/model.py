"""The agent's generative model (eq. 24, 25): how a heart moves, and what power it returns.

The heart is a bright core between two fainter walls. Its size is part of the state, and so is
learnt as the exam goes on, as is its brightness.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sonoloop.doppler.sequence import Sequence

#: Columns of a state. Units: degrees, metres, Hz, dB over the noise, degrees a step, log2.
ANGLE, DEPTH, FREQUENCY, AMPLITUDE, VELOCITY, SIZE = range(6)

ANGLE_STEP, DEPTH_STEP = 0.25, 5e-4  # of the tables
SIZES = np.linspace(-1.5, 1.5, 13)
CORE = 1.4  # degrees: the deviation of the core's power at size 0
WALLS, WALL_POWER = 4.0, 0.2  # their distance in core widths, and their share of its power
AMPLITUDES = -16.0, 50.0
SPECKLE = 0.75  # deviation of a strong echo's log power
WALK = np.array([0.2, 3e-4, 5.0, 0.3, 0.15, 0.03])  # a step
INERTIA = 0.9
JUMPS, JUMP = 0.08, 14.0  # share of particles, a step, whose angle jumps; deviation in degrees
RELAPSES = 0.01  # share for which each of angle, depth, amplitude and size is drawn afresh


class Observation(NamedTuple):
    transmit: int  # index of the angle
    excess: np.ndarray  # (gate, angle): power over the noise's, less 1
    frequency: float | None  # of the strongest echo, where there is a clear one


@lru_cache(2)
def _profiles(sequence: Sequence) -> np.ndarray:
    """Expected power (size, heart angle, transmit, receive), 1 with both beams centred."""
    low, high = sequence.angles[0], sequence.angles[-1]
    hearts, points = np.arange(low, high + 0.1, ANGLE_STEP), np.arange(low - 15, high + 15, 0.3)
    beams = sequence.probe.array_factor(np.radians(points)[:, None], np.radians(sequence.angles))
    both = (np.einsum("pt,pr->ptr", beams, beams) ** 2).astype(np.float32)
    centred = sequence.probe.array_factor(np.radians(points - points[len(points) // 2]), 0.0) ** 4

    def density(offset: np.ndarray) -> np.ndarray:
        off = np.multiply.outer(1 / (CORE * 2**SIZES), abs(offset))
        return np.exp(-0.5 * off.clip(0, 6) ** 2) + WALL_POWER * np.exp(
            -0.5 * (off - WALLS).clip(-6, 6) ** 2
        )

    unit = density(points - points[len(points) // 2]) @ centred
    shapes = density(points - hearts[:, None]) / unit[:, None, None]
    return np.tensordot(shapes.astype(np.float32), both, 1)


class HeartModel:
    """A `StateSpace` for the particle filter."""

    def __init__(self, sequence: Sequence) -> None:
        self.sequence, self.table = sequence, _profiles(sequence)
        gates = np.array(sequence.gates)
        self._depths = np.arange(gates[0], gates[-1] + DEPTH_STEP / 2, DEPTH_STEP)
        # Each row weighs the gates for one depth, and keeps the noise at a single gate's level.
        shape = np.exp(
            -(((self._depths[:, None] - gates) / (1.3 * sequence.gate_width)).clip(-6, 6) ** 2)
        )
        self._gate_weights = (shape / np.linalg.norm(shape, axis=1, keepdims=True)).astype("f")
        self._low = np.array(
            [sequence.angles[0], gates[0], sequence.wall, AMPLITUDES[0], -2, SIZES[0]]
        )
        self._high = np.array(
            [sequence.angles[-1], gates[-1], sequence.rate / 2, AMPLITUDES[1], 2, SIZES[-1]]
        )
        self._knee = np.float32(SPECKLE * 2 / 3 * sequence.looks**0.5)

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        states = rng.uniform(self._low, self._high, (count, len(WALK)))
        states[:, VELOCITY] = rng.normal(0, 0.3, count)
        return states

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        moved = states + WALK * rng.standard_normal(states.shape, np.float32)
        moved[:, VELOCITY] -= (1 - INERTIA) * states[:, VELOCITY]
        moved[:, ANGLE] += moved[:, VELOCITY]
        jumping = rng.integers(len(states), size=rng.binomial(len(states), JUMPS))
        landing = moved[jumping, ANGLE] + rng.normal(0, JUMP, len(jumping))
        inside = (self._low[ANGLE] < landing) & (landing < self._high[ANGLE])
        moved[jumping[inside], ANGLE] = landing[inside]
        for column in (ANGLE, DEPTH, AMPLITUDE, SIZE):
            lost = rng.integers(len(states), size=rng.binomial(len(states), RELAPSES))
            moved[lost, column] = rng.uniform(self._low[column], self._high[column], len(lost))
        return moved.clip(self._low, self._high, moved)

    def expected(self, states: np.ndarray, transmit: int | slice = slice(None)) -> np.ndarray:
        """Excess power at each receive angle, for one transmit angle or for all."""
        size = np.rint((states[:, SIZE] - SIZES[0]) / (SIZES[1] - SIZES[0])).astype(int)
        place = np.rint((states[:, ANGLE] - self._low[ANGLE]) / ANGLE_STEP).astype(int)
        profiles = self.table[size, place.clip(0, self.table.shape[1] - 1), transmit]
        profiles.T[...] *= np.exp(states[:, AMPLITUDE] * (np.log(10) / 10)).astype(np.float32)
        return profiles

    def stabilise(self, excess: np.ndarray) -> np.ndarray:
        """asinh, scaled to give the error unit variance: noise when faint, speckle when loud."""
        x = excess * self._knee
        root = x * x
        root += 1
        np.sqrt(root, out=root)
        root += x
        return np.log(root, out=root) * np.float32(1 / SPECKLE)  # np.arcsinh is ten times slower

    def log_likelihood(self, states: np.ndarray, observation: Observation) -> np.ndarray:
        """Relative to noise alone, so that particles at different depths can be compared."""
        seen = self.stabilise(self._gate_weights @ observation.excess)
        depth = np.rint((states[:, DEPTH] - self._depths[0]) / DEPTH_STEP).astype(int)
        hoped = self.stabilise(self.expected(states, observation.transmit))
        seen = seen.take(depth, 0, mode="clip")
        total = np.einsum("na,na->n", hoped, seen) - 0.5 * np.einsum("na,na->n", hoped, hoped)
        if observation.frequency is not None:
            total -= np.log1p(((states[:, FREQUENCY] - observation.frequency) / 100) ** 2)
        return total
