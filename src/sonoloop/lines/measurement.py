"""What a scanner returned in one frame: which lines, their values, and each value's noise."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError

ROUNDING = 1e-5  # by which resampling may carry a value past 0 or 1
NOISE_REACH = 6.0  # deviations by which noise may carry a value past 0 or 1
EXACT_VARIANCE = 1e-12  # stands for 0 where variances are inverted


class Measurement(NamedTuple):
    """Checked, with each line once. In a volume, lines are numbered row by row."""

    lines: np.ndarray  # (k,) int64
    columns: np.ndarray  # (depth, k) float32 in [0, 1]
    variance: np.ndarray | None = None  # (depth, k) float32, of the noise; None if all are exact


def measurement_of(
    shape: tuple[int, ...], lines: ArrayLike, columns: ArrayLike, noise: ArrayLike = 0.0
) -> Measurement:
    """Checks what arrived for a frame of `shape`, and merges the lines that arrived twice.

    `noise` is a standard deviation: one number, one for each line (k,), or (depth, k).
    """
    index = check_lines(lines, prod(shape[1:]), "lines")
    values = _real_numbers(columns, "columns")
    if values.shape != (expected := (shape[0], len(index))):
        raise InputError(f"columns must have shape {expected}, (depth, line), not {values.shape}")
    deviation = _real_numbers(noise, "noise")
    if deviation.shape not in ((), expected[1:], (shape[0], 1), expected) or (deviation < 0).any():
        raise InputError(f"noise must be a deviation from 0, or an array that fits {expected}")
    if values.size and (abs(values - 0.5) > 0.5 + ROUNDING + NOISE_REACH * deviation).any():
        raise InputError(f"columns must lie in [0, 1], not [{values.min()}, {values.max()}]")
    variance = np.full(expected, np.square(deviation), np.float32) if deviation.any() else None
    measurement = Measurement(index, np.ascontiguousarray(values.clip(0, 1)), variance)
    return measurement if len(set(index.tolist())) == len(index) else _merge_repeats(measurement)


def check_lines(lines: ArrayLike, count: int, what: str) -> np.ndarray:
    """`lines` as int64 indices below `count`. `what` names them in an error."""
    index = np.asarray(lines)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
        raise InputError(f"{what} must be a flat list of whole numbers")
    if index.size and not 0 <= index.min() <= index.max() < count:
        raise InputError(f"{what} must be from 0 to {count - 1}")
    return index.astype(np.int64)


def _real_numbers(given: ArrayLike, what: str) -> np.ndarray:
    if hasattr(given, "detach"):  # a PyTorch tensor, which may need a gradient or lie on a GPU
        given = given.detach().cpu()
    values = np.asarray(given)
    if values.dtype.kind not in "fiub":
        raise InputError(f"{what} must hold real numbers, not {values.dtype}")
    if not np.isfinite(values).all():
        raise InputError(f"{what} must hold no NaN or infinite values")
    return values.astype(np.float32, copy=False)


def _merge_repeats(measurement: Measurement) -> Measurement:
    """Averages each line's copies, weighting each sample by the inverse of its variance."""
    lines, copy_of = np.unique(measurement.lines, return_inverse=True)
    columns, variance = measurement.columns, measurement.variance
    weight = np.ones(columns.shape) if variance is None else 1 / (variance + EXACT_VARIANCE)
    precision, total = np.zeros((2, len(columns), len(lines)))
    np.add.at(precision.T, copy_of, weight.T)
    np.add.at(total.T, copy_of, (weight * columns).T)
    merged = None if variance is None else (1 / precision).astype(np.float32)
    return Measurement(lines, (total / precision).astype(np.float32), merged)
