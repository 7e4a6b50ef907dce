"""The priors of tissue and of haze in RF, and their joint sampler. This needs PyTorch."""

from collections.abc import Sequence
from math import log1p

import numpy as np
import torch
from torch import Tensor

from sonoloop.inference.diffusion import ddim, diffuse, noise_levels
from sonoloop.inference.separation import joint, tiled
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored, own_settings

MU = 255.0  # of the mu-law, as in the paper
# The sampler's settings were chosen on RF simulated from training patients.
HIGHEST, LOWEST = 0.15, 0.015  # noise levels, in companded units
FRESH = 0.65  # share of the noise that is drawn anew at each step
SAMPLES = 3  # that are averaged
HEADROOM = 0.1  # by which a companded part may exceed the whole
TILE, OVERLAP = 384, 32  # samples and lines of a patch, and by how many two patches overlap


def compand(x: Tensor) -> Tensor:
    """The mu-law, which maps [-1, 1] onto itself and enlarges faint values."""
    return torch.log1p(MU * x.abs()) * (x.detach().sign() / log1p(MU))


def expand(x: Tensor) -> Tensor:
    """The inverse of `compand`."""
    return torch.expm1(x.abs() * log1p(MU)) * (x.detach().sign() / MU)


class RFPriors(Stored):
    """Denoisers of companded RF, and a first guess at the split for them to start from.

    Joint sampling hardly changes the amount of haze that it starts with, so the guess sets that.
    `harmless_share` of a frame's power may be removed without further proof that it is haze.
    """

    kind = "haze-rf"

    def __init__(self, widths: Sequence[int] = (32, 48), harmless_share: float = 0.0) -> None:
        super().__init__(widths=list(widths), harmless_share=harmless_share)
        self.tissue, self.haze = (DenoiserNet(1, 4, widths, 0.0, 0.3) for _ in range(2))
        self.first = PatchNet(1, 4, 4, [*widths, widths[-1]])

    @property
    def harmless_share(self) -> float:
        return float(self.settings["harmless_share"])

    def guess(self, y: Tensor) -> Tensor:
        """Tissue and haze, stacked on a new axis 0, of `y` (batch, 1, sample, line)."""
        detail, gain = self.first(3 * y).transpose(0, 1)[:, :, None].chunk(2)
        return (0.5 + gain) * y + detail / 3

    @own_settings()
    def find_haze(
        self, frame: np.ndarray, strength: float, steps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first guess at h in `frame` = x + strength * h, and the mean of its samples.

        All three are (sample, line), at four samples a cycle, and `frame` has a peak of 1.
        """
        y = compand(torch.tensor(frame[None, None], dtype=torch.float32, device=self.device))
        guess = expand(self.guess(y)[1]) / max(strength, 1)  # taking away more would add it again
        sampled = guess
        if steps:
            denoise = joint(
                tiled(self.tissue, TILE, OVERLAP),
                tiled(self.haze, TILE, OVERLAP),
                lambda x, h: compand(expand(x) + strength * expand(h)),
                y,
                max(1.0, float(y.abs().max())) + HEADROOM,
            )
            levels = noise_levels(steps, HIGHEST, LOWEST)
            start = compand(torch.stack([expand(y) - strength * guess, guess]))
            noisy = diffuse(start.expand(-1, SAMPLES, -1, -1, -1), levels[0], rng)
            sampled = expand(ddim(denoise, noisy, levels, rng, FRESH)[1]).mean(0, keepdim=True)
        return guess[0, 0].numpy(force=True), sampled[0, 0].numpy(force=True)
