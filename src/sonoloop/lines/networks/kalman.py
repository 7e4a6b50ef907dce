"""The Kalman line model's 19 numbers, in the form that training fits."""

import torch
from torch import nn

from sonoloop.lines.models.kalman import LENGTHS
from sonoloop.networks.weights import Stored


class KalmanFilter(Stored):
    """`lines.models.kalman.first_state` says what the numbers mean."""

    kind = "kalman"

    def __init__(self) -> None:
        super().__init__()
        self.log_power = nn.Parameter(torch.full((2, len(LENGTHS)), -6.5))
        self.memory = nn.Parameter(torch.tensor([4.5, 1.0]))
        self.level = nn.Parameter(torch.tensor(0.15))
