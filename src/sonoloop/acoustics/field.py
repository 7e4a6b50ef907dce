"""The field of view: where the rows and lines of a picture lie in front of the probe."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.acoustics.geometry import Geometry, Pair, Sector


@dataclass(frozen=True)
class Field:
    """`layout` is in millimetres from the middle of the probe's face; all else here is in metres.

    Rows and lines are indices into `shape`, and may be fractional or lie outside it.
    """

    layout: Geometry
    shape: tuple[int, int]

    def points(self, row: ArrayLike, line: ArrayLike) -> Pair:
        """(x, z)."""
        down, across = np.divide(row, self.shape[0] - 1), np.divide(line, self.shape[1] - 1)
        z, x = self.layout.to_picture(down, across)
        return x / 1e3, z / 1e3

    def line_at(self, x: ArrayLike, z: ArrayLike) -> np.ndarray:
        position = self.layout.to_lines(np.multiply(z, 1e3), np.multiply(x, 1e3))[1]
        return position * (self.shape[1] - 1)

    def depth(self, row: ArrayLike) -> np.ndarray:
        """From the probe's face, along a line."""
        layout = self.layout
        if isinstance(layout, Sector):
            near, far = layout.near + layout.y, layout.far + layout.y
        else:
            near, far = layout.top, layout.bottom
        return (near + (far - near) * np.divide(row, self.shape[0] - 1)) / 1e3

    def row_at(self, depth: float) -> float:
        return float((depth - self.depth(0)) / self.row_spacing)

    @property
    def row_spacing(self) -> float:
        return float(self.depth(1) - self.depth(0))

    def line_spacing(self, row: ArrayLike) -> np.ndarray:
        return np.hypot(*np.subtract(self.points(row, 1), self.points(row, 0)))

    def sub_rows(self, each: int) -> np.ndarray:
        """`each` evenly spread positions within every row."""
        return (np.arange(self.shape[0] * each) + 0.5) / each - 0.5
