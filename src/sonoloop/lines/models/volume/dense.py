"""The part of an estimate whose work grows with the voxels. `cuda.py` has it for a GPU."""

import numpy as np

from sonoloop.lines.models.volume import kernels

TILES_AT_ONCE = 16  # their neighbours' columns stay in the cache


class OnCpu:
    """`columns` (site, depth) are those that `index` (tile, n) chooses from."""

    def __init__(self, columns: np.ndarray, index: np.ndarray) -> None:
        self.columns, self.index = columns, index
        self._blocks = [slice(n, n + TILES_AT_ONCE) for n in range(0, len(index), TILES_AT_ONCE)]

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """(tile, k, depth): the sums of each tile's columns by `weights` (tile, k, n)."""
        out = np.empty((*weights.shape[:2], self.columns.shape[1]), np.float32)
        for block in self._blocks:
            np.matmul(weights[block], self.columns.take(self.index[block], 0), out=out[block])
        return out

    def weighted_along(
        self, weights: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Like `weighted`, but along `slopes` (tile, 2, depth) in place of at equal depths.

        `offsets` (tile, n, 2) and `targets` (tile, k, 2) place the columns and the sums in a tile.
        """
        depth, count = self.columns.shape[1], weights.shape[1]
        out = np.empty((*weights.shape[:2], depth), np.float32)
        level = np.empty((TILES_AT_ONCE, self.index.shape[1], depth), np.float32)
        own = np.arange(TILES_AT_ONCE * count, dtype=np.int32).reshape(-1, count)
        for block in self._blocks:
            size = len(index := self.index[block])
            kernels.shear(self.columns, index, offsets[block], slopes[block], level[:size])
            sums = (weights[block] @ level[:size]).reshape(-1, depth)
            kernels.shear(sums, own[:size], -targets[block], slopes[block], out[block])
        return out
