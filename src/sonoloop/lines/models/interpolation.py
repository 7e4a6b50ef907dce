"""The simplest estimator: straight lines between this frame's measurements, and no memory."""

from contextlib import suppress
from typing import Any

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief, gaussian_draws

PRIOR_MEAN, PRIOR_VARIANCE = 0.15, 0.03
CORRELATION_LENGTH = 0.15  # as a share of the width


class Interpolation:
    """Its uncertainty is that of a random walk across the lines, pinned at the fired ones.

    In a volume it interpolates within triangles of fired lines, and so straight between planes.
    """

    def start(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Any, Forecast]:
        position = np.linspace(0, 1, shape[-1], dtype=np.float32)
        covariance = np.exp(-abs(position[:, None] - position) / CORRELATION_LENGTH)
        mean, variance = (np.full(shape, x, np.float32) for x in (PRIOR_MEAN, PRIOR_VARIANCE))
        draw = gaussian_draws(mean, variance, covariance)
        forecast = Forecast(0, mean, variance, covariance, draw)
        return forecast, forecast

    def update(
        self, state: Any, lines: np.ndarray, columns: np.ndarray, variance: np.ndarray | None = None
    ) -> tuple[Any, LineBelief]:
        prior: Forecast = state
        mean, spread, order = prior.mean.copy(), prior.variance.copy(), np.argsort(lines)
        if len(lines) and mean.ndim == 2:
            mean, spread = _bridge(lines[order], columns[:, order], mean.shape[1])
        elif len(lines):
            mean, spread = _triangulated(lines, columns, mean.shape)
        if variance is not None and len(lines):
            spread += variance.mean(1).reshape(-1, *[1] * (mean.ndim - 1))
            spread.reshape(len(spread), -1)[:, lines] = variance
        ahead = gaussian_draws(mean.copy(), prior.variance, prior.covariance)
        forecast = Forecast(prior.frame + 1, mean.copy(), prior.variance, prior.covariance, ahead)
        draw = gaussian_draws(mean, spread, prior.covariance)
        return forecast, LineBelief(mean, np.sqrt(spread), lines, forecast, draw)


def _triangulated(
    lines: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a volume. Outside the triangles, the nearest line is repeated."""
    from scipy.spatial import Delaunay, KDTree, QhullError

    every = np.indices(shape[1:]).reshape(2, -1).T
    fired = every[lines]
    corners = np.repeat(KDTree(fired).query(every)[1][:, None], 3, 1)
    weights = np.tile([1.0, 0, 0], (len(every), 1))
    with suppress(QhullError):  # the fired lines are too few, or lie in one plane
        mesh = Delaunay(fired)
        triangle = mesh.find_simplex(every)
        inside = (triangle >= 0) & ~np.isin(np.arange(len(every)), lines)
        frames = mesh.transform[triangle[inside]]
        shares = np.einsum("nij,nj->ni", frames[:, :2], every[inside] - frames[:, 2])
        corners[inside] = mesh.simplices[triangle[inside]]
        weights[inside] = np.column_stack([shares, 1 - shares.sum(1)]).clip(0, 1)
    values, weights = columns[:, corners], weights.astype(np.float32)
    mean = np.einsum("dnc,nc->dn", values, weights)
    reach = (weights * np.linalg.norm(fired[corners] - every[:, None], axis=2)).sum(1) / 2
    within = weights[:, 0] < 1
    reach[~within] *= 2  # beyond the triangles, the walk is pinned at one end only
    # Each depth's variance over a unit of distance, from the differences within triangles.
    usual = 2 * PRIOR_VARIANCE / (CORRELATION_LENGTH * max(shape[1:]))
    scatter = np.einsum("dnc,nc->d", np.square(values - mean[..., None]), weights)
    rate = (scatter + usual) / (reach[within].sum() + 1)
    variance = np.minimum(rate[:, None] * reach, 0.25).astype(np.float32)
    return mean.clip(0, 1).reshape(shape), variance.reshape(shape)


def _bridge(lines: np.ndarray, columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The Brownian bridge's mean and variance, for ascending `lines`."""
    every = np.arange(width)
    place = np.interp(every, lines, np.arange(len(lines)))
    left, right = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - left).astype(np.float32)
    mean = columns[:, left] * (1 - share) + columns[:, right] * share
    reach = np.where(
        left == right, abs(every - lines[left]), share * (1 - share) * (lines[right] - lines[left])
    )
    usual = 2 * PRIOR_VARIANCE / (CORRELATION_LENGTH * width)
    steps = np.diff(columns) ** 2 / np.diff(lines)
    rate = (steps.sum(1, keepdims=True) + 0.1 * usual) / (len(lines) - 0.9)
    return mean, np.minimum(rate * reach, 0.25).astype(np.float32)
