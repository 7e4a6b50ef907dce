"""The options, progress and output that every `sonoloop train` command shares."""

import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from sonoloop.cli.common import Device, Json, Overwrite, Seed, finish
from sonoloop.files.atomic import refuse_existing

if TYPE_CHECKING:
    from sonoloop.training.fit import Job, Progress

app = Typer(help="Fit a model to your own data.", no_args_is_help=True, rich_markup_mode=None)

REPORT_SECONDS = 20.0


@dataclass(frozen=True, kw_only=True)
class Session:
    out: Annotated[Path, Option(metavar="DIR", help="Where the weights and the checkpoint go.")] = (
        Path("sonoloop-models")
    )
    minutes: Annotated[float, Option(min=0.001, help="Time limit, counted across resumptions.")]
    steps: Annotated[int | None, Option(min=1, help="Step limit; it makes a run repeatable.")] = (
        None
    )
    batches: Annotated[
        int | None, Option(min=1, help="Batches a step; by default one a process.")
    ] = None
    seed: Seed = 0
    device: Device = "cpu"
    overwrite: Overwrite = False
    as_json: Json = False

    def target(self, kind: str) -> Path:
        path = self.out / f"{kind}.safetensors"
        if not self.overwrite:
            refuse_existing(path)
        return path

    def run(self, kind: str, build: Callable[[], "Job[Any]"], files: list[Path]) -> None:
        """Trains the job that `build` makes from `files`."""
        path = self.target(kind)
        import torch

        from sonoloop.networks.weights import resolve_device
        from sonoloop.training.fit import Plan, fit

        device = resolve_device(self.device)
        torch.manual_seed(self.seed)
        job = build()
        job.network.place(device)
        plan = Plan(self.minutes, self.steps, self.seed, self.batches)
        sizes = str([file.stat().st_size for file in files])
        progress = fit(job, path, plan, sizes, _reporter())
        if os.environ.get("RANK", "0") == "0":
            figures = {"model": str(path), **asdict(progress)}
            finish(self.as_json, figures, _describe(progress), f"Wrote {path}")


def _describe(progress: "Progress") -> str:
    scores = "".join(f", validation {k} {v:.4g}" for k, v in (progress.validation or {}).items())
    done = f"{progress.share:4.0%} step {progress.steps}, {progress.seconds / 60:.1f} min"
    return f"{done}, loss {progress.loss:.4f}{scores}"


def _reporter() -> Callable[["Progress"], None]:
    shown = -REPORT_SECONDS

    def watch(progress: "Progress") -> None:
        nonlocal shown
        if progress.seconds - shown >= REPORT_SECONDS:
            shown = progress.seconds
            print(_describe(progress), file=sys.stderr, flush=True)

    return watch


def trains(
    name: str, minutes: float, summary: str | None = None
) -> Callable[[Callable[..., None]], None]:
    """Registers `body(session, ...)` as a command that takes `Session`'s options after its own."""
    shared = dict(signature(Session).parameters)
    shared["minutes"] = shared["minutes"].replace(default=minutes)

    def register(body: Callable[..., None]) -> None:
        def command(**given: Any) -> None:
            body(Session(**{key: given.pop(key) for key in shared}), **given)

        _, *own = signature(body).parameters.values()
        every: list[Parameter] = [*own, *shared.values()]
        command.__signature__ = Signature(every)  # type: ignore[attr-defined]
        command.__annotations__ = {option.name: option.annotation for option in every}
        app.command(name, help=summary or body.__doc__)(command)

    return register
