"""Finds the imaged region of a scan-converted recording, and overlays that lie on it.

Echoes are the pixels that are lit, textured and, in a loop, changing. Two straight edges around
them give the apex. The arcs give the radii and, if they are clear, the pixels' aspect.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sonoloop.acoustics.geometry import Geometry, Linear, Sector
from sonoloop.errors import InputError

WORKING_SIDE = 320  # pictures are reduced to at most this many pixels a side
SMALLEST_SIDE = 16
SMALLEST_SHARE = 0.01  # of the picture that echoes must cover
SPECKLED_SHARE = 0.08  # of the echoes that must show fine texture
SLANTS = np.radians(np.arange(0, 75, 0.5))  # of an edge, from vertical
PARALLEL = np.radians(4)  # edges that lean less belong to a linear array
ASPECTS = np.geomspace(0.5, 2, 71)
SPARSE = 3
LOSS = 0.04  # pixels of edge that an echo left outside the edge costs


class Edge(NamedTuple):
    """Pixels with `outward * column * cos(slant) - row * sin(slant) <= offset` are inside."""

    support: float
    slant: float
    offset: float


def find_region(
    frames: np.ndarray, aspect: float | None = None, box: tuple[int, int, int, int] | None = None
) -> Geometry:
    """The geometry of uint8 `frames` (time, row, column); a few dozen frames are enough.

    `aspect` and `box` (top, bottom, left, right) are what the file states, if anything.
    """
    if min(frames.shape[1:]) < SMALLEST_SIDE:
        raise InputError(f"a picture under {SMALLEST_SIDE} pixels a side is too small to scan")
    step = -(-max(frames.shape[1:]) // WORKING_SIDE)
    echoes = _echoes(np.ascontiguousarray(frames[:, ::step, ::step]), box, step)
    upright, flipped = _edges(echoes), _edges(echoes[::-1])
    flip = sum(e.support for e in flipped) > 1.2 * sum(e.support for e in upright) + 5
    left, right = flipped if flip else upright
    if min(left.support, right.support) <= 0 or left.slant + right.slant < 2 * PARALLEL:
        return _rectangle(echoes, step, frames.shape[1:])
    fan = _fan(echoes[::-1] if flip else echoes, left, right, aspect)
    y, first, last = fan.y, fan.left, fan.right
    if flip:
        y, first, last = len(echoes) - 1 - y, 180 - last, 180 - first
    values = fan.x * step, y * step, fan.near * step, fan.far * step, first, last, fan.aspect
    return Sector(*(round(float(value), 2) for value in values))


def _echoes(frames: np.ndarray, box: tuple[int, int, int, int] | None, step: int) -> np.ndarray:
    low, high = frames.min(0), frames.max(0)
    background = min(int(np.percentile(high, 2)), 40)
    # Opening each frame removes text, scales and the ECG trace, which are all thin.
    lit = ndimage.grey_opening(frames, (1, 3, 3)).max(0) > background + 1
    textured = _blobs(lit & (ndimage.morphological_gradient(high, 3) > 0))
    moving = _blobs(lit & (high - low > 2))
    echoes = moving if moving.sum() > 0.15 * textured.sum() else textured
    if box is not None:
        stated = np.zeros_like(echoes)
        stated[box[0] // step : box[1] // step + 1, box[2] // step : box[3] // step + 1] = True
        if (echoes & stated).sum() > 0.7 * echoes.sum():
            echoes = echoes & stated
    if echoes.mean() < SMALLEST_SHARE:
        raise InputError("no imaged region was found: the picture is blank or is not ultrasound")
    samples = frames[:: max(1, len(frames) // 4)].astype(np.float32)
    fine = abs(samples - ndimage.median_filter(samples, (1, 3, 3))).max(0) > 0
    if fine[echoes].mean() < SPECKLED_SHARE:
        raise InputError("it does not look like ultrasound: no speckle, as in a drawing or a mask")
    return echoes


def _blobs(mask: np.ndarray) -> np.ndarray:
    """The largest solid patch, with others of comparable size."""
    solid = ndimage.grey_opening(ndimage.median_filter(mask.view(np.uint8), 3), 5)
    labels, count = ndimage.label(solid)
    if not count:
        return solid > 0
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return ndimage.binary_fill_holes((sizes > 0.2 * sizes.max())[labels])


def _rim(echoes: np.ndarray) -> np.ndarray:
    """The outline's (rows, columns), without the parts where the picture cuts the region off."""
    return np.argwhere(echoes & ~ndimage.binary_erosion(echoes, border_value=1)).T


def _best_limits(outline: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each coordinate, the upper limit that most outline touches and few echoes exceed.

    Arrays are (coordinate, pixel); `body` has one echo in SPARSE^2. Returns support and limit.
    """
    start = body.min(1, keepdims=True) - 2 * SPARSE
    bins = int((body - start).max()) + 4 * SPARSE
    rows = bins * np.arange(len(body))[:, None]
    touching, mass = (
        np.bincount(
            ((x - start).astype(int).clip(0, bins - 1) + rows).ravel(), minlength=bins * len(body)
        ).reshape(-1, bins)
        for x in (outline, body)
    )
    beyond = SPARSE**2 * (body.shape[1] - mass.cumsum(1))
    support = ndimage.convolve1d(touching * 1.0, [0.5, 1, 0.5]) - LOSS * beyond
    rough = start + support.argmax(1)[:, None] + 0.5
    close = abs(outline - rough) < 1.5
    return support.max(1), rough[:, 0] + ((outline - rough) * close).sum(1) / close.sum(1).clip(1)


def _body(echoes: np.ndarray) -> np.ndarray:
    return SPARSE * np.argwhere(echoes[::SPARSE, ::SPARSE]).T


def _edges(echoes: np.ndarray) -> tuple[Edge, Edge]:
    """The left and right edges: mirror images, unless both clearly say otherwise."""
    pixels, sides = (_rim(echoes), _body(echoes)), []
    cos, sin = np.cos(SLANTS)[:, None], np.sin(SLANTS)[:, None]
    for outward in (-1, 1):
        support, offset = _best_limits(*(outward * cos * p[1] - sin * p[0] for p in pixels))
        support /= np.sqrt(np.maximum(cos, sin)[:, 0])  # a slanted edge has fewer pixels
        sides.append(list(map(Edge, support, SLANTS, offset)))
    left, right = max(zip(*sides, strict=True), key=lambda p: p[0].support + p[1].support)
    free = max(sides[0]), max(sides[1])
    clear = min(edge.support for edge in free) > 0.25 * len(echoes)
    if clear and free[0].support + free[1].support > 1.5 * (left.support + right.support):
        return free
    return left, right


def _rectangle(echoes: np.ndarray, step: int, size: tuple[int, ...]) -> Linear:
    edges = []
    for axis in (0, 1):
        cover = echoes.sum(axis)
        used = np.flatnonzero(cover > 0.15 * cover.max())
        last = size[1 - axis] - 1 if used[-1] == len(cover) - 1 else used[-1] * step
        edges += [float(used[0] * step), float(last)]
    return Linear(*edges)


def _fan(echoes: np.ndarray, left: Edge, right: Edge, aspect: float | None) -> Sector:
    normals = [[-np.sin(e.slant), s * np.cos(e.slant)] for s, e in ((-1, left), (1, right))]
    apex = np.linalg.solve(normals, [left.offset, right.offset])
    outline, body = _rim(echoes) - apex[:, None], np.argwhere(echoes).T - apex[:, None]
    slope = body[1] / np.maximum(body[0], 1e-6)
    body = body[:, (slope > -np.tan(left.slant)) & (slope < np.tan(right.slant))]
    if not body.size:
        raise InputError("no imaged region was found: its edges enclose no echoes")

    if aspect is None or not ASPECTS[0] <= aspect <= ASPECTS[-1]:
        radii = [np.hypot(p[0], ASPECTS[:, None] * p[1]) for p in (outline, body[:, :: SPARSE**2])]
        arcs = _best_limits(*radii)[0] + _best_limits(*(-r for r in radii))[0]
        clear = arcs.max() > max(1.4 * arcs[len(arcs) // 2], 0.35 * np.ptp(body[1]))
        aspect = float(ASPECTS[arcs.argmax()]) if clear else 1.0
    near, far = np.quantile(np.hypot(body[0], aspect * body[1]), [0.001, 0.998])
    first, last = (np.degrees(np.arctan(aspect * np.tan(e.slant))) for e in (left, right))
    return Sector(apex[1], apex[0], near, far, -first, last, aspect)


def find_overlays(frames: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Text and marks drawn over `region`: thin, bright, and still while the echoes change."""
    low, high = frames.min(0), frames.max(0)
    stroke = 2 * (max(low.shape) // 256) + 5
    changing = high - low > 12
    # In a still, only brightness and sharpness are left to go by, so they must be extreme.
    brightness, drop = (0, 70) if changing[region].mean() > 0.1 else (170, 110)
    # The image's own edge is sharp and still too, but is no stroke.
    marks = ndimage.minimum_filter(region, stroke + 2) & ~changing & (low > brightness)
    marks &= ndimage.white_tophat(low, stroke) > 80
    # A still, bright echo fades out over several pixels; a drawn stroke ends at once.
    marks &= low - ndimage.minimum_filter(low, 3) > drop
    # Wide enough to merge the letters, so that the hole cannot be read either.
    return ndimage.maximum_filter(marks, 2 * stroke - 1) & region
