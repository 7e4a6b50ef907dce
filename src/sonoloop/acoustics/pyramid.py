"""Where the lines of a volume lie in space.

A position on the lines is (depth, azimuth, elevation), each from 0 to 1. A position in the probe's
frame is (x, y, z) in millimetres: x runs with azimuth, y with elevation, and z away from the probe.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sonoloop.acoustics import notation
from sonoloop.acoustics.geometry import Geometry, Linear, Sector
from sonoloop.errors import InputError

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]
STEERED, TILTED_IN_ELEVATION, TILTED_IN_AZIMUTH = SWEEPS = (0, 1, 2)


@dataclass(frozen=True)
class Pyramid:
    """Lines that fan out from an apex at the origin.

    `near` and `far` are radii in millimetres, and `azimuth` and `elevation` are whole opening
    angles in degrees. With `sweep` 0, as in a matrix probe, both angles are those of planes through
    the apex. With 1, a flat fan is tilted through the elevation, and with 2 through the azimuth.
    """

    name: ClassVar[str] = "pyramid"
    near: float
    far: float
    azimuth: float
    elevation: float
    sweep: float = STEERED

    def __post_init__(self) -> None:
        angles = self.azimuth, self.elevation
        if not (0 <= self.near < self.far and 0 < min(angles) <= max(angles) < 180):
            raise InputError("a pyramid needs 0 <= near < far, and angles between 0 and 180")
        if self.sweep not in SWEEPS:
            raise InputError("a pyramid's sweep is 0, 1 or 2")

    def to_space(self, depth: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray) -> Triple:
        across = np.tan(np.radians((azimuth - 0.5) * self.azimuth))
        along = np.tan(np.radians((elevation - 0.5) * self.elevation))
        if self.sweep == TILTED_IN_ELEVATION:
            across = across * np.hypot(1, along)
        elif self.sweep == TILTED_IN_AZIMUTH:
            along = along * np.hypot(1, across)
        z = (self.near + depth * self.length) / np.sqrt(1 + across**2 + along**2)
        return z * across, z * along, z

    def to_lines(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        radius = np.sqrt(x**2 + y**2 + z**2)
        radius = np.where(z > 0, radius, -radius)
        azimuth = np.arctan2(x, np.hypot(y, z) if self.sweep == TILTED_IN_ELEVATION else z)
        elevation = np.arctan2(y, np.hypot(x, z) if self.sweep == TILTED_IN_AZIMUTH else z)
        return (
            (radius - self.near) / self.length,
            0.5 + np.degrees(azimuth) / self.azimuth,
            0.5 + np.degrees(elevation) / self.elevation,
        )

    @property
    def length(self) -> float:
        """Of a line."""
        return self.far - self.near

    def scaled(self, factor: float) -> "Pyramid":
        return replace(self, near=self.near * factor, far=self.far * factor)


@dataclass(frozen=True)
class Block:
    """Parallel lines of `length` millimetres, across `width` in x and `height` in y."""

    name: ClassVar[str] = "block"
    length: float
    width: float
    height: float

    def __post_init__(self) -> None:
        if not min(self.length, self.width, self.height) > 0:
            raise InputError("a block's length, width and height must be positive")

    def to_space(self, depth: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray) -> Triple:
        across, along = (azimuth - 0.5) * self.width, (elevation - 0.5) * self.height
        x, y, z = np.broadcast_arrays(across, along, depth * self.length)
        return x, y, z

    def to_lines(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        return z / self.length, 0.5 + x / self.width, 0.5 + y / self.height

    def scaled(self, factor: float) -> "Block":
        return Block(self.length * factor, self.width * factor, self.height * factor)


Solid = Pyramid | Block
describe = notation.describe


def parse(text: str) -> Solid | None:
    """Reads `describe`'s text. `lines` says nothing of where the lines lie, and gives None."""
    return notation.parse(text, {"pyramid": Pyramid, "block": Block}, "geometry of a volume")


def unit_block(shape: tuple[int, ...]) -> Block:
    """Parallel lines with samples 1 apart, for a volume whose geometry is not known."""
    return Block(*(max(side - 1, 1) for side in shape))


def sample_points(solid: Solid, shape: tuple[int, ...]) -> np.ndarray:
    """(3, *shape): x, y and z of every sample."""
    return np.array(solid.to_space(*np.ix_(*(np.linspace(0, 1, side) for side in shape))))


def slices(solid: Solid | None) -> list[Geometry | None]:
    """Where a slice across each axis lies in its own plane, in `solid`'s units, if it is flat."""
    if isinstance(solid, Pyramid):
        angles = solid.elevation, solid.azimuth
        return [None, *(Sector(0, 0, solid.near, solid.far, -a / 2, a / 2) for a in angles)]
    if isinstance(solid, Block):
        sides = (
            (solid.width, solid.height),
            (solid.length, solid.height),
            (solid.length, solid.width),
        )
        return [Linear(0, across, 0, down) for down, across in sides]
    return [None] * 3
