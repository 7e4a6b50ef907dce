"""Tells the shape of a picture's pixels from the grain of its speckle.

Speckle is drawn out across the scan line. In a fan that was squeezed or stretched, it no longer
stands at right angles to the line, and it leans opposite ways on the fan's two sides.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from sonoloop.acoustics.geometry import Sector, inside, scaled

CANDIDATES = np.geomspace(0.5, 2, 71)
LONGEST_SIDE = 400  # pixels; a larger picture is shrunk, since its speckle is large too
BAND = 0.7, 2.0  # pixels: the deviations of the two blurs whose difference is the speckle
NEIGHBOURHOOD = 13  # pixels a side over which contrast is evened out, so that no wall dominates
FLAT = 0.3  # a squared slope, in grey levels, below which there is no speckle
RIM = 4  # pixels at the fan's edge that are left out
EVERY = 5  # one in so many of the other pixels is used
# In logarithms of the aspect, from 500 fans of many scanners, some of them stretched by a third.
CLEAR = 0.17  # square pixels read up to 0.14
AGREEING = 0.05  # within which a fan's outline, which is more exact where it shows, is believed


def better_aspect(frames: Sequence[np.ndarray], fan: Sector) -> float | None:
    """The aspect that the speckle shows, if it is clearly further from square than `fan`'s own.

    Where a fan's far arc is dark, its outline says little, and the fit leans to square pixels.
    """
    if (seen := speckle_aspect(frames, fan)) is None:
        return None
    stretch = np.log(seen)
    short = (stretch - np.log(fan.aspect)) * np.sign(stretch)
    return seen if abs(stretch) > CLEAR and short > AGREEING else None


def speckle_aspect(frames: Sequence[np.ndarray], fan: Sector) -> float | None:
    """A pixel's width over its height in uint8 `frames`, or None if their speckle does not tell."""
    shrink = -(-max(frames[0].shape) // LONGEST_SIDE)
    small = np.array([np.asarray(Image.fromarray(f).reduce(shrink)) for f in frames], np.float32)
    region = inside(scaled(fan, 1 / shrink, 1 / shrink), small.shape[1:])
    within = ndimage.minimum_filter(region, 2 * RIM + 1, mode="constant")
    fine, coarse = (ndimage.gaussian_filter(small, blur, truncate=3, axes=(1, 2)) for blur in BAND)
    down, across = np.gradient(fine - coarse, axis=(1, 2))
    weight = 1 / (ndimage.uniform_filter(down**2 + across**2, NEIGHBOURHOOD, axes=(1, 2)) + FLAT)
    rows, columns = (axis[::EVERY] for axis in np.nonzero(within))
    # The structure tensor of each pixel, and the way from the apex to it.
    yy, xy, xx = ((x * weight).sum(0)[rows, columns] for x in (down**2, down * across, across**2))
    y, x = np.array([rows - fan.y / shrink, columns - fan.x / shrink], np.float32)

    def lean(aspect: float) -> float:
        """How the slopes along and across the lines go together, with the sign of the side."""
        squared = (aspect * x) ** 2 + y**2 + 1
        sine, cosine = 2 * aspect * x * y / squared, (y**2 - (aspect * x) ** 2) / squared
        return float(((xx / aspect**2 - yy) * sine / 2 + xy / aspect * cosine) @ sine)

    leans = np.array([lean(float(aspect)) for aspect in CANDIDATES])
    upright = np.flatnonzero((leans[:-1] > 0) & (leans[1:] <= 0))
    return float(CANDIDATES[upright[0]]) if len(upright) == 1 else None
