"""Evidence of motion: how well each fired line matches the last frame, at small shifts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.kalman import selection
from sonoloop.networks.unet import gated

SIDEWAYS, DEEPEST = (-3, -1, 0, 1, 3), 3  # shifts, in lines and in depth samples
SHIFTS = len(SIDEWAYS) * (2 * DEEPEST + 1)
MATCHES = 32  # features


class Matching(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(2 * (SHIFTS + 1), 2 * MATCHES, (1, 3), padding=(0, 1))

    def forward(self, last: Tensor, lines: Tensor, columns: Tensor, pool: Tensor) -> Tensor:
        """Features (batch, MATCHES, k, cell) along each line. `pool` is (depth, cell)."""
        batch, depth, width = last.shape
        beside = (lines[:, None] + lines.new_tensor(SIDEWAYS)[:, None]).clamp(0, width - 1)
        near = selection(beside.flatten(1), width) @ last.transpose(1, 2)
        near = F.pad(
            near.view(batch, len(SIDEWAYS), -1, depth), (DEEPEST, DEEPEST, 0, 0), "replicate"
        )
        fired = columns.transpose(1, 2)[:, None]
        miss = torch.cat([near[..., i : i + depth] for i in range(2 * DEEPEST + 1)], 1) - fired
        cost = ((miss * miss) @ pool + 1e-4).log()
        usual = cost.mean(1, keepdim=True)
        evidence = cost - usual, miss @ pool * 8, usual / 3 + 2, fired @ pool * 4
        return gated(self.first, torch.cat(evidence, 1))
