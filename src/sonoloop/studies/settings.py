"""What a study file may say, and the agents that it describes."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from sonoloop.lines.specification import (
    AgentSpec,
    Count,
    Group,
    MeanBudget,
    Noise,
    Seed,
    Shape,
    TargetError,
)
from sonoloop.settings import checked, refuse_unknown

T = TypeVar("T")
Some = Annotated[tuple[T, ...], Meta(min_length=1)]
NO_TASK = "none"
SINGLES = (
    "shape",
    "samples",
    "geometry",
    "axes",
    "frames",
    "names",
    "keep_own_runs",
    "rank_by",
    "lower_is_better",
)


class StudySettings(Struct, frozen=True, kw_only=True):
    """Every combination of the lists is run. The three kinds of budget make up one list."""

    files: Some[str]
    models: tuple[str, ...] = ()  # by default, the agent's own
    policies: Some[str] = ("information", "golden", "random")
    tasks: Some[str] = (NO_TASK,)
    budgets: tuple[Count, ...] = ()
    mean_budgets: tuple[MeanBudget, ...] = ()
    target_errors: tuple[TargetError, ...] = ()
    groups: Some[Group] = (1,)
    noises: Some[Noise] = (0.0,)
    seeds: Some[Seed] = (0,)
    metrics: tuple[str, ...] = ()
    shape: Shape = (112, 112)
    samples: Count | None = None
    geometry: str | None = None
    axes: str | None = None
    frames: Count | None = None  # the most to use of each recording
    names: bool = False  # whether the outputs may name the files
    keep_own_runs: bool = False  # whether runs of the user's code outlast a finished study
    rank_by: str | None = None
    lower_is_better: bool | None = None

    def _axes(self) -> list[list[dict[str, Any]]]:
        def each(name: str, values: tuple[Any, ...]) -> list[dict[str, Any]]:
            return [{name: value} for value in dict.fromkeys(values)]

        spending = each("budget", self.budgets) + each("mean_budget", self.mean_budgets)
        return [
            each("model", self.models or (None,)),
            each("policy", self.policies),
            each("task", tuple(None if task == NO_TASK else task for task in self.tasks)),
            spending + each("target_error", self.target_errors) or [{}],
            each("group", self.groups),
            each("noise", self.noises),
            each("seed", self.seeds),
        ]

    @property
    def runs_a_file(self) -> int:
        return prod(map(len, self._axes()))

    def agents(self, device: str) -> Iterator[AgentSpec]:
        for choices in product(*self._axes()):
            chosen = {name: value for choice in choices for name, value in choice.items()}
            yield checked(AgentSpec, chosen | {"shape": self.shape, "device": device})


def study_settings(given: Mapping[str, Any]) -> StudySettings:
    """Checks `given`. One value may stand for a list of one."""
    refuse_unknown(given, StudySettings.__struct_fields__)
    return checked(StudySettings, {name: listed(name, value) for name, value in given.items()})


def listed(name: str, value: Any) -> Any:
    if name in SINGLES:
        return value
    return list(value) if isinstance(value, list | tuple | range) else [value]
