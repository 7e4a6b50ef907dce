"""From a scanner's lines to the grey levels that the line agent takes."""

from math import log

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError

KINDS = ("b-mode", "envelope", "rf", "iq")


def envelope(lines: np.ndarray, kind: str) -> np.ndarray:
    if kind not in KINDS or (kind == "iq") != np.iscomplexobj(lines):
        raise InputError(f"lines must be one of {', '.join(KINDS)}, and complex only if iq")
    if lines.ndim != 2 or not len(lines) or not np.isfinite(lines).all():
        raise InputError("lines must be finite, of shape (sample, line)")
    if kind == "rf" and lines.size:
        from scipy.signal import hilbert  # here, since importing it takes half a second

        return abs(hilbert(lines - lines.mean(0), axis=0))
    if kind == "envelope" and (lines < 0).any():
        raise InputError("an envelope cannot be negative: is it rf?")
    return abs(lines) if kind == "iq" else lines.astype(float)


def _resize(values: np.ndarray, depth: int) -> np.ndarray:
    """Averages the samples in each of `depth` equal cells."""
    if len(values) == depth:
        return values
    sums = np.concatenate([values[:1] * 0, values.cumsum(0), values.sum(0, keepdims=True)])
    whole, part = np.divmod(np.linspace(0, len(values), depth + 1)[:, None], 1)
    index = whole[:, 0].astype(int)
    return np.diff(sums[index] * (1 - part) + sums[index + 1] * part, axis=0) * depth / len(values)


def decibels(power: ArrayLike) -> np.ndarray:
    """10 log10 of `power`. No power at all is -300 dB."""
    return 10 * np.log10(np.maximum(power, 1e-30))


def log_compress(power: ArrayLike, dynamic_range: float = 60.0) -> np.ndarray:
    """Grey levels in [0, 1], float32. A `power` of 1 is white; `dynamic_range` dB less black."""
    return np.clip(1 + decibels(power) / dynamic_range, 0, 1).astype(np.float32, copy=False)


def log_expand(grey: np.ndarray, dynamic_range: float = 60.0) -> np.ndarray:
    """The power that `log_compress` shows as `grey`."""
    return np.exp((grey - 1) * (dynamic_range * 0.1 * log(10)))


def compress(
    lines: ArrayLike,
    kind: str = "b-mode",
    *,
    dynamic_range: float = 60.0,
    full_scale: float = 1.0,
    depth: int | None = None,
) -> np.ndarray:
    """`lines` (sample, line) as float32 in [0, 1], averaged down to `depth` samples.

    `kind` is b-mode, envelope, rf or iq. The amplitude `full_scale` is white, and `dynamic_range`
    dB below it is black. B-mode is compressed already: unsigned integers are only scaled.
    """
    values = np.asarray(lines)
    amplitude = envelope(values, kind)
    if not (0 < dynamic_range < np.inf and 0 < full_scale < np.inf):
        raise InputError("the dynamic range and the full scale must be positive")
    if kind == "b-mode":
        white = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
        return _resize(amplitude / white, depth or len(values)).astype(np.float32)
    power = _resize((amplitude / full_scale).clip(0, 100) ** 2, depth or len(values))
    return log_compress(power, dynamic_range)
