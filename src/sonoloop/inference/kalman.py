"""The Kalman filter, for many signals that share one covariance."""

from typing import NamedTuple

import torch
from torch import Tensor


class Gaussian(NamedTuple):
    """Independent rows with means (batch, row, n) and the common covariance (batch, n, n)."""

    mean: Tensor
    covariance: Tensor


class Update(NamedTuple):
    posterior: Gaussian
    gain: Tensor  # (batch, k, n): innovation @ gain is the change of the mean
    surprise: Tensor  # (batch, row, k): the whitened innovation, N(0, I) under the model


def predict(state: Gaussian, decay: Tensor, noise: Tensor) -> Gaussian:
    """One step of x' = decay * x + N(0, noise), with `decay` (n,) and `noise` (n, n)."""
    spread = torch.addcmul(noise, state.covariance, torch.outer(decay, decay))
    return Gaussian(state.mean * decay, spread)


def update(state: Gaussian, observation: Tensor, values: Tensor, noise: float) -> Update:
    """Conditions on y = H x + N(0, noise I), with H (batch, k, n) and y (batch, row, k)."""
    cross = observation @ state.covariance
    marginal = cross @ observation.mT
    marginal.diagonal(dim1=-2, dim2=-1).add_(noise)
    identity = torch.eye(marginal.shape[-1], dtype=marginal.dtype, device=marginal.device)
    whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(marginal), identity, upper=False)
    factor = whiten @ cross
    surprise = (values - state.mean @ observation.mT) @ whiten.mT
    posterior = Gaussian(
        torch.baddbmm(state.mean, surprise, factor),
        torch.baddbmm(state.covariance, factor.mT, factor, alpha=-1),
    )
    return Update(posterior, whiten.mT @ factor, surprise)
