"""Options and output that the commands share."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from sonoloop.errors import InputError
from sonoloop.files.atomic import refuse_existing, staged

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
Axes = Annotated[str | None, Option(help="Axis order of an array file, such as tyx or yxt.")]


def results_folder(
    out: Path | None, command: str, names: Sequence[str], overwrite: bool
) -> tuple[Path, AbstractContextManager[Path]]:
    """The folder for the files `names`, and a stage from which they move there on success."""
    if out is None:
        folders = (Path(f"sonoloop-{command}" + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(folder for folder in folders if overwrite or not folder.exists())
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file: --out takes a folder")
    if not overwrite:
        refuse_existing(*(out / name for name in names))
    return out, staged(out)


def tracked(items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """Shows a progress bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not console.is_terminal
    yield from track(items, what, total, console=console, transient=True, disable=hidden)


def finish(as_json: bool, figures: Mapping[str, object], *lines: str) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else "\n".join(lines))
