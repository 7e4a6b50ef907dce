"""A file's frames or volumes on scan lines, ready to replay."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import describe, line_length
from sonoloop.files.cine import bundled_loop
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import resample


class Source(NamedTuple):
    frames: Callable[[], Iterator[np.ndarray]]  # each call starts again; float32 in [0, 1]
    valid: np.ndarray  # like one frame: False where the recording has no echo
    rate: float  # frames a second, to play it at
    geometry: Any = None  # how the lines lie: a `Geometry`, or one for each axis of a volume
    millimetres: float | None = None  # in one unit of `geometry`'s lengths, where that is known
    layout: str | None = None  # the geometry as text, as a scanner would state it
    depth: float | None = None  # a line's length in millimetres, where that is known


def open_source(
    path: Path | None,
    shape: tuple[int, ...],
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
) -> Source:
    """The recording in `path`, or the example, resampled to `shape`. The rest is as in `survey`."""
    if len(shape) == 3:
        from sonoloop.acoustics.pyramid import slices
        from sonoloop.files.volumes import open_volumes

        volumes = open_volumes(path, shape, geometry, axes, depth)
        unit, text = (1.0, volumes.geometry) if volumes.in_millimetres else (None, None)
        rate = volumes.playback_rate
        return Source(volumes.frames, volumes.valid, rate, slices(volumes.solid), unit, text)
    recording = survey(path or bundled_loop(), geometry, axes, depth)
    layout = recording.layout
    return Source(
        lambda: resample(recording, shape).frames,
        resample(recording, shape).valid,
        recording.playback_rate,
        layout or recording.geometry,
        1.0 if layout else None,
        describe(layout or recording.geometry),
        line_length(layout) if layout else None,
    )
