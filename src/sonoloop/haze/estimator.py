"""Estimates the haze in a B-mode frame.

Haze is the smooth floor under the picture. A morphological opening measures that floor, and
leaves out whatever is small or thin, such as a leaflet or a thrombus. A network then says where
the floor is haze over blood, and where it is tissue, under which haze hardly shows in a
logarithmic display. The network can only scale the floor, so it cannot erase a structure.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

SIDE = 128  # the imaged region is resized to this square
STRUCTURE = 11  # pixels of that square: anything narrower is not part of the floor


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of the last two axes."""

    def matrix(size: int) -> Tensor:
        place = torch.arange(size, device=images.device)
        return (-0.5 * ((place[:, None] - place) / sigma).clamp(-6, 6) ** 2).softmax(1)

    return matrix(images.shape[-2]) @ images @ matrix(images.shape[-1]).T


def _dilate(images: Tensor) -> Tensor:
    for _ in range(2):
        images = F.max_pool1d(images.contiguous(), STRUCTURE, 1, STRUCTURE // 2).mT
    return images


def floor(images: Tensor) -> Tensor:
    """Of `images` (batch, SIDE, SIDE)."""
    return blur(_dilate(-_dilate(-blur(images, 1.0))), 1.0)


class HazeEstimator(Stored):
    kind = "haze"

    def __init__(self, widths: Sequence[int] = (24, 40, 56, 72)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(3, 1, 4, widths)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The floor, and the log-odds that it is haze, each (batch, SIDE, SIDE)."""
        level = floor(images)
        seen = torch.stack([4 * images - 1, 4 * level.sqrt() - 1.5, 8 * (images - level)], 1)
        return level, blur(self.body(seen)[:, 0], 1.0)
