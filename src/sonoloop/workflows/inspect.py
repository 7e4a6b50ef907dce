"""What sonoloop finds in a recording, before any work is spent on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics.geometry import describe, line_length
from sonoloop.errors import InputError
from sonoloop.files.blame import FileError
from sonoloop.files.survey import Survey, hatch, survey


@dataclass(frozen=True, eq=False)
class Inspection:
    """A recording as every command will see it.

    Attributes:
        geometry: The imaged region, as the text that `--geometry` takes.
        others: The same for the further images of a split screen.
        length: The number of frames.
        pixel_mm: A pixel's height and width in millimetres, or None if they are unknown.
        times: Each frame's time in seconds from the first, or None if the file states none.
        usable: Bool (row, column): the pixels that are echoes.
        blanked: Bool (row, column): the pixels of the region that are withheld, such as text.
        notes: Sentences about anything unusual.
    """

    geometry: str
    others: tuple[str, ...]
    length: int
    pixel_mm: tuple[float, float] | None
    times: np.ndarray | None = field(repr=False)
    usable: np.ndarray = field(repr=False)
    blanked: np.ndarray = field(repr=False)
    notes: tuple[str, ...]
    _survey: Survey = field(repr=False)

    def frames(self, hatched: bool = True) -> Iterator[np.ndarray]:
        """Streams the pictures as uint8 (row, column), black outside the region.

        Blanked pixels are striped, so that they cannot pass for tissue, or 0 if not `hatched`.
        """
        frames = self._survey.frames()
        if hatched and self.blanked.any():
            stripes = hatch(np.zeros(self.blanked.shape, np.uint8), self.blanked)
            return (frame + stripes for frame in frames)
        return frames

    def figures(self) -> dict[str, Any]:
        """The findings as plain data, which holds no name."""
        layout, blanked = self._survey.layout, int(self.blanked.sum())
        return {
            "geometry": self.geometry,
            "others": list(self.others),
            "frames": self.length,
            "rows": self.usable.shape[0],
            "columns": self.usable.shape[1],
            "rate": self._survey.cine.rate,
            "pixel_mm": self.pixel_mm and list(self.pixel_mm),
            "depth_mm": layout and float(line_length(layout)),
            "blanked": blanked / (blanked + int(self.usable.sum())),
            "notes": list(self.notes),
        }


def inspect(
    path: str | Path,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
) -> Inspection:
    """Reads a recording, and finds its imaged region and the text that is drawn on it.

    `geometry` replaces the region that would be found, `axes` is the axis order of an array file,
    and `depth` is the length of a scan line in millimetres. Raises `InputError` if the file cannot
    be read, or if its region is in doubt.
    """
    found = survey(Path(path), geometry, axes, depth)
    size = found.pixel_size
    return Inspection(
        describe(found.geometry),
        tuple(map(describe, found.others)),
        found.length,
        size and (1e3 * size[0], 1e3 * size[1]),
        found.times,
        found.usable.copy(),
        found.blanked.copy(),
        found.notes,
        found,
    )


def _recordings(path: Path) -> tuple[list[Path], list[Path]]:
    """The recordings that `path` names, and their files. A folder holds frames, or loops."""
    from sonoloop.files.cine import open_cine, source_files
    from sonoloop.files.collection import list_files

    try:
        if path.is_dir():
            next(open_cine(path).frames())
        return [path], source_files(path)
    except InputError:
        inside = list_files([path])
        return inside, inside


def contact_sheet(
    paths: Sequence[Path],
    out: Path,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
    overwrite: bool = False,
    track: Callable[[Sequence[Path]], Iterable[Path]] = iter,
) -> list[tuple[Path, dict[str, Any]]]:
    """Inspects each recording, and writes a page with a picture of each to `out`/report.html.

    Returns each recording with its `Inspection.figures()`, or with {"refused": why}. The page
    numbers the recordings in this order, and never names them. If all are refused, the first
    one's error is raised.
    """
    from sonoloop.files.atomic import REPORT, results_folder
    from sonoloop.report.inspect import ContactSheet

    named = [_recordings(Path(path)) for path in paths]
    recordings = [path for found, _ in named for path in found]
    sheet, results, errors = ContactSheet(), [], []
    with results_folder(out, overwrite, [f for _, files in named for f in files]) as stage:
        for path in track(recordings):
            try:
                found = inspect(path, geometry, axes, depth)
            except FileError as error:
                errors.append(error)
                figures: dict[str, Any] = {"refused": error.cause}
                sheet.add(figures)
            else:
                figures = found.figures()
                sheet.add(figures, found._survey)
            results.append((path, figures))
        if len(errors) == len(results):
            raise errors[0] if errors else InputError("name at least one recording")
        sheet.write(stage / REPORT)
    return results
