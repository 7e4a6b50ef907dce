"""Lifelike samples of the neural filter's belief, in one network pass.

The network turns noise into a deviation from the mean, in units of the belief's standard
deviation. It learns by a proper scoring rule, which only the true distribution minimises, so it
needs neither a teacher nor a chain of steps.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.networks.export import EntryPoint
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

GRAINS = ((0.1, 0.1), (0.5, 1.0), (0.8, 2.0), (1.6, 3.5))  # blur of each noise, (depth, line)
SWAY = (5.0, 6.0)  # the blur of the two noises that move borders, down and across
# How much of each grain, and of each sway, training starts from; the first entry is a free term.
FIRST_GAINS = (0.0, 0.1, 0.4, 0.6, 0.5, 0.3, 0.3)
FLAT = 0.01  # a slope of the mean, a pixel, below which there is no border to move


def _blur(size: int, sigmas: Sequence[float], device: torch.device) -> Tensor:
    """Matrices (sigma, size, size) that smooth white noise and keep its variance 1."""
    place = torch.arange(size, device=device)
    apart = torch.stack([(place[:, None] - place) / sigma for sigma in sigmas])
    weight = torch.exp(-0.5 * apart.clamp(-6, 6) ** 2)
    return weight / weight.square().sum(2, keepdim=True).sqrt()


def border_normal(mean: Tensor) -> Tensor:
    """(batch, 2, depth, line): the unit vector across a border, down and right; 0 where flat."""
    edged = F.pad(mean[:, None], (1, 1, 1, 1), "replicate")
    down, across = edged[:, :, 2:] - edged[:, :, :-2], edged[..., 2:] - edged[..., :-2]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]  # Sobel's weights
    slope = torch.cat([down, across[:, :, :-2] + 2 * across[:, :, 1:-1] + across[:, :, 2:]], 1) / 8
    return slope / (slope.square().sum(1, keepdim=True) + FLAT**2).sqrt()


class SamplerNetwork(Stored):
    kind = "sampler"
    first_gains: Tensor

    def __init__(self, widths: Sequence[int] = (40, 56)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(len(FIRST_GAINS) + 1, len(FIRST_GAINS), 4, widths)
        gains = torch.tensor(FIRST_GAINS)[:, None, None]
        self.register_buffer("first_gains", gains, persistent=False)

    def forward(self, mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
        """Frames like `mean` (batch, depth, line), from white `noise` (batch, 4, depth, line)."""
        down, across = (
            _blur(size, [blur[axis] for blur in (*GRAINS, SWAY, SWAY)], mean.device)
            for axis, size in enumerate(mean.shape[1:])
        )
        # The two finest grains hold next to nothing at the sways' scale, so their noise is reused.
        noise = down @ torch.cat([noise, noise[:, :2]], 1) @ across.transpose(1, 2)
        # An unsure border is smooth but misplaced. Adding grains alone would make it ragged.
        terms = torch.cat([noise[:, :-2], noise[:, -2:] * border_normal(mean)], 1)
        known = torch.stack([mean.sqrt() * 4 - 1.5, std.sqrt() * 10 - 1.5], 1)
        gains = self.body(torch.cat([known, 0.5 * terms], 1)) + self.first_gains
        return (mean + std * (gains[:, 0] + (gains[:, 1:] * terms).sum(1))).clamp(0, 1)

    def entry_points(self) -> dict[str, EntryPoint]:
        def draw(mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
            return self(mean.expand_as(noise[:, 0]), std.expand_as(noise[:, 0]), noise)

        inputs = {
            name: (torch.rand(1, 21, 30), (None, "depth", "width")) for name in ("mean", "std")
        }
        noise = torch.rand(2, len(GRAINS), 21, 30), ("n", None, "depth", "width")
        return {"forward": EntryPoint(draw, {**inputs, "noise": noise}, ["frames"])}
