"""The estimators that a line agent can perceive with."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sonoloop.errors import lookup
from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.diffusion import DiffusionModel
from sonoloop.lines.interpolate import Interpolation
from sonoloop.lines.kalman import KalmanFilter
from sonoloop.lines.neural import NeuralFilter
from sonoloop.lines.recurrent import Recurrent
from sonoloop.networks.weights import read_header


class LineModel(Protocol):
    """A filter. Its state is passed in and out, so one model can serve many agents."""

    def start(self, shape: tuple[int, int], rng: np.random.Generator) -> tuple[Any, Forecast]:
        """The state before any measurement, and the forecast of frame 0."""

    def update(self, state: Any, lines: np.ndarray, columns: np.ndarray) -> tuple[Any, LineBelief]:
        """The state and belief after the next frame's `columns` (depth, k) at `lines` (k,)."""


MODELS: dict[str, Callable[[Path | None, str], LineModel]] = {
    "neural": lambda path, device: Recurrent(NeuralFilter.load(path, device)),
    "kalman": lambda path, device: Recurrent(KalmanFilter.load(path, device)),
    "diffusion": lambda path, device: DiffusionModel(path, device=device),
    "interpolate": lambda path, device: Interpolation(),
}


@cache
def _shipped(name: str, device: str) -> LineModel:
    return lookup("model", name, MODELS)(None, device)


def load_model(source: str | Path, device: str = "cpu") -> LineModel:
    """A shipped model by name, or one that `sonoloop train` wrote, by its path."""
    path = Path(source)
    if str(source) in MODELS or not (path.suffix or path.is_file()):
        return _shipped(str(source), device)
    return lookup("line model", read_header(path)["kind"], MODELS)(path, device)
