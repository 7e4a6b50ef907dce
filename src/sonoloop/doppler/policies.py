"""Rules that choose the next transmit angle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonoloop.doppler.model import AMPLITUDE, ANGLE, HeartModel
from sonoloop.inference.particles import Particles, systematic
from sonoloop.information.entropy import gaussian_entropy, mixture_entropy

HYPOTHESES = 32
SWEEP_STRIDE = 23
KEPT_POWER = 0.8  # of the best expected power, that `balanced` insists on


class Outlook(NamedTuple):
    """All that a policy sees."""

    model: HeartModel
    particles: Particles  # predicted for the coming step
    step: int
    power: np.ndarray | None  # (gate, angle), as last measured

    def hypotheses(self, rng: np.random.Generator) -> np.ndarray:
        """A few states that stand for all, stratified by angle."""
        order = self.particles.states[:, ANGLE].argsort()
        return self.particles.states[
            order[systematic(self.particles.weights[order], HYPOTHESES, rng)]
        ]

    def futures(self, states: np.ndarray) -> np.ndarray:
        """What each state would be seen as, (transmit, state, receive), in units of the noise."""
        return self.model.stabilise(self.model.expected(states)).transpose(1, 0, 2)


Policy = Callable[[Outlook, np.random.Generator], int]
"""Returns the index of a transmit angle."""


def logdet(outlook: Outlook, rng: np.random.Generator) -> int:
    """The paper's rule (eq. 27). At high SNR it aims beside the heart, and wastes signal."""
    return int(gaussian_entropy(outlook.futures(outlook.hypotheses(rng)), 1.0).argmax())


def mixture(outlook: Outlook, rng: np.random.Generator) -> int:
    """The largest mixture entropy (eq. 23)."""
    return int(mixture_entropy(outlook.futures(outlook.hypotheses(rng)), 1.0).argmax())


def _expected_power(outlook: Outlook, states: np.ndarray) -> np.ndarray:
    """At unit amplitude, so that one implausibly bright particle cannot decide."""
    plain = states.copy()
    plain[:, AMPLITUDE] = 0
    return np.einsum("naa->a", outlook.model.expected(plain)) / len(states)


def power(outlook: Outlook, rng: np.random.Generator) -> int:
    """The highest expected power."""
    return int(_expected_power(outlook, outlook.hypotheses(rng)).argmax())


def balanced(outlook: Outlook, rng: np.random.Generator) -> int:
    """The most informative angle among those that keep most of the expected power."""
    states = outlook.hypotheses(rng)
    strength = _expected_power(outlook, states)
    strong = np.flatnonzero(strength >= KEPT_POWER * strength.max())
    futures = outlook.model.stabilise(outlook.model.expected(states)[:, strong])
    return int(strong[mixture_entropy(futures.transpose(1, 0, 2), 1.0).argmax()])


def fixed(outlook: Outlook, rng: np.random.Generator) -> int:
    """Straight ahead."""
    return int(np.abs(outlook.model.sequence.angles).argmin())


def sweep(outlook: Outlook, rng: np.random.Generator) -> int:
    """Every angle in turn, in long strides."""
    return outlook.step * SWEEP_STRIDE % len(outlook.model.sequence.angles)


def peak(outlook: Outlook, rng: np.random.Generator) -> int:
    """Where the power was highest last time."""
    return fixed(outlook, rng) if outlook.power is None else int(outlook.power.max(0).argmax())


@dataclass(frozen=True)
class Oracle:
    """The upper bound, for simulations: both beams follow the true `angles`, one for each step."""

    angles: np.ndarray

    def __call__(self, outlook: Outlook, rng: np.random.Generator) -> int:
        truth = self.angles[min(outlook.step, len(self.angles) - 1)]
        return int(abs(np.array(outlook.model.sequence.angles) - truth).argmin())


POLICIES: dict[str, Policy] = {
    rule.__name__: rule for rule in (balanced, logdet, mixture, power, fixed, sweep, peak)
}
