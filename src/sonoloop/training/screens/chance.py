"""Random tensors for a batch of pictures, drawn on the batch's device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.regions.sizes import VIEW_SIDE

SIDE = VIEW_SIDE  # of every generated picture


@dataclass(frozen=True)
class Chance:
    """Draws one value for each of `count` pictures, shaped (count, 1, 1, 1)."""

    count: int
    device: torch.device

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.empty(self.count, 1, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp_()

    def happens(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def sometimes(self, probability: float, low: float, high: float) -> Tensor:
        """Uniform with this probability, and otherwise zero."""
        return self.uniform(low, high) * self.happens(probability)

    def index(self, size: int) -> Tensor:
        return torch.randint(size, (self.count,), device=self.device)

    def field(self, rows: int, columns: int, size: int = SIDE, channels: int = 1) -> Tensor:
        """Smooth noise of about unit deviation, with `rows` by `columns` independent values."""
        knots = torch.randn(self.count, channels, rows + 1, columns + 1, device=self.device)
        return F.interpolate(knots, (size, size), mode="bicubic", align_corners=True)

    def axes(self, size: int = SIDE) -> tuple[Tensor, Tensor]:
        """Positions from 0 to 1, down the rows and along the columns."""
        steps = torch.linspace(0, 1, size, device=self.device)
        return steps.view(1, 1, -1, 1), steps.view(1, 1, 1, -1)


def sample(pictures: Tensor, down: Tensor, across: Tensor, padding: str = "reflection") -> Tensor:
    """Reads (batch, channel, row, column) at positions from 0 to 1, each (batch, 1, ...)."""
    grid = torch.stack(torch.broadcast_tensors(across, down), -1)[:, 0]
    return F.grid_sample(pictures, 2 * grid - 1, padding_mode=padding, align_corners=True)


def blurred(pictures: Tensor) -> Tensor:
    """The mean of each pixel's 3 by 3 neighbourhood."""
    return F.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
