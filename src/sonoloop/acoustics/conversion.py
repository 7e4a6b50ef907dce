"""Scan conversion, both ways, as sparse matrices that are built once for a recording."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sonoloop.acoustics.geometry import Geometry
from sonoloop.errors import InputError

Resample = Callable[[np.ndarray], np.ndarray]
MAX_TAPS = 6  # points a side that one sample averages


def _bilinear(row: np.ndarray, column: np.ndarray, usable: np.ndarray) -> sparse.csr_array:
    """Averages the `usable` pixels around points (output, tap). With none, the output is 0."""
    top, left = np.floor(row).astype(int), np.floor(column).astype(int)
    rows = np.stack([top, top, top + 1, top + 1])
    columns = np.stack([left, left + 1, left, left + 1])
    weight = (1 - abs(rows - row)) * (1 - abs(columns - column))
    within = (rows >= 0) & (rows < usable.shape[0]) & (columns >= 0) & (columns < usable.shape[1])
    index = np.where(within, rows * usable.shape[1] + columns, 0)
    weight *= within & usable.ravel()[index]
    weight /= np.maximum(weight.sum((0, 2), keepdims=True), 1e-12)
    kept = weight > 0
    entries = weight[kept].astype(np.float32), (np.nonzero(kept)[1], index[kept])
    return sparse.csr_array(entries, shape=(len(row), usable.size))


def to_lines(geometry: Geometry, shape: tuple[int, int], usable: np.ndarray) -> Resample:
    """A function from a picture to float32 (depth, line) that reads only `usable` pixels.

    A sample averages the picture along its line, as a receiver's filter would, and never across
    lines, so that a line that was not fired stays unseen.
    """
    ends = np.array(geometry.to_picture(np.array([0.0, 1.0]), np.array([0.5, 0.5])))
    taps = int(np.clip(np.hypot(*np.diff(ends)[:, 0]) / shape[0] / 1.5, 1, MAX_TAPS))
    offsets = (np.arange(taps) - (taps - 1) / 2) / taps / shape[0]
    depth = np.linspace(0, 1, shape[0])[:, None, None] + offsets
    row, column = geometry.to_picture(depth, np.linspace(0, 1, shape[1])[:, None])
    matrix = _bilinear(row.reshape(-1, taps), column.reshape(-1, taps), usable)
    if not matrix.nnz:
        raise InputError("the geometry lies outside the picture")
    read = np.unique(matrix.indices)
    matrix = matrix[:, read]
    return lambda picture: (matrix @ picture.ravel()[read].astype(np.float32)).reshape(shape)


def to_picture(
    geometry: Geometry,
    shape: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    valid: np.ndarray | None = None,
) -> Resample:
    """A function from (depth, line) to the picture at `rows` by `columns`, 0 outside the region.

    `valid` (depth, line) marks the samples that may be shown. A trailing axis, such as colour,
    passes through.
    """
    depth, line = geometry.to_lines(rows[:, None], columns[None])
    outside = np.maximum(abs(depth - 0.5), abs(line - 0.5)) > 0.5 + 1e-6
    row = np.where(outside, -2, depth * (shape[0] - 1)).reshape(-1, 1)
    column = (line * (shape[1] - 1)).reshape(-1, 1)
    matrix = _bilinear(row, column, np.ones(shape, bool) if valid is None else valid)

    def convert(image: np.ndarray) -> np.ndarray:
        flat = matrix @ image.reshape(shape[0] * shape[1], -1)
        return flat.reshape(*outside.shape, *image.shape[2:])

    return convert
