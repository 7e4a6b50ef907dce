"""Training a diffusion prior on any kind of patch."""

import torch
from torch import Tensor

from sonoloop.inference.diffusion import score_matching_loss
from sonoloop.networks.denoiser import DenoiserNet

LOG_NOISE = -0.5, 1.4  # mean and deviation of log(sigma / the data's spread)


def prior_loss(network: DenoiserNet, clean: Tensor) -> Tensor:
    """Score matching on patches (batch, channel, row, column)."""
    # One noise level from each quantile steadies the gradient of a small batch.
    quantiles = (torch.randperm(len(clean)) + torch.rand(len(clean))) / len(clean)
    normal = torch.special.ndtri(quantiles.clamp(0.002, 0.998))
    sigma = network.spread * torch.exp(LOG_NOISE[0] + LOG_NOISE[1] * normal)
    clean = clean.to(network.device)
    return score_matching_loss(network, clean, sigma.to(clean), network.spread)


def steady(network: DenoiserNet, clean: Tensor) -> dict[str, float]:
    """The loss under the same noise every time, for validation."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return {"loss": prior_loss(network, clean).item()}
