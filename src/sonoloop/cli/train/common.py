"""The options, progress and output that every `sonoloop train` command shares."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sonoloop.cli.common import finish

if TYPE_CHECKING:
    from sonoloop.training.fit import Progress

app = Typer(help="Fit a model to your own data.", no_args_is_help=True, rich_markup_mode=None)

REPORT_SECONDS = 20.0

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Recordings, or folders of them.")]
Validate = Annotated[
    list[Path] | None,
    Option(help="Held-out data; by default a tenth of the patients is set aside."),
]
Start = Annotated[
    str | None, Option("--from", help="Weights to fine-tune: a file, or 'default' for ours.")
]
Out = Annotated[Path, Option(metavar="DIR", help="Where the weights and the checkpoint go.")]
Minutes = Annotated[float, Option(min=0.001, help="Time limit, counted across resumptions.")]
Steps = Annotated[int | None, Option(min=1, help="Step limit; it makes a run repeatable.")]
Batches = Annotated[int | None, Option(min=1, help="Batches a step; by default one a process.")]


def progress_printer() -> Callable[["Progress"], None]:
    """Prints a line on standard error now and then."""
    shown = -REPORT_SECONDS

    def watch(progress: "Progress") -> None:
        nonlocal shown
        if progress.seconds - shown >= REPORT_SECONDS:
            shown = progress.seconds
            print(_describe(asdict(progress)), file=sys.stderr, flush=True)

    return watch


def announce(as_json: bool, figures: Mapping[str, Any]) -> None:
    """Prints what a training workflow returned. Under torchrun, only the first process does."""
    if os.environ.get("RANK", "0") != "0":
        return
    lines = []
    if "steps" in figures:
        lines.append(_describe(figures))
        lines.append(
            f"Kept step {figures['best_step']}. At the start:{_scores(figures['start'])}"
            if figures["best_step"]
            else "Nothing improved on the start, so the weights written are the starting ones."
        )
    finish(as_json, figures, *lines, f"Wrote {figures['model']}")


def _scores(figures: Mapping[str, float]) -> str:
    return ",".join(f" validation {name} {value:.4g}" for name, value in figures.items())


def _describe(progress: Mapping[str, Any]) -> str:
    done = f"{progress['share']:4.0%} step {progress['steps']}, {progress['seconds'] / 60:.1f} min"
    return f"{done}, loss {progress['loss']:.4f},{_scores(progress['validation'] or {})}".rstrip(
        ","
    )
