"""Beamformed RF, in any of the array formats."""

from pathlib import Path

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import extremes, oriented
from sonoloop.files.blame import blaming
from sonoloop.files.cine import locate, read_stack
from sonoloop.files.pixels import oscillates

ELONGATION = 1.5  # from which the longer side of a frame must be depth


def read_rf(path: Path, axes: str | None = None) -> np.ndarray | None:
    """RF as (time, sample, line), or None if the file holds something else.

    In `axes`, y is depth. Where neither it nor the header says, depth is a frame's longer side.
    """
    with blaming(locate(path)[0], "an array"):
        if (stack := read_stack(path)) is None:
            return None
        frames = oriented(stack, axes)
        if frames.ndim > 3 or not oscillates(*extremes(frames)):
            return None
        if stack.is_lines:
            return frames
        if axes is None and max(frames.shape[1:]) < ELONGATION * min(frames.shape[1:]):
            raise InputError("which axis is depth is ambiguous: pass --axes, with y for depth")
        return frames.mT if axes is None and frames.shape[2] > frames.shape[1] else frames
