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
    spread = state.covariance * decay * decay[:, None] + noise
    return Gaussian(state.mean * decay, spread)


def whitening(marginal: Tensor, noise: float) -> Tensor:
    """The inverse of the Cholesky factor of `marginal` (batch, k, k) plus the noise."""
    identity = torch.eye(marginal.shape[-1], dtype=marginal.dtype, device=marginal.device)
    factor = torch.linalg.cholesky(marginal + noise * identity)
    return torch.linalg.solve_triangular(factor, identity, upper=False)


def update(
    state: Gaussian, observation: Tensor, values: Tensor, noise: float, whiten: Tensor | None = None
) -> Update:
    """Conditions on y = H x + N(0, noise I), with H (batch, k, n) and y (batch, row, k).

    `whiten` is `whitening` of H P H', where the caller has it already.
    """
    cross = observation @ state.covariance
    if whiten is None:
        whiten = whitening(cross @ observation.transpose(1, 2), noise)
    factor = whiten @ cross
    surprise = (values - state.mean @ observation.transpose(1, 2)) @ whiten.transpose(1, 2)
    posterior = Gaussian(
        state.mean + surprise @ factor,
        state.covariance - factor.transpose(1, 2) @ factor,
    )
    return Update(posterior, whiten.transpose(1, 2) @ factor, surprise)
