"""The imaged region of a picture, and the way between it and the estimator's square."""

from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from sonoloop.errors import InputError

SIDE = 128  # pixels of the square that the imaged region is resized to


def white(frame: np.ndarray) -> int:
    """The value of a white pixel: frames are bytes, or floats in [0, 1]."""
    return 255 if frame.dtype == np.uint8 else 1


@lru_cache(32)
def _resampling(old: int, new: int) -> sparse.csr_array:
    """(new, old): linear interpolation, whose triangle widens into an average where it shrinks."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    weights = (1 - abs(np.arange(old) - centres) / max(old / new, 1)).clip(0)
    return sparse.csr_array((weights / weights.sum(1, keepdims=True)).astype(np.float32))


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`values` (row, column) as float32 of another `shape`."""
    down, across = map(_resampling, values.shape, shape)
    # Only the smaller picture is transposed, since that is the slow part.
    if shape[0] < len(values):
        return (across @ (down @ values).T).T
    return down @ np.ascontiguousarray((across @ values.T).T)


class Window:
    """The box around `region`, a bool mask (row, column) of the pixels that are echoes."""

    def __init__(self, region: np.ndarray) -> None:
        if not region.any():
            raise InputError("the geometry lies outside the picture")
        rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
        self.box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        self.region, self.size = region[self.box], region.shape

    def square(self, frame: np.ndarray) -> np.ndarray:
        """The region of `frame` as float32 (SIDE, SIDE) in [0, 1]."""
        cropped = (frame[self.box] * self.region).astype(np.float32, copy=False)
        return resize(cropped, (SIDE, SIDE)) / np.float32(white(frame))

    def spread(self, small: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        """A square map as (row, column) of the whole picture, 0 outside the region."""
        result = np.zeros(self.size, dtype)
        result[self.box] = resize(small, self.region.shape)
        result[self.box] *= self.region
        return result

    def subtract(self, frame: np.ndarray, haze: np.ndarray) -> np.ndarray:
        """`frame` less the square map `haze`, and never below black."""
        result = frame.copy()
        if haze.any():
            rounding = 0.5 if frame.dtype == np.uint8 else 0
            full = resize(haze.clip(0, 1) * white(frame) + rounding, self.region.shape)
            removed = np.minimum(full.astype(frame.dtype, copy=False), frame[self.box].clip(0))
            removed *= self.region
            result[self.box] -= removed
        return result
