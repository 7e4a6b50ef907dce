"""Options and output that the commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from typer import Option

from sonoloop.errors import InputError
from sonoloop.files import atomic
from sonoloop.files.atomic import remove_if_empty

T = TypeVar("T")

Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where results go; by default a new folder.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="The same seed gives the same run.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1, ...")]
GeometryText = Annotated[
    str | None,
    Option(
        help="The imaged region, in place of the one found: 'lines' (the whole picture), "
        "'linear:left=N,right=N,top=N,bottom=N' or "
        "'sector:x=N,y=N,near=N,far=N,left=DEG,right=DEG,aspect=N'."
    ),
]
Depth = Annotated[
    float | None,
    Option(metavar="MM", help="The length of a scan line in mm, where the file states no scale."),
]
Axes = Annotated[str | None, Option(help="Axis order of an array file, such as tyx or yxt.")]


ON_EXIT = ExitStack()  # what `main` tidies up when a command ends


def default_out(out: Path | None, command: str, overwrite: bool) -> Path:
    """`out`, or else a new folder named after `command`, which no other run can then take."""
    for number in count(1) if out is None else ():
        folder = Path(f"sonoloop-{command}" + (f"-{number}" if number > 1 else ""))
        with suppress(FileExistsError):
            folder.mkdir(exist_ok=overwrite)
            ON_EXIT.callback(remove_if_empty, folder)
            return folder
    return cast(Path, out)


def tracked(items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """Shows a progress bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not console.is_terminal
    yield from track(items, what, total, console=console, transient=True, disable=hidden)


def finish(as_json: bool, figures: Mapping[str, object], *lines: str) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else "\n".join(lines))


def finish_each(
    as_json: bool,
    figures: Mapping[str, Any],
    files: Sequence[Path],
    summary: Callable[[dict[str, Any]], list[str]],
) -> None:
    """Prints what `workflows.several.for_each` returned, and fails if any recording did."""
    results = figures.get("recordings", [figures])
    lines = [] if "recordings" in figures else summary(dict(figures))
    for number, (file, result) in enumerate(
        zip(files, figures.get("recordings", ()), strict=False), 1
    ):
        announce(f"recording-{number} is {file}")
        told = [f"failed: {result['error']}"] if "error" in result else summary(result)
        lines += [f"recording-{number}: {line}" for line in told]
    finish(as_json, figures, *lines, f"Open {Path(figures['out'], atomic.REPORT)}")
    if failed := [result["error"] for result in results if "error" in result]:
        raise InputError(
            f"{len(failed)} of {len(results)} recordings failed; the first: {failed[0]}"
        )


def announce(text: str) -> None:
    """Tells the user something at once, apart from the results on standard output."""
    print(text, file=sys.stderr, flush=True)
