"""Lifelike samples of the neural filter's belief. `lines.networks.sampler` defines the network."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonoloop.lines.models.recurrent import open_network
from sonoloop.networks.storage import ModelFile

if TYPE_CHECKING:
    from sonoloop.networks.weights import Stored

NOISES = 4  # images of white noise that one sample is made from
AT_ONCE = 16  # samples, which bounds memory


def _definition() -> "type[Stored]":
    from sonoloop.lines.networks.sampler import SamplerNetwork

    return SamplerNetwork


class Sampler:
    """The shipped sampler, or the one in the file `weights`."""

    def __init__(self, weights: str | Path | ModelFile | None = None, device: str = "cpu") -> None:
        self.network = open_network("sampler", weights, _definition, device)

    def draw(
        self,
        mean: np.ndarray,
        std: np.ndarray,
        n: int,
        rng: np.random.Generator,
        phase: np.ndarray | None = None,
    ) -> np.ndarray:
        """`n` frames (n, depth, line) from the belief with this `mean` and `std` (depth, line).

        `phase` (line,) turns each line's noise towards a second draw, and a quarter turn replaces
        it. The noise stays white, so this changes only how successive frames go together.
        """
        function = self.network.function(depth=len(mean), width=mean.shape[1])
        frames = []
        for done in range(0, n, AT_ONCE):
            shape = min(AT_ONCE, n - done), NOISES, *mean.shape
            noise = rng.standard_normal(shape, "f")
            if phase is not None:
                other = rng.standard_normal(shape, "f")
                other *= np.sin(phase)
                noise *= np.cos(phase)
                noise += other
            frames.append(function(mean=mean[None], std=std[None], noise=noise)["frames"])
        return np.concatenate(frames)
