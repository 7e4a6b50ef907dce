"""Training a diffusion prior on any kind of patch."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from sonoloop.inference.diffusion import score_matching_loss
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.training.fit import Job

LOG_NOISE = -0.3, 1.5  # mean and deviation of log(sigma / the data's spread)


def prior_job(
    network: DenoiserNet, batch: Callable[[np.random.Generator], Tensor], held_out: Tensor
) -> Job[DenoiserNet]:
    """`batch` draws clean patches (batch, channel, row, column); `held_out` are such patches."""

    def loss(network: DenoiserNet, clean: Tensor) -> Tensor:
        # One noise level from each quantile steadies the gradient of a small batch.
        quantiles = (torch.randperm(len(clean)) + torch.rand(len(clean))) / len(clean)
        normal = torch.special.ndtri(quantiles.clamp(0.002, 0.998))
        sigma = network.spread * torch.exp(LOG_NOISE[0] + LOG_NOISE[1] * normal)
        clean = clean.to(network.device)
        return score_matching_loss(network, clean, sigma.to(clean), network.spread)

    def losses(network: DenoiserNet, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            yield loss(network, batch(rng))

    def validate(network: DenoiserNet) -> dict[str, float]:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return {"loss": loss(network, held_out).item()}

    return Job(network, losses, validate, 3e-3)
