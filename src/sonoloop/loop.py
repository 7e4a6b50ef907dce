"""The perception-action loop that every application shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Generic, Protocol, TypeVar

import numpy as np

A = TypeVar("A")
M = TypeVar("M")
B = TypeVar("B")
A_co = TypeVar("A_co", covariant=True)
M_co = TypeVar("M_co", covariant=True)
B_co = TypeVar("B_co", covariant=True)
A_contra = TypeVar("A_contra", contravariant=True)
M_contra = TypeVar("M_contra", contravariant=True)


class Belief(Protocol):
    """A distribution over the hidden state."""

    @property
    def mean(self) -> np.ndarray: ...

    @property
    def std(self) -> np.ndarray: ...

    def sample(self, n: int) -> np.ndarray:
        """`n` plausible states, stacked on a new first axis."""


class Agent(Protocol[A_co, M_contra, B_co]):
    """Chooses measurements and learns from them."""

    def act(self) -> A_co | None:
        """The next measurement to make, or None when the agent has seen enough."""

    def perceive(self, measurement: M_contra, /) -> B_co:
        """The belief after the measurement that `act` asked for."""

    def reset(self) -> None:
        """Starts a new exam."""


class Scanner(Protocol[A_contra, M_co]):
    """A source of measurements: a recording, a simulator or a device."""

    def acquire(self, action: A_contra, /) -> M_co | None:
        """The measurement for `action`, or None when there are no more."""


@dataclass(frozen=True)
class Step(Generic[A, M, B]):
    """One turn of the loop. `seconds` is the agent's time, without the scanner's."""

    action: A
    measurement: M
    belief: B
    seconds: float


def run(
    agent: Agent[A, M, B], scanner: Scanner[A, M], steps: int | None = None
) -> Iterator[Step[A, M, B]]:
    """Yields each turn until the agent or the scanner stops, or `steps` turns have passed."""
    for _ in count() if steps is None else range(steps):
        start = perf_counter()
        if (action := agent.act()) is None:
            return
        choosing = perf_counter() - start
        if (measurement := scanner.acquire(action)) is None:
            return
        start = perf_counter()
        belief = agent.perceive(measurement)
        yield Step(action, measurement, belief, choosing + perf_counter() - start)
