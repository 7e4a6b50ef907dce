"""Which lines to fire, and how many: policies, budgets and the guarantee of coverage."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Protocol, cast

import numpy as np

from sonoloop.errors import lookup
from sonoloop.lines.belief import Forecast

Policy = Callable[[Forecast, int, np.random.Generator], np.ndarray]
"""(the next frame's forecast, how many transmits, a generator) -> the line that each aims at."""


class Rules(Protocol):
    """The shipped ways to choose, for frames or for volumes."""

    POLICIES: Mapping[str, Policy]

    def overdue(self, forecast: Forecast, budget: int) -> tuple[int, ...]:
        """The lines that must be aimed at now, so that no region goes unvisited for long."""


def rules_for(shape: tuple[int, ...]) -> Rules:
    return cast(Rules, import_module(f"{__name__}.{'policies' if len(shape) == 2 else 'volumes'}"))


def policy_named(name: str, shape: tuple[int, ...]) -> Policy:
    """The shipped policy `name`, for frames or volumes of `shape`."""
    return lookup("policy", name, rules_for(shape).POLICIES)
