"""Scan-converted pictures with their true spacing, for viewers such as 3D Slicer."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.conversion import Resample, to_picture
from sonoloop.acoustics.geometry import Geometry, describe, line_length, parse, scaled
from sonoloop.errors import InputError
from sonoloop.files.survey import check_depth
from sonoloop.link.igtl import Placed

if TYPE_CHECKING:
    from sonoloop.link.volumes import VolumeLayout

USUAL_SECTOR = "sector:x=0,y=0,near=10,far=300,left=-40,right=40"
LONGEST_SIDE = 512  # pixels


@dataclass(frozen=True)
class Layout:
    """How the lines of frames of `shape` lie. The geometry's pixels are square."""

    shape: tuple[int, int]
    geometry: Geometry
    in_millimetres: bool  # or else in units of unknown size
    stated: bool  # or else the geometry is only the usual one

    @property
    def drawn(self) -> Geometry | None:
        """What a page may draw: an unstated geometry is not made to look like a fan."""
        return self.geometry if self.stated else None

    @property
    def text(self) -> str:
        """For a run file."""
        return describe(self.geometry) if self.stated else "lines"

    @cached_property
    def _grid(self) -> tuple[Resample, float, np.ndarray]:
        """The scan conversion, its pixels' size, and its centre (row, column)."""
        edge = np.linspace(0, 1, 91)
        points = np.reshape(self.geometry.to_picture(edge[:, None], edge), (2, -1))
        low, extent = points.min(1), np.ptp(points, axis=1)
        step = float(extent.max()) / (min(2 * max(self.shape), LONGEST_SIDE) - 1)
        rows, columns = (
            at + step * np.arange(round(size / step) + 1)
            for at, size in zip(low, extent, strict=True)
        )
        centre = np.array([rows.mean(), columns.mean()])
        return to_picture(self.geometry, self.shape, rows, columns), step, centre

    def place(self, image: np.ndarray) -> Placed:
        """`image` (depth, line) as an axial slice: depth runs backwards, and lines to the left."""
        convert, step, (down, across) = self._grid
        return Placed(convert(image), step * np.eye(3), np.array([across, down, 0]))


def layout_of(shape: tuple[int, ...], geometry: object, depth: Any) -> "Layout | VolumeLayout":
    """From `--geometry` text, and a line's length in mm. Either may be None, or off the wire."""
    if not isinstance(geometry, str | None):
        raise InputError("the geometry must be text")
    check_depth(depth)
    if len(shape) == 3:
        from sonoloop.link.volumes import VolumeLayout

        return VolumeLayout.of(shape, geometry, depth)
    region = parse(geometry or USUAL_SECTOR, (shape[0], shape[1]))
    unit = depth / line_length(region) if depth else 1.0
    square = scaled(region, unit, unit * getattr(region, "aspect", 1))
    return Layout((shape[0], shape[1]), square, bool(depth and geometry), bool(geometry))
