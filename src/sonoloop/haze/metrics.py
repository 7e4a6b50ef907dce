"""Contrast and resolution. A region is any array of pixel values."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, stats

from sonoloop.errors import InputError


def _regions(*regions: ArrayLike) -> list[np.ndarray]:
    values = [np.asarray(region, float).ravel() for region in regions]
    if not all(len(v) and np.isfinite(v).all() for v in values):
        raise InputError("a region is empty, or holds NaN or infinite values")
    return values


def gcnr(a: ArrayLike, b: ArrayLike, bins: int = 256) -> float:
    """Generalised contrast-to-noise ratio: 1 less the overlap of the regions' histograms."""
    regions = _regions(a, b)
    edges = np.histogram_bin_edges(np.concatenate(regions), bins)
    p, q = (np.histogram(values, edges)[0] / len(values) for values in regions)
    return float(1 - np.minimum(p, q).sum())


def cnr(a: ArrayLike, b: ArrayLike) -> float:
    """(mean a - mean b) / sqrt(var a + var b)."""
    p, q = _regions(a, b)
    return float((p.mean() - q.mean()) / np.sqrt(p.var() + q.var()))


def ks(a: ArrayLike, b: ArrayLike) -> float:
    """The Kolmogorov-Smirnov distance: the widest gap between the cumulative histograms."""
    return float(stats.ks_2samp(*_regions(a, b), method="asymp").statistic)


def speckle_width(patch: ArrayLike, axis: int = -1) -> float:
    """Full width at half maximum of the autocorrelation along `axis`, in pixels."""
    values: np.ndarray = np.moveaxis(_regions(patch)[0].reshape(np.shape(patch)), axis, -1)
    size = values.shape[-1]
    power = abs(fft.rfft(values - values.mean(), 2 * size).reshape(-1, size + 1)) ** 2
    correlation = fft.irfft(power.mean(0))[:size] / np.arange(size, 0, -1)
    if not len(below := np.flatnonzero(correlation < correlation[0] / 2)):
        raise InputError("the patch is flat, or narrower than its speckle")
    before, after = correlation[below[0] - 1 : below[0] + 1]
    return float(2 * (below[0] - (correlation[0] / 2 - after) / (before - after)))
