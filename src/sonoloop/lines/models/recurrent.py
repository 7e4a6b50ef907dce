"""The Kalman and neural filters as line models: NumPy in and out, one frame at a time."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from sonoloop.lines.belief import Forecast, LineBelief, gaussian_draws
from sonoloop.lines.models.compiled import Compiled
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.kalman import Estimate, KalmanFilter
from sonoloop.lines.networks.sampler import Sampler


def forecast_of(estimate: Estimate, frame: int, index: int = 0) -> Forecast:
    """One batch entry's prediction, as a policy sees it."""
    mean, variance, covariance = (x.numpy(force=True)[index] for x in estimate[2:])
    mean.flags.writeable = False  # the filter's state shares this memory
    return Forecast(frame, mean, variance, covariance, gaussian_draws(mean, variance, covariance))


class Recurrent:
    def __init__(self, network: KalmanFilter | NeuralFilter) -> None:
        self.network = network
        self._step: Any = Compiled(network) if Compiled.fits(network) else network  # type: ignore[arg-type]

    @torch.inference_mode()
    def start(self, shape: tuple[int, int], rng: np.random.Generator) -> tuple[Any, Forecast]:
        state, estimate = self.network.start(1, shape)
        if isinstance(self._step, Compiled):
            self._step.prepare(shape)
        return (state, 0), forecast_of(estimate, 0)

    @torch.inference_mode()
    def update(self, state: Any, lines: np.ndarray, columns: np.ndarray) -> tuple[Any, LineBelief]:
        inner, frame = state
        device = self.network.device
        measured = (torch.from_numpy(x[None]).to(device) for x in (lines, columns))
        inner, estimate = self._step(inner, *measured)
        mean, variance = (x.numpy(force=True)[0] for x in estimate[:2])
        variance[:, lines] = 0
        forecast = forecast_of(estimate, frame + 1)
        std = np.sqrt(variance)
        if isinstance(self.network, NeuralFilter):
            draw = partial(self._lifelike, mean, std)
        else:
            draw = partial(gaussian_draws(mean, variance, forecast.covariance))
        return (inner, frame + 1), LineBelief(mean, std, lines, forecast, draw)

    @cached_property
    def sampler(self) -> Sampler:
        """The shipped sampler, loaded at first use. Assign another to replace it."""
        return Sampler.load(device=self.network.device)

    def _lifelike(
        self, mean: np.ndarray, std: np.ndarray, n: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self.sampler.draw(mean, std, n, rng)
