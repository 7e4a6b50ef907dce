"""The linear Gaussian model of a cine loop, which the Kalman filter inverts exactly.

Each depth row is a constant level, plus a nearly static and a fast first-order autoregressive
vector over the lines. The covariances depend only on the distance between lines, as a share of
the image's width, so one fit serves any shape and knows nothing of anatomy. The functions here run
on NumPy arrays, and on tensors when the model's 19 numbers are fitted.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoloop.errors import InputError
from sonoloop.inference import kalman
from sonoloop.inference.arrays import Array, library_of
from sonoloop.lines.belief import Forecast, LineBelief, gaussian_draws
from sonoloop.networks.storage import ModelFile, read_model

LENGTHS = (1e-4, 0.008, 0.016, 0.032, 0.064, 0.128, 0.256, 1.0)  # of the Gaussian kernels
ROUNDING = 1e-6  # variance of an exact measurement: about that of rounding to 8 bits
SCALE_MEMORY = 0.8
SMALLEST_SCALE = 1e-3
SCALE_ROWS = 5  # neighbouring rows that share an estimate of their scale


class Prior(NamedTuple):
    """The model for one width. The state is the slow vector, then the fast one."""

    level: Array
    decay: Array  # (2 * line,)
    stationary: Array  # (2 * line, 2 * line)
    drift: Array  # the covariance that is added each frame


class KalmanState(NamedTuple):
    prior: Prior
    predicted: kalman.Gaussian
    scale: Array  # (batch, depth, 1): how much each row varies, relative to the model
    frame: int = 0


class Image(NamedTuple):
    mean: Array  # (batch, depth, line)
    variance: Array
    covariance: Array  # (batch, line, line), the same for every row but for its scale


def first_state(
    log_power: Array, memory: Array, level: Array, shape: tuple[int, ...]
) -> KalmanState:
    """Before any measurement of images of `shape` (batch, depth, line).

    `log_power` (2, len(LENGTHS)) weighs the kernels of both vectors, and `memory` holds the logits
    of their decays.
    """
    xp, (batch, depth, width) = library_of(level), shape
    like = partial(xp.asarray, device=level.device)
    distance = np.linspace(0, 1, width)[:, None] / LENGTHS
    # Far tails are cut, since denormal numbers would slow every later product.
    profiles = xp.exp(log_power) @ like(np.exp(-0.5 * distance.T.clip(max=6) ** 2).astype("f"))
    part, line = (like(x) for x in np.divmod(np.arange(2 * width), width))
    stationary = profiles[part[:, None], abs(line[:, None] - line)] * (part[:, None] == part)
    decay = (1 / (1 + xp.exp(-memory)))[part]
    prior = Prior(level, decay, stationary, stationary * (1 - decay[:, None] * decay))
    zero = like(np.zeros((batch, depth, 2 * width), "f"))
    return KalmanState(prior, kalman.Gaussian(zero, stationary[None]), zero[..., :1] + 1)


def advance(
    state: KalmanState, lines: Array, columns: Array, noise: Array = 0.0
) -> tuple[KalmanState, Image]:
    """Conditions on `columns` (batch, depth, k) at `lines` (batch, k), and predicts a frame on.

    `noise` is the variance of each line's samples, (k,). The image is of the present frame.
    """
    xp, prior, scale = library_of(columns), state.prior, state.scale
    line = xp.arange(len(prior.decay), device=lines.device) % (len(prior.decay) // 2)
    pick = xp.asarray(lines[..., None] == line, dtype=columns.dtype)
    update = kalman.update(state.predicted, pick, columns - prior.level, ROUNDING + noise)
    if lines.shape[1]:
        # A row's variance cancels in the gain, so it can be estimated beside the filter.
        row = xp.arange(columns.shape[1], device=lines.device)
        window = row[:, None] + xp.arange(SCALE_ROWS, device=lines.device) - SCALE_ROWS // 2
        inside = xp.asarray((window >= 0) & (window < len(row)), dtype=columns.dtype)
        seen = (update.surprise**2).mean(-1)[:, window.clip(0, len(row) - 1)]
        seen = ((seen * inside).sum(-1) / inside.sum(-1))[..., None] + SMALLEST_SCALE
        scale = seen + SCALE_MEMORY * (scale - seen)
    predicted = kalman.predict(update.posterior, prior.decay, prior.drift)
    state = KalmanState(prior, predicted, scale, state.frame + 1)
    return state, image_of(update.posterior, state)


def image_of(gaussian: kalman.Gaussian, state: KalmanState) -> Image:
    """The sum of the level and both vectors."""
    width = gaussian.mean.shape[-1] // 2
    mean = gaussian.mean[..., :width] + gaussian.mean[..., width:] + state.prior.level
    rows = gaussian.covariance[:, :width] + gaussian.covariance[:, width:]
    covariance = rows[..., :width] + rows[..., width:]
    variance = covariance.diagonal(0, -2, -1)[:, None].clip(min=ROUNDING)
    return Image(mean.clip(0, 1), state.scale * variance, covariance)


class KalmanModel:
    """The Kalman filter as a line model, with the shipped numbers or those in the file `weights`.

    It is small, and runs in NumPy whatever the `device`. All rows share one covariance, so a
    line's noise is taken to be its mean over depth.
    """

    def __init__(self, weights: str | Path | ModelFile | None = None, device: str = "cpu") -> None:
        file = weights if isinstance(weights, ModelFile) else read_model(weights, "kalman")
        shapes = {"log_power": (2, len(LENGTHS)), "memory": (2,), "level": ()}
        if {name: x.shape for name, x in file.weights.items()} != shapes:
            raise InputError("the file's weights do not fit a kalman model")
        self.numbers = file.weights

    def start(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[KalmanState, Forecast]:
        state = first_state(**self.numbers, shape=(1, *shape))
        return state, _forecast(state)

    def update(
        self,
        state: KalmanState,
        lines: np.ndarray,
        columns: np.ndarray,
        variance: np.ndarray | None = None,
    ) -> tuple[KalmanState, LineBelief]:
        # The covariance is in units of the rows' scale, which cannot be told below the noise.
        scale = max(float(state.scale.mean()), 1.0)
        noise = 0.0 if variance is None else variance.mean(0) / scale
        state, image = advance(state, lines[None], columns[None], noise)
        mean, spread = image.mean[0], image.variance[0]
        exact = np.ones(columns.shape, bool) if variance is None else variance == 0
        mean[:, lines] = np.where(exact, columns, mean[:, lines])
        spread[:, lines] *= ~exact
        forecast = _forecast(state)
        draw = gaussian_draws(mean, spread, forecast.covariance)
        return state, LineBelief(mean, np.sqrt(spread), lines, forecast, draw)


def _forecast(state: KalmanState) -> Forecast:
    mean, variance, covariance = (x[0] for x in image_of(state.predicted, state))
    return Forecast(
        state.frame, mean, variance, covariance, gaussian_draws(mean, variance, covariance)
    )
