"""The Kalman filter, for many signals that share one covariance, on arrays or on tensors."""

from typing import NamedTuple

from sonoloop.inference.arrays import Array, library_of


class Gaussian(NamedTuple):
    """Independent rows with means (batch, row, n) and the common covariance (batch, n, n)."""

    mean: Array
    covariance: Array


class Update(NamedTuple):
    posterior: Gaussian
    gain: Array  # (batch, k, n): innovation @ gain is the change of the mean
    surprise: Array  # (batch, row, k): the whitened innovation, N(0, I) under the model


def predict(state: Gaussian, decay: Array, noise: Array) -> Gaussian:
    """One step of x' = decay * x + N(0, noise), with `decay` (n,) and `noise` (n, n)."""
    spread = state.covariance * decay
    spread *= decay[:, None]  # in place, since a wide image's covariance takes megabytes
    spread += noise
    return Gaussian(state.mean * decay, spread)


def whitening(marginal: Array, noise: Array) -> Array:
    """The inverse of the Cholesky factor of `marginal` (batch, k, k) plus the noise's variance."""
    xp = library_of(marginal)
    identity = xp.eye(marginal.shape[-1], dtype=marginal.dtype, device=marginal.device)
    return xp.linalg.inv(xp.linalg.cholesky(marginal + noise * identity))


def update(state: Gaussian, observation: Array, values: Array, noise: Array) -> Update:
    """Conditions on y = H x + white noise, with H (batch, k, n) and y (batch, row, k).

    `noise` is its variance: one number, or one for each of the k values.
    """
    cross = observation @ state.covariance
    whiten = whitening(cross @ observation.mT, noise)
    factor = whiten @ cross
    surprise = (values - state.mean @ observation.mT) @ whiten.mT
    covariance = -factor.mT @ factor
    covariance += state.covariance
    posterior = Gaussian(state.mean + surprise @ factor, covariance)
    return Update(posterior, whiten.mT @ factor, surprise)
