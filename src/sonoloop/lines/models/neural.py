"""The default line model. `lines.networks.filter` defines its network."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief, gaussian_draws
from sonoloop.lines.models.recurrent import Arrays, Recurrence, open_network
from sonoloop.lines.models.sampler import Sampler
from sonoloop.lines.models.smoother import Images, Smoother
from sonoloop.networks.storage import ModelFile

if TYPE_CHECKING:
    from sonoloop.networks.weights import Stored

# The network gives each pixel's variance. How errors go together across lines is taken from the
# Kalman model's fit: {length, as a share of the width: share of the variance}.
CORRELATION = {1e-4: 0.05, 0.016: 0.15, 0.032: 0.5, 0.064: 0.3}
KNOWLEDGE_KEPT = 0.7  # from one frame to the next
RENEWAL = np.pi / 2  # the turn of a sample's noise on a fired line, which replaces it


class NeuralState(NamedTuple):
    recurrence: Recurrence
    arrays: Arrays
    staleness: np.ndarray  # (line,): 1 for a line that nothing is known of
    phase: np.ndarray  # (line,): of the samples' noise
    frame: int


def _definition() -> "type[Stored]":
    from sonoloop.lines.networks.filter import NeuralFilter

    return NeuralFilter


@lru_cache(8)
def _correlation(width: int) -> np.ndarray:
    position = np.linspace(0, 1, width, dtype=np.float32)
    apart = abs(position[:, None] - position)
    parts = [
        share * np.exp(-0.5 * (apart / n).clip(max=6) ** 2) for n, share in CORRELATION.items()
    ]
    return np.asarray(sum(parts), np.float32)


@lru_cache(8)
def _unexplained(width: int) -> np.ndarray:
    """(line, line): the share of one line's variance that is left when the other is known."""
    return 1 - _correlation(width) ** 2


class NeuralModel:
    """The neural filter, with the shipped weights or those in the file `weights`."""

    def __init__(self, weights: str | Path | ModelFile | None = None, device: str = "cpu") -> None:
        self.network, self.device = open_network("neural", weights, _definition, device), device

    @cached_property
    def sampler(self) -> Sampler:
        """What draws the beliefs' samples. Assign another to replace the shipped one."""
        return Sampler(None, self.device)

    @cached_property
    def smoother(self) -> Smoother:
        """What merges two passes for `review`. Assign another to replace the shipped one."""
        return Smoother(None, self.device)

    def merge(self, forward: Sequence[Images], backward: Sequence[Images]) -> Images:
        """See `lines.review.Merging`."""
        return self.smoother(forward, backward)

    def start(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[NeuralState, Forecast]:
        recurrence = Recurrence(self.network, shape)
        (arrays, images), zero = recurrence.start(), np.zeros(shape[1], np.float32)
        state = NeuralState(recurrence, arrays, zero + 1, zero, 0)
        return state, _forecast(state, images)

    def update(
        self,
        state: NeuralState,
        lines: np.ndarray,
        columns: np.ndarray,
        variance: np.ndarray | None = None,
    ) -> tuple[NeuralState, LineBelief]:
        order = lines.argsort()
        noise = np.zeros(columns.shape, np.float32) if variance is None else variance.take(order, 1)
        if len(lines):
            inputs = {"lines": lines[order], "columns": columns.take(order, 1), "noise": noise}
        else:  # a graph needs a line, and one that lies outside the frame tells it nothing
            blank = np.zeros((len(columns), 1), np.float32)
            inputs = {"lines": np.array([-1]), "columns": blank, "noise": blank + 1}
        arrays, images = state.recurrence.step(state.arrays, **inputs)
        unexplained = _unexplained(len(state.phase)).take(lines, 0).prod(0)
        staleness = 1 - KNOWLEDGE_KEPT * (1 - state.staleness * unexplained)
        # With one seed, a sample would return to the same invented speckle after each visit of a
        # line, and an M-mode would be dotted. So its noise is replaced where lines were fired.
        phase = (state.phase + RENEWAL * (1 - unexplained)) % (2 * np.pi)
        draw = partial(self._draw, images["mean"], images["std"], state.phase)
        state = NeuralState(state.recurrence, arrays, staleness, phase, state.frame + 1)
        forecast = _forecast(state, images)
        return state, LineBelief(images["mean"], images["std"], lines, forecast, draw)

    def _draw(
        self, mean: np.ndarray, std: np.ndarray, phase: np.ndarray, n: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self.sampler.draw(mean, std, n, rng, phase)


def _forecast(state: NeuralState, images: Arrays) -> Forecast:
    mean, variance = images["forecast_mean"], images["forecast_variance"]
    spread = np.sqrt(state.staleness * (variance.sum() / variance.size))
    # A matrix product would wake BLAS's threads, which then fight the network's for the cores.
    covariance = _correlation(len(spread)) * spread
    covariance *= spread[:, None]
    return Forecast(
        state.frame, mean, variance, covariance, gaussian_draws(mean, variance, covariance)
    )
