"""A line agent as plain data. `scan`, `serve`, `study` and the run file all describe one so."""

from math import prod
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from sonoloop.lines.actions import Actions

USUAL_BUDGET = 7  # the paper's, of 112 lines
MOST_DEPTH, MOST_LINES = 8192, 2048  # along one axis
MOST_PIXELS, MOST_VOXELS = 2**20, 2**24  # 16 times 512x128, and 16 times 256x64x64

Count = Annotated[int, Meta(ge=1)]
Shape = Annotated[tuple[Count, ...], Meta(min_length=2, max_length=3)]
Group = Count | tuple[Count, ...]
MeanBudget = Annotated[float, Meta(ge=1)]
TargetError = Annotated[float, Meta(gt=0, lt=1)]
Noise = Annotated[float, Meta(ge=0, le=1)]
Seed = Annotated[int, Meta(ge=0)]


class AgentSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The arguments of `LineAgent`, which describes them. Make one with `settings.checked`.

    `model`, `policy` and `task` are each a name, or `module:object`; a model may also be a path.
    """

    shape: Shape = (112, 112)
    budget: Count | None = None
    mean_budget: MeanBudget | None = None
    target_error: TargetError | None = None
    group: Group = 1
    noise: Noise = 0.0
    model: str | None = None
    samples: Count | None = None  # that a diffusion model keeps
    policy: str = "information"
    task: str | None = None
    seed: Seed | None = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        most = MOST_PIXELS if len(self.shape) == 2 else MOST_VOXELS
        if (
            self.shape[0] > MOST_DEPTH
            or max(self.shape[1:]) > MOST_LINES
            or prod(self.shape) > most
        ):
            raise ValueError(
                f"shape {self.shape} is past the limit of {MOST_DEPTH} depth samples, "
                f"{MOST_LINES} lines a side and {most:,} samples in all"
            )
        if self.task is not None and len(self.shape) == 3:
            raise ValueError("a task is for 2D frames, and not for volumes")
        actions = self.actions
        if len(actions.group) != len(actions.lateral) or not actions.most:
            raise ValueError(f"group {self.group} does not fit the lines of shape {self.shape}")
        if [self.budget, self.mean_budget, self.target_error].count(None) < 2:
            raise ValueError("give only one of budget, mean_budget and target_error")
        for name, value in (("budget", self.budget), ("mean_budget", self.mean_budget)):
            if value is not None and value > actions.most:
                raise ValueError(f"{name} must be from 1 to {actions.most}, not {value}")

    @property
    def actions(self) -> Actions:
        """What this agent can fire."""
        lateral = self.shape[1:]
        group = (self.group,) * len(lateral) if isinstance(self.group, int) else self.group
        return Actions(lateral, group, self.noise)

    @property
    def fixed_budget(self) -> int | None:
        """Transmits a frame, or None where that varies. A volume's default is a sixteenth."""
        if self.budget or self.mean_budget or self.target_error:
            return self.budget
        most = self.actions.most
        return min(USUAL_BUDGET, most) if len(self.shape) == 2 else max(most // 16, 1)

    @property
    def model_name(self) -> str:
        """`model`, or the default for this shape."""
        return self.model or ("neural" if len(self.shape) == 2 else "volume")

    def to_dict(self) -> dict[str, Any]:
        """The settings in force, for JSON, with the defaults filled in."""
        given = to_builtins(self) | {"budget": self.fixed_budget, "model": self.model_name}
        return {name: value for name, value in given.items() if value is not None}
