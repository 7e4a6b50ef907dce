"""The tasks that an agent can scan for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from sonoloop.errors import lookup, require_torch
from sonoloop.lines.belief import LineBelief

if TYPE_CHECKING:
    from sonoloop.acoustics.geometry import Geometry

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
    task: str | Task | TaskFunction, device: str = "cpu", geometry: "Geometry | None" = None
) -> Task:
    """A shipped task by name, or a function as a task. `geometry` is how the lines are laid out."""
    if isinstance(task, Task):
        return task
    require_torch("scanning for a task")
    from sonoloop.lines.tasks.gradient import GradientTask
    from sonoloop.lines.tasks.ventricle import USUAL_SECTOR, Segmenter, VentricleArea

    if isinstance(task, str):
        lookup("task", task, dict.fromkeys(TASK_NAMES))
        task = VentricleArea(Segmenter.load(device=device), geometry or USUAL_SECTOR)
    return GradientTask(task)
