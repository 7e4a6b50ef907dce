"""The left ventricle in an apical view: its outline, its area, and each beat's area change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

SIDE = 112
USUAL_SECTOR = Sector(0, 0, 0.05, 1, -40, 40)
SMALLEST_BEAT = 0.1  # change of area, over the largest area


def _blurred(images: Tensor) -> Tensor:
    return F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)


class Segmenter(Stored):
    kind = "ventricle"

    def __init__(self, widths: Sequence[int] = (24, 40, 56, 72)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(2, 1, 4, widths)

    def forward(self, images: Tensor) -> Tensor:
        """The log-odds of the ventricle, for `images` (batch, depth, line) of any size."""
        x = F.interpolate(
            images[:, None].to(self.device), (SIDE, SIDE), mode="bilinear", antialias=True
        )
        # Unblurred, the result would depend on where speckle falls within the network's patches.
        x = (_blurred(x) + 0.03).sqrt()
        x = (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 0.02)
        depth = torch.linspace(-1, 1, SIDE, device=self.device)[:, None].expand_as(x)
        odds = _blurred(self.body(torch.cat([x, depth], 1)))
        return F.interpolate(odds, images.shape[1:], mode="bilinear")[:, 0]


class VentricleArea:
    """A `Task`: the ventricle's area, as a share of the imaged region."""

    def __init__(self, segmenter: Segmenter, geometry: Geometry = USUAL_SECTOR) -> None:
        self.segmenter = segmenter
        self.radii = (geometry.near, geometry.far) if isinstance(geometry, Sector) else (1.0, 1.0)

    def __call__(self, image: Tensor) -> Tensor:
        width = torch.linspace(*self.radii, len(image))  # a sector's samples widen with depth
        return self.segmenter(image[None])[0].sigmoid().mean(1).cpu() @ width / width.sum()

    @torch.inference_mode()
    def mask(self, image: np.ndarray) -> np.ndarray:
        return self.segmenter(torch.tensor(image)[None])[0].numpy(force=True) > 0


class Beat(NamedTuple):
    diastole: int  # frames
    systole: int
    fractional_area_change: float


def beats(area: np.ndarray) -> list[Beat]:
    """Each fall of the area curve from a peak to the next trough, both inside the recording."""
    from scipy.signal import find_peaks  # slow to import, and seldom needed

    smooth = gaussian_filter1d(np.asarray(area, float), 1, mode="nearest")
    least = max(SMALLEST_BEAT * smooth.max(), 0.4 * np.ptp(smooth))
    # The padding lets a turn near either end stand out; a turn on the end itself is not one.
    peaks, troughs = (
        find_peaks(np.pad(x, 1, constant_values=x.min()), prominence=least)[0] - 1
        for x in (smooth, -smooth)
    )
    found = []
    for peak in peaks[peaks > 0]:
        if len(later := troughs[(troughs > peak) & (troughs < len(smooth) - 1)]):
            found.append(Beat(int(peak), int(later[0]), float(1 - smooth[later[0]] / smooth[peak])))
    return found
