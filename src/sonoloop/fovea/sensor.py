"""The foveal sensor: a Haar pyramid, read along one path from root to leaf at a time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError

MAX_SIDE = 4096
#: From a 2x2 block, row by row, to its average and its horizontal, vertical and diagonal details.
HAAR = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32) / 2


class Pyramid:
    """The orthonormal Haar transform of images of `shape`, padded evenly to a square of 2^levels.

    Coefficients are (..., triplet, 3): the root, as (root, 0, 0), then each level's grid row by
    row, coarsest first. A fixation is a cell of the finest grid, numbered in the same way.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        if len(shape) != 2 or not 1 <= min(shape) <= max(shape) <= MAX_SIDE:
            raise InputError(
                f"an image must be grey, of up to {MAX_SIDE} a side, not {tuple(shape)}"
            )
        self.shape = shape[0], shape[1]
        self.levels = max(1, (max(shape) - 1).bit_length())
        self.side = 2 ** (self.levels - 1)  # of the grid of fixations
        self.sizes = [1, *(4**level for level in range(self.levels))]
        self.starts = np.cumsum([0, *self.sizes])  # of the root, of each level, and the end
        self.triplets, self.fixations = sum(self.sizes), self.side**2
        self.top, self.left = ((2 * self.side - n) // 2 for n in shape)
        self._image = np.s_[:, self.top : self.top + shape[0], self.left : self.left + shape[1]]

    def path(self, fixation: ArrayLike) -> np.ndarray:
        """The triplets (..., levels + 1) that `fixation` exposes, root first."""
        shift = np.arange(self.levels, -1, -1)
        row, column = np.divmod(np.asarray(fixation)[..., None], self.side)
        return self.starts[:-1] + (row >> shift) * (self.side >> shift) + (column >> shift)

    @cached_property
    def paths(self) -> np.ndarray:
        """The path of every fixation, (fixation, levels + 1)."""
        return self.path(np.arange(self.fixations))

    @cached_property
    def exposure(self) -> np.ndarray:
        """(triplet, fixation): 1 where the fixation exposes the triplet, and otherwise 0."""
        exposed = np.zeros((self.triplets, self.fixations), np.float32)
        np.put_along_axis(exposed, self.paths.T, 1, 0)
        return exposed

    def transform(self, images: ArrayLike) -> np.ndarray:
        """The coefficients of `images` (batch, row, column). Whole grey levels give exact zeros."""
        n = len(images := np.asarray(images))
        average = np.zeros((n, 2 * self.side, 2 * self.side), np.float32)
        average[self._image] = images
        coefficients = np.zeros((n, self.triplets, 3), np.float32)
        for level in range(self.levels, 0, -1):
            side = 2 ** (level - 1)
            upper, lower = average[:, 0::2], average[:, 1::2]
            both, change = (upper + lower) / 2, (upper - lower) / 2
            details = coefficients[:, self.starts[level] : self.starts[level + 1]]
            details = details.reshape(n, side, side, 3)  # a view, since only one axis is split
            np.add(change[..., 0::2], change[..., 1::2], out=details[..., 0])
            np.subtract(both[..., 0::2], both[..., 1::2], out=details[..., 1])
            np.subtract(change[..., 0::2], change[..., 1::2], out=details[..., 2])
            average = both[..., 0::2] + both[..., 1::2]
        coefficients[:, 0, 0] = average[:, 0, 0]
        return coefficients

    def inverse(self, coefficients: np.ndarray) -> np.ndarray:
        """The images (batch, row, column) that have these `coefficients`."""
        root, *levels = np.split(coefficients, self.starts[1:-1], 1)
        average = root[..., :1]
        for details in levels:
            n, side, _ = average.shape
            parts = np.concatenate([average[..., None], details.reshape(n, side, side, 3)], -1)
            blocks = (parts @ HAAR).reshape(n, side, side, 2, 2)
            average = blocks.swapaxes(2, 3).reshape(n, 2 * side, 2 * side)
        return average[self._image]

    def compression(self, triplets_read: float) -> float:
        """1 - coefficients read / pixels. The root counts as a triplet, so as 3 coefficients.

        It does not count the pixels that were looked at: a coarse coefficient sums many.
        """
        return 1 - 3 * triplets_read / (self.shape[0] * self.shape[1])


class FovealScanner:
    """The foveal sensor on one `image` (row, column), which is uint8, or floats in [0, 1]."""

    def __init__(self, image: ArrayLike) -> None:
        values = np.asarray(image)
        self.pyramid = Pyramid(values.shape)
        if values.dtype != np.uint8:
            if not 0 <= values.min() <= values.max() <= 1:
                raise InputError("an image must be uint8, or lie in [0, 1] without NaN")
            values = np.rint(255 * values)
        self._coefficients = self.pyramid.transform(values[None])[0]

    def acquire(self, action: tuple[int, int]) -> np.ndarray:
        """The triplets (levels + 1, 3) of the fixation (row, column), in 8-bit grey levels."""
        side = self.pyramid.side
        if not 0 <= min(action) <= max(action) < side:
            raise InputError(f"a fixation's row and column must be from 0 to {side - 1}")
        return self._coefficients[self.pyramid.path(action[0] * side + action[1])]
