"""The bootstrap particle filter (eq. 13, 26), for any model, with weights kept in logarithms."""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from sonoloop.errors import InputError

Y_contra = TypeVar("Y_contra", contravariant=True)
Y = TypeVar("Y")


class StateSpace(Protocol[Y_contra]):
    """A model. States are arrays whose first axis runs over particles."""

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def log_likelihood(self, states: np.ndarray, observation: Y_contra, /) -> np.ndarray:
        """Of `observation` under each state, up to a constant."""


class Particles(NamedTuple):
    states: np.ndarray
    log_weights: np.ndarray  # normalised
    weights: np.ndarray  # their exponentials, which every use needs

    @property
    def mean(self) -> np.ndarray:
        return np.einsum("n,n...->...", self.weights, self.states)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.einsum("n,n...->...", self.weights, (self.states - self.mean) ** 2))


def evenly_weighted(states: np.ndarray) -> Particles:
    count = len(states)
    return Particles(states, np.full(count, -np.log(count)), np.full(count, 1 / count))


def weighted(states: np.ndarray, log_weights: np.ndarray) -> Particles:
    """Particles with these log weights (particle,), which may lack a common constant."""
    if not -np.inf < (best := log_weights.max()) < np.inf:
        raise InputError("no particle gives the observation a finite likelihood")
    log_weights = log_weights - best
    weights = np.exp(log_weights)
    weights /= (total := weights.sum())
    log_weights -= np.log(total)
    return Particles(states, log_weights, weights)


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` ascending indices; each particle gets its expected number, rounded up or down."""
    ends = (weights.cumsum() * count + rng.random()).astype(np.intp)
    return np.bincount(ends[:-1], minlength=count + 1)[:count].cumsum()


def start(model: StateSpace[Y], count: int, rng: np.random.Generator) -> Particles:
    return evenly_weighted(model.initial(count, rng))


def predict(
    model: StateSpace[Y], particles: Particles, rng: np.random.Generator, exponent: float = 1.0
) -> Particles:
    """Moves on one step, resampling first if fewer than half the particles still count.

    Particles are drawn in proportion to their weights to the power `exponent`, and keep the rest
    of their weight. Below 1, unlikely hypotheses survive for longer, and the belief is the same.
    """
    states, log_weights, weights = particles
    if weights @ weights > 2 / len(weights):
        if exponent == 1:
            particles = evenly_weighted(states.take(systematic(weights, len(weights), rng), 0))
        else:
            shares = weighted(states, exponent * log_weights).weights
            chosen = systematic(shares, len(weights), rng)
            particles = weighted(states.take(chosen, 0), (1 - exponent) * log_weights[chosen])
    return Particles(model.transition(particles.states, rng), *particles[1:])


def update(model: StateSpace[Y], particles: Particles, observation: Y) -> Particles:
    """Weighs each particle by the observation's likelihood (eq. 26)."""
    states = particles.states
    return weighted(states, particles.log_weights + model.log_likelihood(states, observation))
