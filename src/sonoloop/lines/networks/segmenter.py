"""The network that outlines the left ventricle in an apical four-chamber view."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

SIDE = 112  # depth samples and lines at which the network works
PATCH = 4


def _blurred(images: Tensor) -> Tensor:
    """The mean of each 3 by 3 neighbourhood of (batch, channel, depth, line)."""
    return F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)


def standardised(images: Tensor) -> Tensor:
    """Lifts the dark levels of (batch, channel, depth, line), and removes gain and contrast."""
    x = (images + 0.03).sqrt()
    return (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 0.02)


class Segmenter(Stored):
    """A U-Net over scan lines, with one level for each of `widths`."""

    kind = "ventricle"

    def __init__(self, widths: Sequence[int] = (24, 40, 56, 72)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(2, 1, PATCH, widths)

    def forward(self, images: Tensor) -> Tensor:
        """The log-odds of the ventricle, for `images` (batch, depth, line) in [0, 1], any size."""
        x, resized = images[:, None].to(self.device), images.shape[1:] != (SIDE, SIDE)
        if resized:
            x = F.interpolate(x, (SIDE, SIDE), mode="bilinear", antialias=True)
        # Unblurred, the result would depend on where speckle falls within the network's patches.
        x = standardised(_blurred(x))
        depth = torch.linspace(-1, 1, SIDE, device=self.device)[:, None].expand_as(x)
        odds = _blurred(self.body(torch.cat([x, depth], 1)))
        return (F.interpolate(odds, images.shape[1:], mode="bilinear") if resized else odds)[:, 0]
