"""The default line model."""

from pathlib import Path

from sonoloop.lines.models.recurrent import Recurrent
from sonoloop.lines.networks.filter import NeuralFilter


class NeuralModel(Recurrent):
    def __init__(self, weights: str | Path | None = None, device: str = "cpu") -> None:
        super().__init__(NeuralFilter.load(weights, device))
