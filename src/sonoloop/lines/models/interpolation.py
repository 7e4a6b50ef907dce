"""The simplest estimator: straight lines between this frame's measurements, and no memory."""

from typing import Any

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief, gaussian_draws

PRIOR_MEAN, PRIOR_VARIANCE = 0.15, 0.03
CORRELATION_LENGTH = 0.15  # as a share of the width


class Interpolation:
    """Its uncertainty is that of a random walk across the lines, pinned at the fired ones."""

    def start(self, shape: tuple[int, int], rng: np.random.Generator) -> tuple[Any, Forecast]:
        position = np.linspace(0, 1, shape[1], dtype=np.float32)
        covariance = np.exp(-abs(position[:, None] - position) / CORRELATION_LENGTH)
        mean, variance = (np.full(shape, x, np.float32) for x in (PRIOR_MEAN, PRIOR_VARIANCE))
        draw = gaussian_draws(mean, variance, covariance)
        forecast = Forecast(0, mean, variance, covariance, draw)
        return forecast, forecast

    def update(self, state: Any, lines: np.ndarray, columns: np.ndarray) -> tuple[Any, LineBelief]:
        prior: Forecast = state
        mean, variance = prior.mean.copy(), prior.variance.copy()
        if len(lines):
            mean, variance = _bridge(np.sort(lines), columns[:, np.argsort(lines)], mean.shape[1])
        ahead = gaussian_draws(mean, prior.variance, prior.covariance)
        forecast = Forecast(prior.frame + 1, mean.copy(), prior.variance, prior.covariance, ahead)
        draw = gaussian_draws(mean, variance, prior.covariance)
        return forecast, LineBelief(mean, np.sqrt(variance), lines, forecast, draw)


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
