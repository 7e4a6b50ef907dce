"""The foveal sensor: a Haar pyramid, read along one path from root to leaf at a time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from sonoloop.errors import InputError

MAX_SIDE = 4096
#: From a 2x2 block, row by row, to its average and its horizontal, vertical and diagonal details.
HAAR = torch.tensor([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]) / 2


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
        self.triplets, self.fixations = sum(self.sizes), self.side**2
        self.top, self.left = ((2 * self.side - n) // 2 for n in shape)

    def path(self, fixation: Tensor) -> Tensor:
        """The triplets (..., levels + 1) that `fixation` exposes, root first."""
        shift = torch.arange(self.levels - 1, -1, -1)
        row, column = fixation[..., None] // self.side, fixation[..., None] % self.side
        cells = (row >> shift) * (self.side >> shift) + (column >> shift)
        return F.pad(cells + torch.tensor(self.sizes[:-1]).cumsum(0), (1, 0))

    @cached_property
    def paths(self) -> Tensor:
        return self.path(torch.arange(self.fixations))

    def transform(self, images: Tensor) -> Tensor:
        """Of `images` (batch, row, column). Whole grey levels give exact zeros."""
        bottom, right = (
            2 * self.side - n - pad
            for n, pad in zip(self.shape, (self.top, self.left), strict=True)
        )
        average, parts = F.pad(images.float(), (self.left, right, self.top, bottom))[:, None], []
        for _ in range(self.levels):
            blocks = F.pixel_unshuffle(average, 2).permute(0, 2, 3, 1) @ HAAR.T
            average = blocks[:, None, ..., 0]
            parts.append(blocks[..., 1:].flatten(1, 2))
        return torch.cat([F.pad(average[:, 0], (0, 2)), *reversed(parts)], 1)

    def inverse(self, coefficients: Tensor) -> Tensor:
        root, *levels = coefficients.split(self.sizes, 1)
        average = root[..., :1]
        for details in levels:
            blocks = torch.cat([average[..., None], details.reshape(*average.shape, 3)], -1) @ HAAR
            average = F.pixel_shuffle(blocks.permute(0, 3, 1, 2), 2)[:, 0]
        return average[:, self.top :, self.left :][:, : self.shape[0], : self.shape[1]]

    def compression(self, triplets_read: float) -> float:
        """The share of the pixels' count that was saved. The root counts as a triplet."""
        return 1 - 3 * triplets_read / (self.shape[0] * self.shape[1])


class FovealScanner:
    """Answers a fixation (row, column) with its triplets, (levels + 1, 3), in 8-bit grey levels.

    `image` is uint8, or floats in [0, 1].
    """

    def __init__(self, image: ArrayLike) -> None:
        values = np.asarray(image)
        self.pyramid = Pyramid(values.shape)
        if values.dtype != np.uint8:
            if not 0 <= values.min() <= values.max() <= 1:
                raise InputError("an image must be uint8, or lie in [0, 1] without NaN")
            values = np.rint(255 * values)
        self._coefficients = self.pyramid.transform(torch.tensor(values.copy())[None])[0]

    def acquire(self, action: tuple[int, int]) -> np.ndarray:
        side = self.pyramid.side
        if not 0 <= min(action) <= max(action) < side:
            raise InputError(f"a fixation's row and column must be from 0 to {side - 1}")
        return self._coefficients[
            self.pyramid.path(torch.tensor(action[0] * side + action[1]))
        ].numpy()
