"""The volume model's inner loops, compiled by Numba at first use and cached on disk.

A site is a line at a time: (azimuth, elevation, frame), int32. Columns are stored (site, depth).
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

TERMS = 8  # of the covariance in time; a constant, so that their sum is one vector operation
TILE = 4  # lines a side that share their neighbours
SECTORS = 8  # around a tile, over which this frame's neighbours are spread
CANDIDATES = 3  # sites that are looked at, for each one that is chosen
HALF = np.float32(0.5)


def _compiled(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))


@_compiled
def _insert(scores: np.ndarray, chosen: np.ndarray, score: float, site: int) -> None:
    """Keeps the sites of the lowest scores, in order."""
    at = len(scores) - 1
    if score < scores[at]:
        while at and scores[at - 1] > score:
            scores[at], chosen[at] = scores[at - 1], chosen[at - 1]
            at -= 1
        scores[at], chosen[at] = score, site


@_compiled
def nearest_now(
    site_at: np.ndarray, corners: np.ndarray, steps: np.ndarray, chosen: np.ndarray
) -> None:
    """Fills `chosen` (tile, n) with this frame's sites around each tile, the nearest first.

    `site_at` (azimuth, elevation) is -1 where no line was fired. `steps` are (azimuth, elevation,
    sector, squared distance), the nearest first. A site behind others of its sector counts as
    further away, so that a plane nearby does not hide the one on the other side.
    """
    scores, found = np.empty(chosen.shape[1], np.float32), np.empty(SECTORS, np.int32)
    for tile in range(len(corners)):
        scores[:], found[:], seen = 1e30, 0, 0
        for n in range(len(steps)):
            if steps[n, 3] > scores[-1] or seen == CANDIDATES * len(scores):
                break
            x, y, sector = (
                corners[tile, 0] + steps[n, 0],
                corners[tile, 1] + steps[n, 1],
                steps[n, 2],
            )
            if 0 <= x < site_at.shape[0] and 0 <= y < site_at.shape[1] and site_at[x, y] >= 0:
                hidden = 0 if 0 <= steps[n, 0] < TILE and 0 <= steps[n, 1] < TILE else found[sector]
                _insert(scores, chosen[tile], steps[n, 3] * (1.0 + hidden * hidden), site_at[x, y])
                found[sector] += 1
                seen += 1


@_compiled
def nearest_before(
    sites_at: np.ndarray,
    distance: np.ndarray,
    corners: np.ndarray,
    steps: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fills `chosen` (tile, n) with other frames' sites, by their distance in space and time.

    `sites_at` (azimuth, elevation, copy) ends in -1. `distance` (site,) is the squared distance
    in time, in the units of `steps`.
    """
    scores = np.empty(chosen.shape[1], np.float32)
    for tile in range(len(corners)):
        scores[:] = 1e30
        for n in range(len(steps)):
            if steps[n, 3] > scores[-1]:
                break
            x, y = corners[tile, 0] + steps[n, 0], corners[tile, 1] + steps[n, 1]
            if 0 <= x < sites_at.shape[0] and 0 <= y < sites_at.shape[1]:
                for copy in range(sites_at.shape[2]):
                    site = sites_at[x, y, copy]
                    if site >= 0:
                        _insert(scores, chosen[tile], steps[n, 3] + distance[site], site)


@_compiled
def covariances(
    left: np.ndarray,
    right: np.ndarray,
    in_space: np.ndarray,
    in_time: np.ndarray,
    out: np.ndarray,
    lower_only: bool,
) -> None:
    """`out` (tile, i, j), between the sites `left` (tile, i, 3) and `right` (tile, j, 3).

    It is the sum over terms of `in_space` (azimuth gap, elevation gap, term) times `in_time`
    (frame, frame, term).
    """
    wide, high = in_space.shape[0] - 1, in_space.shape[1] - 1
    for tile in range(len(left)):
        for i in range(left.shape[1]):
            x, y, times = left[tile, i, 0], left[tile, i, 1], in_time[left[tile, i, 2]]
            for j in range(i + 1 if lower_only else right.shape[1]):
                across = np.uint64(min(abs(right[tile, j, 0] - x), wide))
                along = np.uint64(min(abs(right[tile, j, 1] - y), high))
                frame, total = np.uint64(right[tile, j, 2]), np.float32(0)
                for term in range(TERMS):
                    total += in_space[across, along, term] * times[frame, term]
                out[tile, i, j] = total


@_compiled
def add_by_gap(sites: np.ndarray, values: np.ndarray, in_time: np.ndarray, out: np.ndarray) -> None:
    """The transpose of `covariances`: adds symmetric `values` (tile, i, j) by their gaps."""
    wide, high = out.shape[0] - 1, out.shape[1] - 1
    for tile in range(len(sites)):
        for i in range(sites.shape[1]):
            x, y, times = sites[tile, i, 0], sites[tile, i, 1], in_time[sites[tile, i, 2]]
            for j in range(i + 1):
                across = np.uint64(min(abs(sites[tile, j, 0] - x), wide))
                along = np.uint64(min(abs(sites[tile, j, 1] - y), high))
                frame, value = np.uint64(sites[tile, j, 2]), values[tile, i, j] * (1 + (j < i))
                for term in range(TERMS):
                    out[across, along, term] += value * times[frame, term]


@_compiled
def solve(matrices: np.ndarray, sides: np.ndarray) -> None:
    """Replaces `sides` (tile, n, k) with their solutions, by Cholesky.

    Only the lower triangles of `matrices` are read, and they are overwritten.
    """
    size, count = sides.shape[1:]
    for tile in range(len(sides)):
        lower, side = matrices[tile], sides[tile]
        for i in range(size):
            for j in range(i + 1):
                value = lower[i, j]
                for k in range(j):
                    value -= lower[i, k] * lower[j, k]
                lower[i, j] = value * lower[j, j] if j < i else max(value, 1e-30) ** -0.5
        for i in range(size):
            for j in range(i):
                factor = lower[i, j]
                for k in range(count):
                    side[i, k] -= factor * side[j, k]
            for k in range(count):
                side[i, k] *= lower[i, i]
        for i in range(size - 1, -1, -1):
            for k in range(count):
                side[i, k] *= lower[i, i]
            for j in range(i):
                factor = lower[i, j]
                for k in range(count):
                    side[j, k] -= factor * side[i, k]


@_compiled
def shear(
    columns: np.ndarray,
    chosen: np.ndarray,
    offsets: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` (tile, n, depth): the `chosen` (tile, n) columns, each read along its tile's slopes.

    A column at `offsets` (tile, n, 2) from the tile's centre is read deeper by their product with
    `slopes` (tile, 2, depth), through a Catmull-Rom spline.
    """
    depth = out.shape[2]
    last, one = np.float32(depth - 1), np.uint32(1)
    # Three passes, of which the first and last become vector code. The second moves two samples
    # at a time, as one 64-bit word.
    words = np.empty(depth + 2, np.uint64)  # word z holds the samples z - 1 and z
    words_before, words_after = np.empty(depth, np.uint64), np.empty(depth, np.uint64)
    pairs, before, after = (
        words.view(np.float32),
        words_before.view(np.float32),
        words_after.view(np.float32),
    )
    whole, part = np.empty(depth, np.uint32), np.empty(depth, np.float32)
    for tile in range(len(chosen)):
        across, along = slopes[tile, 0], slopes[tile, 1]
        for n in range(chosen.shape[1]):
            column, sheared = columns[chosen[tile, n]], out[tile, n]
            x, y = offsets[tile, n, 0], offsets[tile, n, 1]
            for z in range(depth):
                pairs[2 * z + 1] = pairs[2 * z + 2] = column[z]
            pairs[0], pairs[2 * depth + 1 :] = column[0], column[-1]
            for z in range(depth):
                place = np.float32(np.int32(z)) + x * across[z] + y * along[z]
                place = min(max(place, np.float32(0)), last)
                whole[z], part[z] = np.int32(place), place - np.floor(place)
            for z in range(depth):
                words_before[z], words_after[z] = words[whole[z]], words[whole[z] + one + one]
            for z in range(depth):
                a, b, c, d = before[2 * z], before[2 * z + 1], after[2 * z], after[2 * z + 1]
                t, cubic = part[z], np.float32(3) * (b - c) + d - a
                sheared[z] = b + HALF * t * (c - a + t * (a + c - b - b - cubic + t * cubic))
