"""Random changes to a batch of images, drawn from PyTorch's generator."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def uniform(count: int, low: float, high: float) -> Tensor:
    """One number for each image, (count, 1, 1)."""
    return torch.empty(count, 1, 1).uniform_(low, high)


def smooth_field(count: int, cells: int, shape: Sequence[int]) -> Tensor:
    """(count, *shape), through `cells` by `cells` standard normal values."""
    eye = torch.eye(cells)[None, None]
    down, across = (F.interpolate(eye, (cells, n), mode="bicubic")[0, 0] for n in shape)
    return down.T @ torch.randn(count, cells, cells) @ across


def warp(
    batch: Tensor, affine: list[list[float]], elastic: float, mode: str = "bilinear"
) -> Tensor:
    """Moves each of `batch` (n, channel, row, column), whose sides run from -1 to 1.

    `affine` (2, 3) holds the deviations of the map's entries, columns first; `elastic` is the
    deviation of a smooth displacement.
    """
    n, _, *shape = batch.shape
    matrix = torch.eye(2, 3) + torch.randn(n, 2, 3) * torch.tensor(affine)
    grid = F.affine_grid(matrix, list(batch.shape), align_corners=False)
    grid += elastic * smooth_field(2 * n, 4, shape).view(n, 2, *shape).permute(0, 2, 3, 1)
    return F.grid_sample(batch, grid, mode, align_corners=False)
