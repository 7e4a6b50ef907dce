"""Hindsight for the neural filter's beliefs. `lines.networks.smoother` defines the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonoloop.lines.models.recurrent import open_network, threads_for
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

    def __call__(self, forward: Sequence[Images], backward: Sequence[Images]) -> Images:
        """A frame's mean and std (depth, line), from a forward and a backward pass of a filter.

        Each pass gives its mean and std in the frame before, this frame, and the frame after.
        """
        means, stds = (
            np.array([[[x[n] for x in forward], [x[n] for x in backward]]]) for n in (0, 1)
        )
        depth, width = means.shape[3:]
        function = self.network.function(
            threads=threads_for(forward[0][0]), depth=depth, width=width
        )
        result = function(means=means, stds=stds)
        return result["mean"][0], result["std"][0]
