"""Fitting a model to files: what every kind of model shares. Each kind has a module here."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonoloop.errors import require_torch
from sonoloop.files.atomic import locked, refuse_existing

if TYPE_CHECKING:
    from sonoloop.training.fit import Job, Progress

USUAL_FOLDER = Path("sonoloop-models")


@dataclass(frozen=True)
class Training:
    """How to train. It ends after `minutes`, counted across resumptions, or after `steps`.

    The weights and the checkpoint go into the folder `out`. Each step averages `batches` batches,
    by default one for each process. `watch` is told the progress after each step.
    """

    out: Path = USUAL_FOLDER
    minutes: float = 10.0
    steps: int | None = None
    batches: int | None = None
    seed: int = 0
    device: str = "cpu"
    overwrite: bool = False
    watch: Callable[["Progress"], None] = lambda progress: None

    def __post_init__(self) -> None:
        require_torch("training")

    def target(self, kind: str) -> Path:
        """Where the model of this kind will be written."""
        path = Path(self.out) / f"{kind}.safetensors"
        if not self.overwrite:
            refuse_existing(path)
        return path

    def run(
        self, kind: str, build: Callable[[], "Job[Any]"], files: Sequence[Path]
    ) -> dict[str, Any]:
        """Trains the job that `build` makes from `files`. Gives the model's path, and figures."""
        import torch

        from sonoloop.networks.weights import resolve_device
        from sonoloop.training.fit import Plan, fit

        path, device = self.target(kind), resolve_device(self.device)
        with locked(path.parent, f"{kind}-{os.environ.get('RANK', '0')}"):
            torch.manual_seed(self.seed)
            job = build()
            job.network.place(device)
            plan = Plan(self.minutes, self.steps, self.seed, self.batches)
            sizes = str([file.stat().st_size for file in files])
            return {"model": str(path), **asdict(fit(job, path, plan, sizes, self.watch))}
