"""Random changes to a batch of images, drawn from PyTorch's generator."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

Device = torch.device | str | None  # None is PyTorch's default


def uniform(count: int, low: float, high: float, device: Device = None) -> Tensor:
    """One number for each image, (count, 1, 1)."""
    return torch.empty(count, 1, 1, device=device).uniform_(low, high)


def sometimes(count: int, chance: float, device: Device = None) -> Tensor:
    """For each image, (count, 1, 1), True with this `chance`."""
    return uniform(count, 0, 1, device) < chance


def smooth_field(count: int, cells: int, shape: Sequence[int], device: Device = None) -> Tensor:
    """(count, *shape), through `cells` by `cells` standard normal values."""
    eye = torch.eye(cells, device=device)[None, None]
    down, across = (F.interpolate(eye, (cells, n), mode="bicubic")[0, 0] for n in shape)
    return down.T @ torch.randn(count, cells, cells, device=device) @ across


def warp(
    batch: Tensor, affine: list[list[float]], elastic: float, mode: str = "bilinear"
) -> Tensor:
    """Moves each of `batch` (n, channel, row, column), whose sides run from -1 to 1.

    `affine` (2, 3) holds the deviations of the map's entries, columns first; `elastic` is the
    deviation of a smooth displacement.
    """
    n, _, *shape = batch.shape
    matrix = torch.eye(2, 3) + torch.randn(n, 2, 3) * torch.tensor(affine)
    matrix = matrix.to(batch.device, non_blocking=True)
    grid = F.affine_grid(matrix, list(batch.shape), align_corners=False)
    field = smooth_field(2 * n, 4, shape, batch.device)
    grid += elastic * field.view(n, 2, *shape).permute(0, 2, 3, 1)
    return F.grid_sample(batch, grid, mode, align_corners=False)
