"""Rules that choose the next transmit angle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonoloop.doppler.model import AMPLITUDE, ANGLE, CORE, SIZE, WALLS, HeartModel
from sonoloop.doppler.vessels import Vessel, strongest
from sonoloop.inference.particles import Particles, systematic
from sonoloop.information.entropy import gaussian_entropy, mixture_entropy

HYPOTHESES = 32  # whose observations are compared
POWER_HYPOTHESES = 256  # whose power is averaged
SWEEP_STRIDE = 23
KEPT_POWER = 0.87  # of the best expected power, that `balanced` insists on
BRIGHTEST = 7.0  # dB over the median hypothesis, beyond which a brighter one counts no more
GLANCES = {2: -1, 4: 1}  # to which side it looks, after hearing a new heart for so many dwells
LARGEST_GLANCE = 0.25  # log2 of a size. So early on, the size is mostly overestimated
SEARCHING, VISITING = 12.0, 4.0  # seconds of search for a lost heart, then on a vessel, in turn


class Outlook(NamedTuple):
    """All that a policy sees."""

    model: HeartModel
    particles: Particles  # predicted for the coming dwell
    step: int
    power: np.ndarray | None  # (gate, angle), as last measured
    vessels: tuple[Vessel, ...] = ()  # strongest first
    unheard: float = 0.0  # seconds since the heart was last heard
    heard: int = 0  # dwells in which it has been heard, since it was last lost for long

    def hypotheses(self, rng: np.random.Generator, count: int = HYPOTHESES) -> np.ndarray:
        """A few states that stand for all, stratified by angle."""
        order = self.particles.states[:, ANGLE].argsort()
        return self.particles.states[order[systematic(self.particles.weights[order], count, rng)]]

    def futures(self, states: np.ndarray) -> np.ndarray:
        """What each state would be seen as, (transmit, state, receive), in units of the noise."""
        return self.model.stabilise(self.model.expected(states)).transpose(1, 0, 2)


class Aim(NamedTuple):
    """Indices of the angles to transmit to and listen at. By default the agent picks the second."""

    transmit: int
    receive: int | None = None


Policy = Callable[[Outlook, np.random.Generator], int | Aim]
"""Returns the index of a transmit angle, or an `Aim` if it chooses where to listen too."""


def logdet(outlook: Outlook, rng: np.random.Generator) -> int:
    """The paper's rule (eq. 27). At high SNR it aims beside the heart, and wastes signal."""
    return int(gaussian_entropy(outlook.futures(outlook.hypotheses(rng)), 1.0).argmax())


def mixture(outlook: Outlook, rng: np.random.Generator) -> int:
    """The largest mixture entropy (eq. 23)."""
    return int(mixture_entropy(outlook.futures(outlook.hypotheses(rng)), 1.0).argmax())


def _expected_power(outlook: Outlook, states: np.ndarray) -> np.ndarray:
    """At each angle, in arbitrary units. One implausibly bright state cannot decide it."""
    median = np.sort(states[:, AMPLITUDE])[len(states) // 2]
    brighter = (states[:, AMPLITUDE] - median).clip(-BRIGHTEST, BRIGHTEST)
    return 10 ** (brighter / 10) @ outlook.model.centred(states)


def power(outlook: Outlook, rng: np.random.Generator) -> int:
    """The highest expected power."""
    return int(_expected_power(outlook, outlook.hypotheses(rng, POWER_HYPOTHESES)).argmax())


def balanced(outlook: Outlook, rng: np.random.Generator) -> int:
    """The most informative angle among those that keep most of the expected power.

    An echo that is newly found may be only a wall, so it glances once to each side for a brighter
    core. While the heart is lost, it breaks off the search now and then to hear the mother.
    """
    vessel = strongest(outlook.vessels)
    if vessel and outlook.unheard % (SEARCHING + VISITING) >= SEARCHING:
        return _nearest(outlook, vessel.angle)
    states = outlook.hypotheses(rng, POWER_HYPOTHESES)
    side = GLANCES.get(outlook.heard)
    if side and not outlook.unheard:
        angle, size = np.median(states[:, [ANGLE, SIZE]], 0)
        return _nearest(outlook, angle + side * WALLS * CORE * 2 ** min(size, LARGEST_GLANCE))
    strength = _expected_power(outlook, states)
    strong = np.flatnonzero(strength >= KEPT_POWER * strength.max())
    stride = POWER_HYPOTHESES // HYPOTHESES
    expected = outlook.model.expected(states[stride // 2 :: stride], strong)
    futures = outlook.model.stabilise(expected).transpose(1, 0, 2)
    return int(strong[mixture_entropy(futures, 1.0).argmax()])


def _nearest(outlook: Outlook, angle: float) -> int:
    return int(abs(np.array(outlook.model.sequence.angles) - angle).argmin())


def fixed(outlook: Outlook, rng: np.random.Generator) -> int:
    """Straight ahead."""
    return _nearest(outlook, 0)


def sweep(outlook: Outlook, rng: np.random.Generator) -> int:
    """Every angle in turn, in long strides."""
    sequence = outlook.model.sequence
    stride = SWEEP_STRIDE + (len(sequence.angles) % SWEEP_STRIDE == 0) * 6  # both are primes
    return outlook.step // sequence.dwell * stride % len(sequence.angles)


def peak(outlook: Outlook, rng: np.random.Generator) -> int:
    """Where the power was highest last time."""
    return fixed(outlook, rng) if outlook.power is None else int(outlook.power.max(0).argmax())


@dataclass(frozen=True)
class Oracle:
    """The upper bound, for simulations: both beams follow the true `angles`, one for each step."""

    angles: np.ndarray

    def __call__(self, outlook: Outlook, rng: np.random.Generator) -> Aim:
        index = _nearest(outlook, self.angles[min(outlook.step, len(self.angles) - 1)])
        return Aim(index, index)


POLICIES: dict[str, Policy] = {
    rule.__name__: rule for rule in (balanced, logdet, mixture, power, fixed, sweep, peak)
}
