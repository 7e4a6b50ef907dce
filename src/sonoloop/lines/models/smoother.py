"""Hindsight for the neural filter's beliefs. `lines.networks.smoother` defines the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonoloop.lines.models.recurrent import Recurrence, open_network
from sonoloop.networks.storage import ModelFile

if TYPE_CHECKING:
    from sonoloop.networks.weights import Stored

Images = tuple[np.ndarray, np.ndarray]


def _definition() -> "type[Stored]":
    from sonoloop.lines.networks.smoother import SmootherNetwork

    return SmootherNetwork


class Smoother:
    """The shipped smoother, or the one in the file `weights`."""

    def __init__(self, weights: str | Path | ModelFile | None = None, device: str = "cpu") -> None:
        self.network = open_network("smoother", weights, _definition, device)

    def __call__(self, live: Sequence[Images]) -> list[Images]:
        """The mean and std (depth, line) of each of the `live` frames, given the later ones."""
        recurrence = Recurrence(self.network, live[0][0].shape)
        state, smoothed = recurrence.start()[0], []
        for mean, std in reversed(live):
            state, images = recurrence.step(state, mean=mean, std=std)
            smoothed.append((images["smoothed_mean"], images["smoothed_std"]))
        return smoothed[::-1]
