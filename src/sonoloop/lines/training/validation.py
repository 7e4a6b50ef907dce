"""Scores a network in training as a user would meet it: through the agent, on whole loops."""

from collections.abc import Sequence

import numpy as np

from sonoloop.files.collection import Recording
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.models import LineModel
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.networks.storage import Graph, ModelFile
from sonoloop.networks.weights import Stored

SHAPE = (112, 112)
FRAMES = 60  # of each loop


def beliefs_of(model: LineModel, loop: np.ndarray) -> list[LineBelief]:
    """What an agent with the usual budget makes of each frame of `loop`."""
    agent = LineAgent(loop.shape[1:], model=model)
    return [agent.perceive(frame[:, agent.act()]) for frame in loop]


def scores(mean: np.ndarray, std: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in dB, mean absolute error, and the coverage of the 90% interval where not black."""
    error = abs(mean - truth)
    covered = (error <= 1.645 * std)[(std > 0) & (mean > 0.05)]
    return {
        "psnr": float(-10 * np.log10(np.square(error).mean((1, 2)) + 1e-10).mean()),
        "mae": float(error.mean()),
        "coverage": float(covered.sum() / max(covered.size, 1)),
    }


class Validation:
    def __init__(self, held_out: Sequence[Recording]) -> None:
        self.loops = [recording.lines(SHAPE, FRAMES).astype(np.float32) for recording in held_out]
        self._graphs: dict[str, Graph] = {}

    def file_of(self, network: Stored) -> ModelFile:
        """`network.to_file()`, without tracing the same graphs again."""
        self._graphs = self._graphs or network.graphs()
        weights = {name: x.numpy(force=True).copy() for name, x in network.state_dict().items()}
        return ModelFile(network.kind, network.settings, weights, self._graphs)

    def of_model(self, model: LineModel) -> dict[str, float]:
        beliefs = [belief for loop in self.loops for belief in beliefs_of(model, loop)]
        mean, std = np.array([(belief.mean, belief.std) for belief in beliefs]).swapaxes(0, 1)
        return scores(mean, std, np.concatenate(self.loops))

    def of_filter(self, network: Stored) -> dict[str, float]:
        return self.of_model(NeuralModel(self.file_of(network)))
