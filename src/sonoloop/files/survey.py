"""A first pass over a recording: its length, and which of its pixels are echoes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sonoloop.acoustics import geometry as geometries
from sonoloop.acoustics.region import find_overlays, find_region
from sonoloop.errors import InputError
from sonoloop.files.cine import open_cine
from sonoloop.files.pixels import Cine

USUAL_RATE = 30.0  # frames a second, where a file states none
DEPTHS = (1.0, 1000.0)  # millimetres; outside these, the user meant another unit
HATCH_GREYS = (112, 56)
SAMPLED_FRAMES = 32  # at most; at least half as many, spread over the whole recording


@dataclass(frozen=True)
class Survey:
    """What one reading of a recording found. The masks hold for every frame."""

    cine: Cine
    length: int
    geometry: geometries.Geometry
    usable: np.ndarray  # (row, column): inside the region, and under no text in any frame
    preview: np.ndarray  # a frame, 0 where it is not usable
    pixel_size: tuple[float, float] | None = None  # metres: a pixel's height, and its width
    others: tuple[geometries.Geometry, ...] = ()  # the further images of a split screen
    notes: tuple[str, ...] = ()  # sentences that the user should see

    def frames(self) -> Iterator[np.ndarray]:
        """Streams the uint8 pictures (row, column), with 0 where they are not usable."""
        keep = self.usable.view(np.uint8)
        return (frame * keep for frame in self.cine.frames())

    @cached_property
    def blanked(self) -> np.ndarray:
        """The pixels (row, column) of the region that are withheld. Show them with `hatch`."""
        rows, columns = self.usable.shape
        return geometries.inside(self.geometry, (rows, columns)) & ~self.usable

    @cached_property
    def echo_outside(self) -> np.ndarray:
        """Where (row, column) there seem to be echoes outside the region. It shows no text."""
        return np.zeros_like(self.usable)

    @property
    def share_outside(self) -> float:
        """The share of the imaged area that the region leaves out."""
        outside = int(self.echo_outside.sum())
        return outside / (outside + int(self.usable.sum() + self.blanked.sum()))

    @property
    def times(self) -> np.ndarray | None:
        """Each frame's time in seconds from the first, if the file states times or a rate."""
        if self.cine.times is not None and len(self.cine.times) == self.length:
            return np.array(self.cine.times)
        return np.arange(self.length) / self.cine.rate if self.cine.rate else None

    @property
    def layout(self) -> geometries.Geometry | None:
        """Where the scan lines lie, with millimetres in place of pixels, if that is known."""
        if self.cine.layout is not None and self.geometry == _whole(self.usable.shape):
            return self.cine.layout
        if self.pixel_size is None:
            return None
        return geometries.scaled(self.geometry, 1e3 * self.pixel_size[0], 1e3 * self.pixel_size[1])

    @property
    def playback_rate(self) -> float:
        return self.cine.rate or USUAL_RATE


def _whole(size: tuple[int, ...]) -> geometries.Geometry:
    return geometries.parse("lines", (size[0], size[1]))


def hatch(picture: np.ndarray, blanked: np.ndarray) -> np.ndarray:
    """A copy of a uint8 picture, grey or RGB, with stripes wherever `blanked` (row, column) is set.

    No tissue looks like them, whereas black would pass for fluid.
    """
    rows, columns = np.nonzero(blanked)
    stripes = np.where((rows + columns) % 6 < 2, *HATCH_GREYS)
    marked = picture.copy()
    marked[rows, columns] = stripes if picture.ndim == 2 else stripes[:, None]
    return marked


def survey(
    path: Path, geometry: str | None = None, axes: str | None = None, depth: float | None = None
) -> Survey:
    """Reads `path` through once.

    `geometry`, as `geometry.parse` reads it, skips the search for the region. `depth` is the length
    of a scan line in millimetres, in place of the scale that the file states.
    """
    if depth is not None and not DEPTHS[0] <= depth <= DEPTHS[1]:
        raise InputError(f"the depth is in millimetres, from {DEPTHS[0]:g} to {DEPTHS[1]:g}")
    cine = open_cine(path, axes)
    kept: list[np.ndarray] = []
    length, stride = 0, 1
    for length, frame in enumerate(cine.frames(), 1):
        if (length - 1) % stride == 0:
            kept.append(frame)
        if len(kept) > SAMPLED_FRAMES:
            kept, stride = kept[::2], 2 * stride
    frames = np.stack(kept)
    size = frames.shape[1], frames.shape[2]
    if geometry is not None:
        region = geometries.parse(geometry, size)
    elif cine.is_lines:
        region = _whole(size)
    elif cine.colourful:
        raise InputError(
            f"{path}: it is a colour picture, not ultrasound (--geometry overrides this)"
        )
    else:
        try:
            region = find_region(frames, cine.aspect, cine.box)
        except InputError as error:
            raise InputError(f"{path}: {error} (--geometry sets the region)") from error
    usable = geometries.inside(region, size)
    if not usable.any():
        raise InputError(f"{path}: the geometry lies outside the {size[1]}x{size[0]} picture")
    if not cine.echoes_only:
        usable &= ~find_overlays(frames, usable)
    pixel_size = cine.pixel_size
    if depth is not None:
        height = 1e-3 * depth / geometries.line_length(region)
        pixel_size = height, height * getattr(region, "aspect", cine.aspect or 1)
    return Survey(cine, length, region, usable, frames[len(frames) // 2] * usable, pixel_size)
