"""Scan-converted volumes with their true spacing, for viewers such as 3D Slicer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sonoloop.acoustics import pyramid, voxels
from sonoloop.acoustics.geometry import Geometry
from sonoloop.acoustics.heart import PYRAMID
from sonoloop.files.arrays import LPS_TO_RAS
from sonoloop.link.igtl import Placed

LONGEST_SIDE = 96  # voxels: a volume and its deviation are then 6 MB to send


@dataclass(frozen=True)
class VolumeLayout:
    """How the lines of volumes of `shape` lie. It is used like `placing.Layout`."""

    shape: tuple[int, ...]
    solid: pyramid.Solid
    stated: bool  # in millimetres; or else the solid is only the usual one

    @classmethod
    def of(
        cls, shape: tuple[int, ...], geometry: str | None, depth: float | None
    ) -> "VolumeLayout":
        """From `--geometry` text, and a line's length in millimetres. Either may be None."""
        stated = pyramid.parse(geometry) if geometry else None
        solid = stated or PYRAMID
        return cls(shape, solid.scaled(depth / solid.length) if depth else solid, bool(stated))

    @property
    def in_millimetres(self) -> bool:
        return self.stated

    @property
    def drawn(self) -> list[Geometry | None]:
        """What a page may draw, for a slice across each axis."""
        return pyramid.slices(self.solid if self.stated else None)

    @property
    def text(self) -> str:
        """For a run file."""
        return pyramid.describe(self.solid) if self.stated else "lines"

    @cached_property
    def _conversion(self) -> tuple[voxels.Resample, voxels.Grid]:
        pose = voxels.FACING_BACKWARDS
        grid = voxels.grid_around(self.solid, self.shape, pose, LONGEST_SIDE)
        return voxels.to_voxels(self.solid, self.shape, pose, grid), grid

    def place(self, volume: np.ndarray) -> Placed:
        """`volume` (depth, azimuth, elevation): depth runs backwards, and azimuth to the left."""
        convert, grid = self._conversion
        affine = LPS_TO_RAS @ grid.affine  # which is its own inverse
        centre = voxels.transformed(affine, np.subtract(grid.shape, 1) / 2)
        return Placed(convert(volume), affine[:3, :3].T, centre)
