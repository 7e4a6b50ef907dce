"""Trilinear interpolation, compiled: a server does it beside its loop, where SciPy is too slow."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath=True)
def interpolate(
    volume: np.ndarray, points: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    """Sets `out` at `targets` (n,) from `points` (3, n), short of `volume`'s last samples."""
    for n in range(len(targets)):
        i, j, k = int(points[0, n]), int(points[1, n]), int(points[2, n])
        u, v, w = points[0, n] - i, points[1, n] - j, points[2, n] - k
        total = 0.0
        for a in range(2):
            for b in range(2):
                low, high = volume[i + a, j + b, k], volume[i + a, j + b, k + 1]
                total += (u if a else 1 - u) * (v if b else 1 - v) * (low + w * (high - low))
        out[targets[n]] = total
