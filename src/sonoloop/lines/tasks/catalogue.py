"""The tasks that an agent can scan for."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from sonoloop.errors import lookup, require_torch
from sonoloop.lines.belief import LineBelief

if TYPE_CHECKING:
    from sonoloop.acoustics.geometry import Geometry
    from sonoloop.lines.tasks.log import VentricleLog

TaskFunction = Callable[[Any], Any]
"""From a PyTorch image (depth, line) in [0, 1] to the one number that the exam is for."""

TASK_NAMES = ("ventricle",)


@runtime_checkable
class Task(Protocol):
    """Its state is passed in and out, as a model's is."""

    def start(self) -> Any:
        """The state at the start of an exam."""

    def assess(self, state: Any, belief: LineBelief) -> tuple[Any, LineBelief]:
        """Adds the task's value and deviation to `belief`, and its gradient to the forecast."""


def load_task(
    task: str | Path | Task | TaskFunction,
    device: str = "cpu",
    geometry: "Geometry | None" = None,
    in_millimetres: bool = False,
) -> Task:
    """A shipped task by name, the ventricle by its segmenter's file, or a function as a task.

    `geometry` is how the lines are laid out, and `in_millimetres` says that it is to scale.
    """
    if isinstance(task, Task):
        return task
    require_torch("scanning for a task")
    from sonoloop.lines.tasks.gradient import GradientTask
    from sonoloop.lines.tasks.ventricle import Ventricle

    if not isinstance(task, str | Path):
        return GradientTask(task)
    weights = task if Path(task).suffix else lookup("task", str(task), dict.fromkeys(TASK_NAMES))
    return Ventricle(geometry, in_millimetres, segmenter=weights, device=device)


def log_for(task: Task | None) -> "VentricleLog | None":
    """What collects a run's figures for `task`, if it has figures of its own."""
    if task is None or find_spec("torch") is None:
        return None
    from sonoloop.lines.tasks.log import VentricleLog
    from sonoloop.lines.tasks.ventricle import Ventricle

    return VentricleLog(task) if isinstance(task, Ventricle) else None
