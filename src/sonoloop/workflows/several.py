"""One job on several recordings: a folder for each, and a page that lists them without names."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT, results_folder
from sonoloop.files.blame import FileError
from sonoloop.files.cine import source_files
from sonoloop.report.page import Section, write_page

Figures = dict[str, Any]
Files = str | Path | Sequence[str | Path]


def as_paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | Path) else [*map(Path, files)]


def inputs_of(files: Iterable[Path]) -> list[Path]:
    """`files`, and those that they take their pixels from."""
    inputs = []
    for file in files:
        inputs.append(file)
        with suppress(InputError, OSError):  # reading it will say what is wrong
            inputs += source_files(file)
    return inputs


def for_each(
    files: Sequence[Path],
    work: Callable[[Path, Path], Figures],
    out: Path,
    overwrite: bool,
    names: Sequence[str],
    columns: Sequence[str],
) -> Figures:
    """Calls `work(file, folder)` for each file, and makes what it writes the result in `out`.

    One file's result goes into `out` itself, and its figures are returned. Several go into the
    folders recording-1, recording-2 and so on, and their figures come under "recordings"; one that
    fails has an "error" there, and the rest go on. `names` are the files that `work` can write,
    and `columns` the figures to list on the page.
    """
    with results_folder(out, overwrite, inputs_of(files), names) as stage:
        if len(files) == 1:
            return work(files[0], stage) | {"out": str(out)}
        results: list[Figures] = []
        table: list[Sequence[object]] = [("folder", *columns, "failure")]
        for number, file in enumerate(files, 1):
            (folder := stage / f"recording-{number}").mkdir()
            try:
                figures, cause = work(file, folder) | {"out": str(out / folder.name)}, ""
            except FileError as error:
                shutil.rmtree(folder)
                figures, cause = {"error": str(error)}, error.cause
            results.append(figures)
            table.append((folder.name, *(_cell(figures.get(name)) for name in columns), cause))
        if all("error" in figures for figures in results):
            raise InputError(f"every recording failed; the first: {results[0]['error']}")
        text = "The recordings are in the order given. Each folder has a report of its own."
        headline = {"recordings": str(len(files))}
        write_page(stage / REPORT, "Recordings", headline, [Section("Results", text, table=table)])
    return {"recordings": results, "out": str(out)}


def _cell(value: object) -> object:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else value
