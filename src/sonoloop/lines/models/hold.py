"""A conventional scanner's display: each line keeps the value that it was last measured to have."""

from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief

UNSEEN_VARIANCE = 0.05  # of a line that is still black: about the mean square of an echo picture
FIRST_DRIFT = 2e-3  # variance gained a frame: that between successive frames of a beating heart
DRIFT_MEMORY = 0.8


class HeldLines(NamedTuple):
    frame: int
    image: np.ndarray  # (depth, line), whatever the agent's shape
    noise: np.ndarray  # (depth, line): the variance that each value was measured with
    waited: np.ndarray  # (line,) frames since each was measured; infinite before that
    drift: float  # the variance that a held value gains each frame
    shape: tuple[int, ...]


class Hold:
    """Its uncertainty grows with a line's age, at the rate that revisited lines have shown."""

    def start(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[HeldLines, Forecast]:
        black = np.zeros((shape[0], prod(shape[1:])), np.float32)
        state = HeldLines(0, black, black, np.full(black.shape[1], np.inf), FIRST_DRIFT, shape)
        return state, _forecast(state)

    def update(
        self,
        state: HeldLines,
        lines: np.ndarray,
        columns: np.ndarray,
        variance: np.ndarray | None = None,
    ) -> tuple[HeldLines, LineBelief]:
        image, noise, waited, drift = (
            state.image.copy(),
            state.noise.copy(),
            state.waited + 1,
            state.drift,
        )
        if (revisited := np.isfinite(waited[lines])).any():
            change = np.square(columns - image[:, lines]).mean(0) / waited[lines]
            drift += (1 - DRIFT_MEMORY) * (float(change[revisited].mean()) + 1e-9 - drift)
        image[:, lines], waited[lines] = columns, 0
        noise[:, lines] = 0 if variance is None else variance
        state = HeldLines(state.frame + 1, image, noise, waited, drift, state.shape)
        mean, std = image.reshape(state.shape).copy(), np.sqrt(_variance(state, 0))
        return state, LineBelief(mean, std, lines, _forecast(state), partial(_draw, mean, std))


def _variance(state: HeldLines, frames_ahead: int) -> np.ndarray:
    drifted = np.minimum(state.drift * (state.waited + frames_ahead), UNSEEN_VARIANCE)
    return (state.noise + drifted.astype(np.float32)).reshape(state.shape)


def _forecast(state: HeldLines) -> Forecast:
    mean, variance = state.image.reshape(state.shape), _variance(state, 1)
    # Lines are independent. A volume has too many for the matrix, and its policies need none.
    covariance = np.diag(variance.mean(0)) if len(state.shape) == 2 else np.empty((0, 0))
    return Forecast(
        state.frame, mean, variance, covariance, partial(_draw, mean, np.sqrt(variance))
    )


def _draw(mean: np.ndarray, std: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    return mean + std * rng.standard_normal((n, *mean.shape), np.float32)
