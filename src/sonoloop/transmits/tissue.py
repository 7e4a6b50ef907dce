"""Scatterers whose strength is a cine loop's brightness, and which move as the loop does."""

import numpy as np
from scipy import ndimage

from sonoloop.acoustics.simulation import complex_noise

BLUR, WINDOW = 1.5, 5.0  # pixels of a 112-pixel side: before the gradient, and of one motion
STILLNESS = 2e-5  # the squared gradient below which no motion can be read


def motion(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(down or across, row, line): how many pixels the picture moved, by Lucas and Kanade."""
    size = np.array(before.shape) / 112
    pair = ndimage.gaussian_filter(np.stack([before, after]), (0, *BLUR * size))
    down, across = np.gradient(pair.mean(0))
    change = pair[0] - pair[1]
    products = np.stack(
        [down * down, down * across, across * across, down * change, across * change]
    )
    dd, da, aa, dc, ac = ndimage.gaussian_filter(products, (0, *WINDOW * size), truncate=2.5)
    dd, aa = dd + STILLNESS / size[0] ** 2, aa + STILLNESS / size[1] ** 2
    return np.stack([aa * dc - da * ac, dd * ac - da * dc]) / (dd * aa - da * da)


def moved(
    speckle: np.ndarray, shift: np.ndarray, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """White complex `speckle`, carried by `shift` (2, ...) cells and partly renewed.

    Scatterers jump by whole cells, since interpolating would smooth them. The rounding is drawn
    anew each frame, so that on average they keep pace.
    """
    origin = np.indices(speckle.shape, np.float32) - shift + rng.random((2, 1, 1), np.float32)
    rows, columns = np.floor(origin).astype(int)
    carried = speckle[rows % speckle.shape[0], columns % speckle.shape[1]]
    return correlation * carried + (1 - correlation**2) ** 0.5 * complex_noise(speckle.shape, rng)
