"""Diffusion priors: training, and samplers that run the noise x = x0 + sigma * eps backwards."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import log, sqrt

import numpy as np
import torch
from torch import Tensor

Denoiser = Callable[[Tensor, float], Tensor]
"""(x, sigma) -> E[x0 | x]. A network, an analytic prior and a guided prior all have this form."""

Solver = Callable[[Denoiser, Tensor, Sequence[float], np.random.Generator], Tensor]
"""(denoiser, x at the first noise level, the falling levels, a generator) -> x at the last."""


def noise_levels(steps: int, highest: float, lowest: float, rho: float = 7.0) -> list[float]:
    """`steps` levels that crowd towards `lowest` (Karras et al. 2022, eq. 5), and then 0."""
    roots = np.linspace(highest ** (1 / rho), lowest ** (1 / rho), steps)
    return [*(roots**rho).tolist(), 0.0]


def noise_like(x: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(x.shape, np.float32)).to(x)


def diffuse(clean: Tensor, sigma: float, rng: np.random.Generator) -> Tensor:
    """The forward process. From the previous frame's samples, it gives a warm start."""
    return clean + sigma * noise_like(clean, rng)


def score(denoise: Denoiser, x: Tensor, sigma: float) -> Tensor:
    """The gradient of log p(x), by Tweedie's formula E[x0 | x] = x + sigma^2 score (eq. 14)."""
    return (denoise(x, sigma) - x) / sigma**2


def score_matching_loss(
    denoise: Callable[[Tensor, Tensor], Tensor], clean: Tensor, sigma: Tensor, spread: float
) -> Tensor:
    """Denoising score matching at levels `sigma` (batch,), for data of deviation `spread`."""
    level = sigma.reshape(-1, *[1] * (clean.ndim - 1))
    error = denoise(clean + level * torch.randn_like(clean), sigma) - clean
    return (error.square() * (1 / level**2 + 1 / spread**2)).mean()


def reverse_sde(
    denoise: Denoiser, x: Tensor, levels: Sequence[float], rng: np.random.Generator
) -> Tensor:
    """Euler-Maruyama on the reverse stochastic equation (eq. 5)."""
    for sigma, lower in pairwise(levels):
        step = sigma**2 - lower**2
        x = x + step * score(denoise, x, sigma)
        if lower:
            x = diffuse(x, sqrt(step * lower / sigma), rng)  # the noise at the step's middle
    return x


def ddim(
    denoise: Denoiser,
    x: Tensor,
    levels: Sequence[float],
    rng: np.random.Generator,
    fresh: float = 0.0,
) -> Tensor:
    """DDIM: Euler steps on the probability-flow equation.

    `fresh` is the share of the noise's variance that each step draws anew. That forgets early
    errors, so under projection the mean converges to the posterior's as the steps grow; but the
    samples then vary less than the posterior does.
    """
    for sigma, lower in pairwise(levels):
        x = denoise(x, sigma).lerp(x, sqrt(1 - fresh) * lower / sigma)
        if fresh:
            x = diffuse(x, sqrt(fresh) * lower, rng)
    return x


def dpm_solver(
    denoise: Denoiser, x: Tensor, levels: Sequence[float], rng: np.random.Generator
) -> Tensor:
    """DPM-Solver++(2M) (Lu et al. 2022): second order, at one denoiser call a step."""
    previous: tuple[Tensor, float] | None = None
    for sigma, lower in pairwise(levels):
        clean = denoise(x, sigma)
        if not lower:
            return clean
        stride, ahead = log(sigma / lower), clean
        if previous is not None:
            ahead = clean + (clean - previous[0]) * stride / (2 * previous[1])
        x, previous = ahead.lerp(x, lower / sigma), (clean, stride)
    return x


SOLVERS: dict[str, Solver] = {"sde": reverse_sde, "ddim": ddim, "dpm": dpm_solver}
