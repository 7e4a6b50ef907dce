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
FIRST_GAINS = (0.1, 0.4, 0.6, 0.5)


def _blur(size: int, sigma: float, device: torch.device) -> Tensor:
    """The matrix that smooths white noise and keeps its variance 1."""
    place = torch.arange(size, device=device)
    weight = torch.exp(-0.5 * ((place[:, None] - place) / sigma).clamp(-6, 6) ** 2)
    return F.normalize(weight, dim=1)


class SamplerNetwork(Stored):
    kind = "sampler"

    def __init__(self, widths: Sequence[int] = (40, 56)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(len(GRAINS) + 2, len(GRAINS) + 1, 4, widths)

    def forward(self, mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
        """Frames like `mean` (batch, depth, line), from white `noise` (batch, 4, depth, line)."""
        down, across = (
            torch.stack([_blur(size, grain[axis], mean.device) for grain in GRAINS])
            for axis, size in enumerate(mean.shape[1:])
        )
        noise = down @ noise @ across.transpose(1, 2)
        known = torch.stack([mean.sqrt() * 4 - 1.5, std.sqrt() * 10 - 1.5], 1)
        out = self.body(torch.cat([known, 0.5 * noise], 1))
        gains = out[:, 1:] + out.new_tensor(FIRST_GAINS)[:, None, None]
        return (mean + std * (out[:, 0] + (gains * noise).sum(1))).clamp(0, 1)

    def entry_points(self) -> dict[str, EntryPoint]:
        def draw(mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
            return self(mean.expand_as(noise[:, 0]), std.expand_as(noise[:, 0]), noise)

        inputs = {
            name: (torch.rand(1, 21, 30), (None, "depth", "width")) for name in ("mean", "std")
        }
        noise = torch.rand(2, len(GRAINS), 21, 30), ("n", None, "depth", "width")
        return {"forward": EntryPoint(draw, {**inputs, "noise": noise}, ["frames"])}
