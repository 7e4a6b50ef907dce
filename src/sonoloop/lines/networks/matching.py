"""What the fired lines say: where they lie, and how well they match the last frame."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.trunk import CELL

SIDEWAYS = (-3, -1, 0, 1, 3)  # the neighbours, in lines, that a fired line is compared with
SHIFTS = (*product(SIDEWAYS, range(-2, 3)), (0, -4), (0, -3), (0, 3), (0, 4))  # (line, depth)
REACH = max(down for _, down in SHIFTS)
FAR = 1e4  # lines: where the neighbour of an outermost line is taken to be
QUIETEST = 1e-5  # a squared difference that counts as none: about one grey level of 256


class Placement(NamedTuple):
    """Where k lines lie. Each matrix is (batch, k, line)."""

    offset: Tensor  # from each fired line to every line
    pick: Tensor  # 1 at the fired line: the subsampling matrix of eq. 31
    between: Tensor  # the weights of linear interpolation
    fired: Tensor  # (batch, 1, line): 1 on the fired lines

    def read(self, image: Tensor) -> Tensor:
        """The fired lines (batch, depth, k) of an image (batch, depth, line)."""
        return image @ self.pick.transpose(1, 2)


def place(lines: Tensor, position: Tensor) -> Placement:
    """The placement of ascending `lines` (batch, k) among all the lines' `position`s.

    A single line at -1 stands for none.
    """
    at = lines[..., None].to(position.dtype)
    gaps = (
        torch.cat([at[:, 1:], at[:, :1] + FAR], 1) - at,
        at - torch.cat([at[:, :1] - FAR, at[:, :-1]], 1),
    )
    offset = position - at
    between = (1 - torch.maximum(offset / gaps[0], -offset / gaps[1])).relu() * (at >= 0)
    pick = (1 - offset.abs()).relu()
    return Placement(offset, pick, between, pick.sum(1, keepdim=True))


class Evidence(NamedTuple):
    """Values on the fired lines, each (batch, depth, k)."""

    measured: Tensor
    innovation: Tensor  # the measurement less the last frame's mean
    change: Tensor  # the measurement less what the same line showed at its last visit
    noise: Tensor  # the measurement's standard deviation


class Matching(nn.Module):
    """Features along each fired line, from its squared differences at small shifts."""

    differences: Tensor
    sideways: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        fields = Evidence._fields
        inputs, outputs = len(SIDEWAYS) + len(fields), len(SHIFTS) + len(fields) - 1
        kernel = torch.zeros(outputs, inputs, 1, 2 * REACH + 1)
        for row, (right, down) in enumerate(SHIFTS):
            kernel[row, SIDEWAYS.index(right), 0, REACH + down] = -1
            kernel[row, len(SIDEWAYS) + fields.index("measured"), 0, REACH] = 1
        kernel[len(SHIFTS) :, len(SIDEWAYS) + 1 :, 0, REACH] = torch.eye(len(fields) - 1)
        self.register_buffer("differences", kernel, persistent=False)
        self.register_buffer("sideways", torch.tensor(SIDEWAYS).float(), persistent=False)
        self.from_costs = nn.Conv2d(outputs, width, (1, 3), padding=(0, 1))
        self.from_values = nn.Conv2d(inputs, width, (1, 2 * CELL), (1, CELL), (0, CELL // 2))
        self.gate = nn.Conv2d(width, width, 1)
        self.out = nn.Conv2d(width, width, 1)

    def forward(self, last: Tensor, placement: Placement, evidence: Evidence) -> Tensor:
        """Features (batch, width, cell, k), from the `last` mean (batch, depth, line)."""
        batch, depth, width = last.shape
        beside = (placement.offset[:, None] == self.sideways[:, None, None]).to(last.dtype)
        near = beside.reshape(batch, -1, width) @ last.transpose(1, 2)
        near = near.reshape(batch, len(SIDEWAYS), -1, depth)
        values = torch.cat([near, torch.stack(evidence, 1).transpose(2, 3)], 1)
        miss = F.conv2d(values.detach(), self.differences, padding=(0, REACH))
        # The constants bring each input to about unit size.
        costs = (F.avg_pool2d(miss * miss, (1, CELL)) + QUIETEST).log() * 0.5 + 3.5
        seen = self.from_costs(costs) + self.from_values(values * 6)
        return self.out(seen * self.gate(seen).sigmoid()).transpose(2, 3)
