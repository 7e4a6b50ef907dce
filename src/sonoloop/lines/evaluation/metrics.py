"""How close a belief is to the truth. Images are in [0, 1], and may be frames or volumes."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.special import erf

from sonoloop.lines.belief import LineBelief

Metric = Callable[[LineBelief, np.ndarray], float]
"""A user's own figure for one frame, from the belief and the true frame."""

Z90 = 1.645  # a Gaussian's central 90% lies within this many deviations
BLACK = 0.05  # a mean below this is clipped too often for its interval to be tested
SSIM_WINDOW, SSIM_C1, SSIM_C2 = 7, 0.01**2, 0.03**2  # Wang et al. 2004, with a uniform window


def errors(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in dB, at most 100, and mean absolute error."""
    error = image - truth
    psnr = -10 * np.log10(np.mean(error**2) + 1e-10)
    return {"psnr": float(psnr), "mae": float(abs(error).mean())}


def similarity(image: np.ndarray, truth: np.ndarray, valid: np.ndarray | None = None) -> float:
    """The structural similarity (SSIM), averaged over the `valid` samples. 1 is identical."""
    x, y, squares, product = map(_local_mean, (image, truth, image**2 + truth**2, image * truth))
    unbiased = 1 / (1 - SSIM_WINDOW**-image.ndim)
    brightness = (2 * x * y + SSIM_C1) / (x**2 + y**2 + SSIM_C1)
    structure = 2 * unbiased * (product - x * y) + SSIM_C2
    local = brightness * structure / (unbiased * (squares - x**2 - y**2) + SSIM_C2)
    return float(local.mean() if valid is None else local[valid].mean())


def _local_mean(image: np.ndarray) -> np.ndarray:
    """Over 7 samples along each axis. On large images, SciPy takes twice as long or more."""
    total = np.pad(image, SSIM_WINDOW // 2, "symmetric")
    steps, total = np.cumprod([1, *total.shape[:0:-1]]), total.ravel()
    # Along a flat array every sum is one contiguous pass. What wraps round is cropped at the end.
    for step in steps:
        pairs = total[:-step] + total[step:]
        total = pairs[: -5 * step] + total[6 * step :]
        total += pairs[2 * step : -3 * step]
        total += pairs[4 * step : -step]
    return as_strided(total, image.shape, total.itemsize * steps[::-1]) * SSIM_WINDOW**-image.ndim


def gaussian_crps(error: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score of N(mean, std), where error = mean - truth."""
    std = np.maximum(std, 1e-6)
    z = error / std
    density = np.exp(-0.5 * z**2) * (2 * np.pi) ** -0.5
    return error * erf(z * 0.5**0.5) + std * (2 * density - np.pi**-0.5)


def calibration(mean: np.ndarray, std: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """CRPS, and the share of pixels within their 90% interval, of the pixels that are not exact."""
    inferred = std > 0
    error, std, lit = (mean - truth)[inferred], std[inferred], mean[inferred] > BLACK
    return {
        "crps": float(gaussian_crps(error, std).mean()) if error.size else 0.0,
        "coverage90": float((abs(error) <= Z90 * std)[lit].mean()) if lit.any() else np.nan,
    }
