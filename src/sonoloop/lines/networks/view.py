"""The network that tells an apical four-chamber view from everything else.

It is given measured lines alone, and never a model's reconstruction: a model that was trained on
hearts could draw one where there is none.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.segmenter import standardised
from sonoloop.networks.weights import Stored

VIEWS = APICAL, MIRRORED, OTHER = 0, 1, 2  # the order of the network's outputs
SIDE = 56  # depth samples and lines at which it works
GROUPS = 8  # of channels that are normalised together


def fill_gaps(images: Tensor, measured: Tensor) -> Tensor:
    """Fills each line of `images` (batch, depth, line) from the nearest `measured` (batch, line).

    This is Shepard's inverse-distance weighting. A measured line keeps its values.
    """
    line = torch.arange(images.shape[2], device=images.device)
    weights = measured[..., None] * ((line[:, None] - line).abs() + 0.01) ** -3
    return images @ (weights / weights.sum(1, keepdim=True).clamp(min=1e-30))


def _layer(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(GROUPS, outputs), nn.ReLU())


class ViewNetwork(Stored):
    """A small convolutional classifier. Each of `widths` is a level at half the resolution."""

    kind = "view"

    def __init__(self, widths: Sequence[int] = (24, 48, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        layers = [_layer(3, widths[0], 2)]
        for finer, coarser in pairwise(widths):
            layers += [_layer(finer, coarser, 2), _layer(coarser, coarser, 1)]
        self.body = nn.Sequential(*layers)
        cells = -(-SIDE // 2 ** len(widths))
        self.head = nn.Linear(widths[-1] * cells**2, len(VIEWS))

    def forward(self, images: Tensor, measured: Tensor) -> Tensor:
        """Logits (batch, view), from the `measured` lines (batch, line) of `images`.

        `images` is (batch, depth, line) in [0, 1], of any size.
        """
        images, measured = images.to(self.device), measured.to(self.device)
        image = standardised(F.adaptive_avg_pool2d(fill_gaps(images, measured)[:, None], SIDE))
        coverage = F.adaptive_avg_pool1d(measured[:, None].float(), SIDE)[:, :, None]
        depth = torch.linspace(-1, 1, SIDE, device=self.device)[:, None]
        channels = torch.cat([image, coverage.expand_as(image), depth.expand_as(image)], 1)
        return self.head(F.dropout(self.body(channels).flatten(1), 0.2, self.training))
