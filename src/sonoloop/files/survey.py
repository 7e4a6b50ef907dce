"""A first pass over a recording: its length, and which of its pixels are echoes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonoloop.acoustics import geometry as geometries
from sonoloop.acoustics.region import find_overlays, find_region
from sonoloop.errors import InputError
from sonoloop.files.cine import open_cine
from sonoloop.files.pixels import Cine

USUAL_RATE = 30.0  # frames a second, where a file states none
SAMPLED_FRAMES = 32  # at most; at least half as many, spread over the whole recording


@dataclass(frozen=True)
class Survey:
    cine: Cine
    length: int
    geometry: geometries.Geometry
    usable: np.ndarray  # (row, column): inside the region and under no overlay
    preview: np.ndarray  # a frame, blanked where it is not usable

    @property
    def playback_rate(self) -> float:
        return self.cine.rate or USUAL_RATE


def survey(path: Path, geometry: str | None = None, axes: str | None = None) -> Survey:
    """Reads `path` through once. `geometry`, as `geometry.parse` reads it, skips the search."""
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
    usable &= ~find_overlays(frames, usable)
    return Survey(cine, length, region, usable, frames[len(frames) // 2] * usable)
