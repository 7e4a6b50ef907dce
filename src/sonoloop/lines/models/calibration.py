"""Watches how unlikely the measurements were, and distrusts a model that keeps being wrong."""

from dataclasses import replace

import numpy as np

from sonoloop.inference.arrays import Array
from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.measurement import Measurement

MEMORY = 0.6
TOLERATED = 1.6  # times the predicted variance; familiar anatomy seldom reaches it
WIDEST = 50.0


def running_surprise(surprise: Array, innovation: Array, variance: Array) -> Array:
    """`surprise` (...), after an `innovation` (..., depth, k) that should have this `variance`."""
    ratio = (innovation * innovation).sum((-2, -1)) / (variance + 1e-5).sum((-2, -1))
    return surprise**MEMORY * ratio.clip(0.3, WIDEST) ** (1 - MEMORY)


def evened_variance(variance: Array, surprise: Array) -> Array:
    """`variance` (..., depth, line), raised on every line by what is not tolerated."""
    excess = (surprise / TOLERATED - 1).clip(min=0)
    return variance + excess[..., None, None] * variance.mean(-1)[..., None]


def innovation_ratio(surprise: float, forecast: Forecast, measurement: Measurement) -> float:
    """The running ratio of the squared error of `forecast` on the new lines to its variance."""
    lines, columns, noise = measurement
    if not len(lines) or not forecast.frame:
        return surprise
    mean, variance = (
        x.reshape(len(x), -1).take(lines, 1) for x in (forecast.mean, forecast.variance)
    )
    expected = variance if noise is None else variance + noise
    return float(running_surprise(surprise, columns - mean, expected))


def inflate_variance(belief: LineBelief, surprise: float) -> LineBelief:
    """Widens the uncertainty, and evens it out across lines, by what is not tolerated."""
    if (excess := surprise / TOLERATED) <= 1:
        return replace(belief, surprise=surprise)
    variance = belief.forecast.variance
    evened = evened_variance(variance.reshape(len(variance), -1), np.array(surprise, np.float32))
    forecast = replace(belief.forecast, variance=evened.reshape(variance.shape))
    std = np.minimum(belief.std * np.float32(excess**0.5), np.maximum(belief.std, 0.5))
    return replace(belief, std=std, forecast=forecast, surprise=surprise)
