"""The Kalman line model."""

from pathlib import Path

from sonoloop.lines.models.recurrent import Recurrent
from sonoloop.lines.networks.kalman import KalmanFilter


class KalmanModel(Recurrent):
    def __init__(self, weights: str | Path | None = None, device: str = "cpu") -> None:
        super().__init__(KalmanFilter.load(weights, device))
