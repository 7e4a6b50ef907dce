"""One frame's mean and variance, by kriging each tile from its neighbours.

Kriging is the posterior of a Gaussian process. Every depth shares its weights, which are therefore
solved for once a tile. Two things then adapt it to each place. Walls that run obliquely are
followed, by reading the neighbours along the local slope. And the variance is scaled by how well
the lines nearby predict each other.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from sonoloop.lines.models.volume import kernels
from sonoloop.lines.models.volume.covariance import NUGGET, Covariance
from sonoloop.lines.models.volume.kernels import TILE
from sonoloop.lines.models.volume.neighbours import CENTRE, Neighbours, Tiles, tiles_of

Dense = Callable[[np.ndarray, np.ndarray], Any]  # (columns, index) -> like `dense.OnCpu`

LINES = TILE * TILE
LEFT_OUT = 8  # of the nearest neighbours, each of which is predicted from all the others
# The next five were set on generated hearts and on 2D loops stacked into volumes.
SLOPE_BLUR = (0.8, 0.8, 0.04)  # the deviation of a slope's window: tiles, tiles, share of depth
SLOPE_CAUTION = 0.2  # the weight of lateral change in a slope's denominator; it bounds the slope
FOLLOWING = 0.65  # the weight of the estimate along slopes, against that at equal depths
SCALE_BLUR = (0.6, 0.6, 0.025)
SCALE_FLOOR = 0.08  # share of the mean scale that every place has
KNOWN = 2e-3  # share of the variance below which a line is known too well to be sheared


class Estimate(NamedTuple):
    mean: np.ndarray  # (depth, azimuth, elevation)
    scale: np.ndarray  # the same shape; a sample's variance is this times its line's
    variance: np.ndarray  # (azimuth, elevation)


def estimate(
    columns: np.ndarray,
    grey: float,
    near: Neighbours,
    frame: int,
    covariance: Covariance,
    dense: Dense,
) -> Estimate:
    """`columns` are (site, depth). Far from any of them, the estimate is `grey`."""
    tiles = tiles_of(covariance.lateral)
    shared = covariance.between(near.sites, tiles.sites(frame))
    left_out = min(LEFT_OUT, near.chosen.shape[1])
    solved = np.zeros((*shared.shape[:2], LINES + left_out))
    solved[..., :LINES], solved[:, :left_out, LINES:] = shared, np.eye(left_out)
    kernels.solve(covariance.among(near.sites, near.noise), solved)
    explained = np.einsum("tnk,tnk->tk", solved[..., :LINES], shared)
    variance = np.maximum(covariance.variance - explained, NUGGET * covariance.variance / 10)
    # Row i of the inverse, over the root of its diagonal, gives line i's standardised miss.
    precision = np.einsum("tii->ti", solved[:, :left_out, LINES:]).copy()
    solved[..., LINES:] /= np.sqrt(precision)[:, None]
    weights = np.ascontiguousarray(solved.mT, np.float32)
    work = dense(columns, near.chosen)
    sums, shortfall = work.weighted(weights), -grey * weights.sum(2, keepdims=True)
    level = sums[:, :LINES] + (grey + shortfall[:, :LINES])
    offsets, targets = (
        (points[..., :2] - tiles.corners[:, None] - CENTRE).astype(np.float32)
        for points in (near.sites, tiles.lines)
    )
    following = FOLLOWING * variance / (variance + KNOWN * covariance.variance)
    mean = work.weighted_along(weights[:, :LINES], _slopes(level, tiles), offsets, targets)
    mean -= sums[:, :LINES]
    mean *= following[..., None].astype(np.float32)
    mean += level
    # A line whose miss is mostly its own noise says little of the scene.
    signal = (1 - near.noise[:, :left_out] * precision).clip(0, 1)
    trust = np.square(signal) / (TILE + np.square(offsets[:, :left_out]).sum(2))
    scale = _scale(sums[:, LINES:] + shortfall[:, LINES:], trust.astype(np.float32), tiles)
    lateral = covariance.lateral
    return Estimate(
        _untiled(mean, tiles, lateral),
        _enlarged(scale, lateral),
        _untiled(variance[..., None].astype(np.float32), tiles, lateral)[0],
    )


def _untiled(values: np.ndarray, tiles: Tiles, lateral: tuple[int, ...]) -> np.ndarray:
    """From (tile, 16, depth) to (depth, azimuth, elevation)."""
    blocks = values.reshape(*tiles.counts, TILE, TILE, -1).transpose(4, 0, 2, 1, 3)
    whole = blocks.reshape(len(blocks), tiles.counts[0] * TILE, -1)
    return np.ascontiguousarray(whole[:, : lateral[0], : lateral[1]])


def _blurred(values: np.ndarray, tiles: Tiles, widths: tuple[float, ...]) -> np.ndarray:
    """`values` (tile, depth), as (azimuth, elevation, depth) of tiles."""
    deviations = *widths[:2], min(widths[2] * values.shape[1], 8)
    return gaussian_filter(
        values.reshape(*tiles.counts, -1), deviations, mode="nearest", truncate=2.5
    )


def _slopes(level: np.ndarray, tiles: Tiles) -> np.ndarray:
    """(tile, 2, depth): the samples by which structures sink from one line to the next.

    It is the least-squares solution of Lucas and Kanade, with a line in place of time.
    """
    count, _, depth = level.shape
    if depth < 3:
        return np.zeros((count, 2, depth), np.float32)
    place = np.indices((TILE, TILE)).reshape(2, -1) - CENTRE
    fit = np.vstack([np.full(LINES, 1 / LINES), place / np.square(place[0]).sum()])
    plane = gaussian_filter1d(fit.astype(np.float32) @ level, min(depth / 100, 3), mode="nearest")
    down, across, along = np.gradient(plane[:, 0], axis=1), plane[:, 1], plane[:, 2]
    sideways = np.square(across) + np.square(along)
    # Their ratio over the whole volume says how a sample's length compares with a line's width.
    caution = SLOPE_CAUTION * float(np.square(down).mean() / (sideways.mean() + 1e-20))
    energy = _blurred(np.square(down) + caution * sideways, tiles, SLOPE_BLUR)
    energy += 0.01 * energy.mean() + 1e-20
    slopes = [-_blurred(down * change, tiles, SLOPE_BLUR) / energy for change in (across, along)]
    return np.stack(slopes, 2).reshape(count, 2, depth)


def _scale(misses: np.ndarray, trust: np.ndarray, tiles: Tiles) -> np.ndarray:
    """(azimuth, elevation, depth) of tiles: the local variance, as a multiple of the model's."""
    total = np.einsum("tn,tnd,tnd->td", trust, misses, misses) + np.float32(1e-6)
    scale = _blurred(total / (trust.sum(1, keepdims=True) + np.float32(1e-6)), tiles, SCALE_BLUR)
    return scale + SCALE_FLOOR * scale.mean()


@lru_cache(16)
def _spreading(lines: int) -> np.ndarray:
    """(line, tile): linear interpolation between the centres of tiles."""
    centres = np.arange(0, lines, TILE) + CENTRE
    gaps = np.arange(lines).clip(centres[0], centres[-1])[:, None] - centres
    return (1 - abs(gaps) / TILE).clip(0).astype(np.float32)


def _enlarged(values: np.ndarray, lateral: tuple[int, ...]) -> np.ndarray:
    """From (azimuth, elevation, depth) of tiles to (depth, azimuth, elevation) of lines."""
    return _spreading(lateral[0]) @ np.moveaxis(values, 2, 0).copy() @ _spreading(lateral[1]).T
