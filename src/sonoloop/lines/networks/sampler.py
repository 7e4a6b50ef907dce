"""Lifelike samples of the neural filter's belief, in one network pass.

The network turns noise into a deviation from the mean, in units of the belief's standard
deviation. It learns by a proper scoring rule, which only the true distribution minimises, so it
needs neither a teacher nor a chain of steps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.lines.evaluation.quality import lateral_octaves
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

GRAINS = ((0.1, 0.1), (0.5, 1.0), (0.8, 2.0), (1.6, 3.5))  # blur of each noise, (depth, line)
FIRST_GAINS = (0.1, 0.4, 0.6, 0.5)
COLOUR = 0.03  # the loss for each dB of error in the spectrum
AT_ONCE = 16  # samples, which bounds memory


def _blur(size: int, sigma: float, device: torch.device) -> Tensor:
    """The matrix that smooths white noise and keeps its variance 1."""
    place = torch.arange(size, device=device)
    weight = torch.exp(-0.5 * ((place[:, None] - place) / sigma).clamp(-6, 6) ** 2)
    return F.normalize(weight, dim=1)


class Sampler(Stored):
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
        noise = down @ noise @ across.mT
        known = torch.stack([mean.sqrt() * 4 - 1.5, std.sqrt() * 10 - 1.5], 1)
        out = self.body(torch.cat([known, 0.5 * noise], 1))
        gains = out[:, 1:] + out.new_tensor(FIRST_GAINS)[:, None, None]
        return (mean + std * (out[:, 0] + (gains * noise).sum(1))).clamp(0, 1)

    @torch.inference_mode()
    def draw(
        self, mean: np.ndarray, std: np.ndarray, n: int, rng: np.random.Generator
    ) -> np.ndarray:
        belief = [torch.tensor(x, device=self.device) for x in (mean, std)]
        frames = []
        for done in range(0, n, AT_ONCE):
            size = min(AT_ONCE, n - done)
            noise = torch.from_numpy(rng.standard_normal((size, len(GRAINS), *mean.shape), "f"))
            frames.append(self(*(x.expand(size, -1, -1) for x in belief), noise.to(self.device)))
        return torch.cat(frames).numpy(force=True)


def _views(image: Tensor) -> list[Tensor]:
    """The pixels, and differences and averages that reveal their joint structure."""
    across, down = image.diff(dim=-1), image.diff(dim=-2)
    coarse = F.avg_pool2d(image, (2, 3))
    fine = [across.diff(dim=-1), across.diff(dim=-2), down.diff(dim=-2)]
    return [image, across, down, *fine, coarse.diff(dim=-1), coarse, F.avg_pool2d(coarse, 3)]


def sampler_loss(sampler: Sampler, mean: Tensor, std: Tensor, truth: Tensor) -> Tensor:
    """The unbiased two-sample CRPS of each view, relative to the mean's own error in that view."""
    noise = torch.randn(2 * len(mean), len(GRAINS), *mean.shape[1:], device=mean.device)
    first, second = sampler(mean.repeat(2, 1, 1), std.repeat(2, 1, 1), noise).chunk(2)
    errors = torch.stack([first - truth, second - truth, first - second, mean - truth], 1)
    scores = []
    for view in _views(errors):
        one, other, apart, plain = view.abs().mean((2, 3)).T
        scores.append(((one + other - apart) / (2 * plain.detach() + 1e-4)).mean())
    # The finest octave holds too little power for those scores to notice an excess in it.
    colour = F.smooth_l1_loss(lateral_octaves(first), lateral_octaves(truth))
    return (scores[0] + torch.stack(scores).mean()) / 2 + COLOUR * colour
