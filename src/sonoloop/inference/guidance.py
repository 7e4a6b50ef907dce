"""Turns a prior's denoiser into the posterior's, so that any solver samples the posterior."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sonoloop.inference.diffusion import Denoiser

Map = Callable[[Tensor], Tensor]


class Linear(NamedTuple):
    """A linear measurement y = A x, by A and its pseudo-inverse."""

    apply: Map
    pseudo_inverse: Map


def masking(mask: Tensor) -> Linear:
    """Keeps the entries where `mask` is 1 (eq. 31)."""
    return Linear(mask.mul, mask.mul)


def _steer(
    denoise: Denoiser, measure: Map, y: Tensor, weigh: Callable[[Tensor, float], Tensor]
) -> Denoiser:
    """Adds sigma^2 J' weigh(y - measure(x0)), where J is the Jacobian of measure(x0) in x."""

    def guided(x: Tensor, sigma: float) -> Tensor:
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            clean = denoise(x, sigma)
            expected = measure(clean)
            (pull,) = torch.autograd.grad(expected, x, weigh(y - expected.detach(), sigma))
        return clean.detach() + sigma**2 * pull

    return guided


def dps(denoise: Denoiser, measure: Map, y: Tensor, variance: Callable[[float], float]) -> Denoiser:
    """Diffusion posterior sampling (section 6.1), for any differentiable `measure`.

    It takes p(y | x) to be N(measure(x0), variance(sigma)) at Tweedie's x0. That ignores how
    uncertain x0 is, so the samples are biased; a variance that grows with sigma keeps them stable.
    """
    return _steer(denoise, measure, y, lambda residual, sigma: residual / variance(sigma))


def pseudo_inverse(
    denoise: Denoiser,
    operator: Linear,
    y: Tensor,
    spread: float = 1.0,
    solve: Callable[[Tensor, float], Tensor] | None = None,
) -> Denoiser:
    """Pseudo-inverse guidance (Song et al. 2023), which does allow for the uncertainty of x0.

    By default y is exact and x0 has the variance that white data of deviation `spread` would give.
    `solve(r, sigma)` replaces that by (A Cov[x0 | x] A' + noise)^-1 r, exact for a Gaussian prior.
    """
    if solve is not None:
        return _steer(denoise, operator.apply, y, solve)
    return dps(
        denoise,
        lambda clean: operator.pseudo_inverse(operator.apply(clean)),
        operator.pseudo_inverse(y),
        lambda sigma: 1 / (1 / sigma**2 + 1 / spread**2),
    )


def projection(denoise: Denoiser, operator: Linear, y: Tensor) -> Denoiser:
    """Moves each estimate to the nearest image that gives y. It needs no gradient."""

    def guided(x: Tensor, sigma: float) -> Tensor:
        clean = denoise(x, sigma)
        return clean + operator.pseudo_inverse(y - operator.apply(clean))

    return guided
