"""Evidence of motion: how well each fired line matches the last frame, at small shifts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.kalman import selection
from sonoloop.networks.unet import zeroed

SIDEWAYS, DEEPEST = (-3, -1, 0, 1, 3), 3  # shifts, in lines and in depth samples
SHIFTS = len(SIDEWAYS) * (2 * DEEPEST + 1)
INNER = 32


class Matching(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(2 * SHIFTS, 2 * INNER, (3, 1), padding=(1, 0))
        self.second = zeroed(nn.Conv2d(INNER, features, 1))

    def forward(self, last: Tensor, lines: Tensor, columns: Tensor, pool: Tensor) -> Tensor:
        """Features (batch, feature, cell, k) along each line. `pool` is (cell, depth)."""
        batch, depth, width = last.shape
        beside = (lines[:, None] + lines.new_tensor(SIDEWAYS)[:, None]).clamp(0, width - 1)
        near = last @ selection(beside.flatten(1), width).transpose(1, 2)
        near = F.pad(near[:, None], (0, 0, DEEPEST, DEEPEST), "replicate")[:, 0]
        shifted = torch.cat([near[:, i : i + depth] for i in range(2 * DEEPEST + 1)], -1)
        miss = shifted - columns.repeat(1, 1, SHIFTS)
        bias, power = (
            (pool @ x).view(batch, -1, SHIFTS, lines.shape[1]) for x in (miss, miss * miss)
        )
        cost = (power + 1e-4).log()
        evidence = torch.cat([cost - cost.mean(2, keepdim=True), 8 * bias], 2).transpose(1, 2)
        return self.second(F.glu(self.first(evidence), 1))
