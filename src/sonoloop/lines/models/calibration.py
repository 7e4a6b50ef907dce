"""Watches how unlikely the measurements were, and distrusts a model that keeps being wrong."""

from dataclasses import replace

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.measurement import Measurement

MEMORY = 0.6
TOLERATED = 1.6  # times the predicted variance; familiar anatomy seldom reaches it
WIDEST = 50.0


def innovation_ratio(surprise: float, forecast: Forecast, measurement: Measurement) -> float:
    """The running ratio of the squared error of `forecast` on the new lines to its variance."""
    lines, columns, noise = measurement
    if not len(lines) or not forecast.frame:
        return surprise
    mean, variance = (
        x.reshape(len(x), -1).take(lines, 1) for x in (forecast.mean, forecast.variance)
    )
    expected = float(variance.sum()) + (0.0 if noise is None else float(noise.sum()))
    ratio = float(np.square(columns - mean).sum()) / (expected + 1e-5 * columns.size)
    return float(surprise**MEMORY * min(max(ratio, 0.3), WIDEST) ** (1 - MEMORY))


def inflate_variance(belief: LineBelief, surprise: float) -> LineBelief:
    """Widens the uncertainty, and evens it out across lines, by what is not tolerated."""
    if (excess := surprise / TOLERATED) <= 1:
        return replace(belief, surprise=surprise)
    variance = belief.forecast.variance
    even = variance.mean(tuple(range(1, variance.ndim)), keepdims=True)
    forecast = replace(belief.forecast, variance=variance + np.float32(excess - 1) * even)
    std = np.minimum(belief.std * np.float32(excess**0.5), np.maximum(belief.std, 0.5))
    return replace(belief, std=std, forecast=forecast, surprise=surprise)
