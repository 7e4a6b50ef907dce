"""Watches how unlikely the measurements were, and distrusts a model that keeps being wrong."""

from dataclasses import replace

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief

MEMORY = 0.6
TOLERATED = 1.6  # times the predicted variance; familiar anatomy seldom reaches it
WIDEST = 50.0


def watch(surprise: float, forecast: Forecast, lines: np.ndarray, columns: np.ndarray) -> float:
    """The running ratio of the squared error of `forecast` on the new lines to its variance."""
    if not len(lines) or not forecast.frame:
        return surprise
    error = float(np.square(columns - forecast.mean.take(lines, 1)).sum())
    ratio = error / (float(forecast.variance.take(lines, 1).sum()) + 1e-5 * columns.size)
    return float(surprise**MEMORY * min(max(ratio, 0.3), WIDEST) ** (1 - MEMORY))


def humble(belief: LineBelief, surprise: float) -> LineBelief:
    """Widens the uncertainty, and evens it out across lines, by what is not tolerated."""
    if (excess := surprise / TOLERATED) <= 1:
        return replace(belief, surprise=surprise)
    variance = belief.forecast.variance
    even = variance.mean(1, keepdims=True)
    forecast = replace(belief.forecast, variance=variance + np.float32(excess - 1) * even)
    std = np.minimum(belief.std * np.float32(excess**0.5), np.maximum(belief.std, 0.5))
    return replace(belief, std=std, forecast=forecast, surprise=surprise)
