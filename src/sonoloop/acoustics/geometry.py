"""Where scan lines lie in a scan-converted picture.

A position on the lines is (depth, line), each from 0 to 1. A position in the picture is
(row, column) in pixels, from the centre of the top left pixel.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sonoloop.acoustics import notation
from sonoloop.errors import InputError

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sector:
    """The fan of a phased or curved array.

    The apex is at column `x`, row `y`, and may lie outside the picture. `near` and `far` are
    radii in pixel heights; `left` and `right` are degrees from straight down; `aspect` is a
    pixel's width over its height.
    """

    name: ClassVar[str] = "sector"
    x: float
    y: float
    near: float
    far: float
    left: float
    right: float
    aspect: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.near < self.far and 0 < self.right - self.left <= 360):
            raise InputError("a sector needs 0 <= near < far and left < right")
        if not 0.1 <= self.aspect <= 10:
            raise InputError("a sector's aspect must be between 0.1 and 10")

    def to_picture(self, depth: np.ndarray, line: np.ndarray) -> Pair:
        radius = self.near + depth * (self.far - self.near)
        angle = np.radians(self.left + line * (self.right - self.left))
        return self.y + radius * np.cos(angle), self.x + radius * np.sin(angle) / self.aspect

    def to_lines(self, row: np.ndarray, column: np.ndarray) -> Pair:
        down, across = row - self.y, (column - self.x) * self.aspect
        middle = (self.left + self.right) / 2
        turn = (np.degrees(np.arctan2(across, down)) - middle + 180) % 360 - 180
        depth = (np.hypot(down, across) - self.near) / (self.far - self.near)
        return depth, 0.5 + turn / (self.right - self.left)


@dataclass(frozen=True)
class Linear:
    """The rectangle of a linear array, by the columns and rows of its edges."""

    name: ClassVar[str] = "linear"
    left: float
    right: float
    top: float
    bottom: float

    def __post_init__(self) -> None:
        if not (self.left < self.right and self.top < self.bottom):
            raise InputError("a linear region needs left < right and top < bottom")

    def to_picture(self, depth: np.ndarray, line: np.ndarray) -> Pair:
        row = self.top + depth * (self.bottom - self.top)
        row, column = np.broadcast_arrays(row, self.left + line * (self.right - self.left))
        return row, column

    def to_lines(self, row: np.ndarray, column: np.ndarray) -> Pair:
        depth = (row - self.top) / (self.bottom - self.top)
        depth, line = np.broadcast_arrays(depth, (column - self.left) / (self.right - self.left))
        return depth, line


Geometry = Sector | Linear


def describe(geometry: Geometry) -> str:
    """The text that `parse` reads, such as `linear:left=0,right=99,top=0,bottom=49`."""
    return notation.describe(geometry)


def parse(text: str, size: tuple[int, int]) -> Geometry:
    """Reads `describe`'s text. `lines` is the whole picture, of `size` (rows, columns)."""
    kinds: dict[str, type[Geometry]] = {"sector": Sector, "linear": Linear}
    return notation.parse(text, kinds) or Linear(0, size[1] - 1, 0, size[0] - 1)


def inside(geometry: Geometry, size: tuple[int, int]) -> np.ndarray:
    """Which pixels of a picture of `size` lie in the region."""
    depth, line = geometry.to_lines(np.arange(size[0])[:, None], np.arange(size[1])[None])
    return np.maximum(abs(depth - 0.5), abs(line - 0.5)) <= 0.5 + 1e-6


def line_length(geometry: Geometry) -> float:
    """The length of a scan line, in pixel heights."""
    if isinstance(geometry, Sector):
        return geometry.far - geometry.near
    return geometry.bottom - geometry.top


def scaled(
    geometry: Geometry, down: float, across: float, top: float = 0.0, left: float = 0.0
) -> Geometry:
    """The same region, where row r has become `top + down * r`, and columns likewise."""
    if isinstance(geometry, Linear):
        return Linear(
            left + across * geometry.left,
            left + across * geometry.right,
            top + down * geometry.top,
            top + down * geometry.bottom,
        )
    return replace(
        geometry,
        x=left + across * geometry.x,
        y=top + down * geometry.y,
        near=down * geometry.near,
        far=down * geometry.far,
        aspect=geometry.aspect * down / across,
    )
