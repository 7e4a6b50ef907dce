"""The two neural foveal models. `layers` has their arithmetic."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sonoloop.errors import require_torch
from sonoloop.fovea import layers
from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.information.objectives import normalise

PLAUSIBLE = 0.01  # belief in a class below which the CNN does not try out its predictions
AT_ONCE = 256  # such trials, so that they stay in the processor's cache


class NeuralModel(FovealModel):
    """A model whose network runs by NumPy on a CPU, and by PyTorch on any other device."""

    @cached_property
    def scales(self) -> np.ndarray:
        return layers.level_scales(self.pyramid)

    @cached_property
    def _on_cpu(self) -> dict[str, np.ndarray]:
        """The weights. Those of a linear layer are laid out as BLAS multiplies them fastest."""
        return {
            name: x if name == "embed.weight" else np.asfortranarray(x)
            for name, x in self.file.weights.items()
        }

    @cached_property
    def _on_device(self) -> Any:
        require_torch(f"running a foveal network on {self.device}")
        from sonoloop.fovea.training.networks import NETWORKS

        return NETWORKS[self.kind].from_file(self.file, self.device)

    def _run(self, network: Callable[..., Any], inputs: Any) -> Any:
        if self.device == "cpu":
            return network(self._on_cpu, inputs, ops=layers.NumpyOperations)
        dense = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
        return self._on_device.run(network, dense)


class HierarchicalCNN(NeuralModel):
    """The paper's network (its figure 4). Unread coefficients are zero."""

    kind, policy, usual_threshold = "fovea-cnn", "pre-processed", 0.1

    def logits(self, values: np.ndarray) -> np.ndarray:
        """(batch, class), from coefficients (batch, triplet, 3) in grey levels."""
        return self._run(partial(layers.hierarchy, pyramid=self.pyramid), values * self.scales)

    def infer(
        self, known: Knowledge, path: np.ndarray, new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.logits(known.values), known.gains

    def suppose(self, known: Knowledge) -> np.ndarray:
        paths, count = self.pyramid.paths, len(self.classes)
        # Only a predicted triplet that is unread and not zero changes the input.
        telling = (self.prototypes.any(-1) & ~known.read[:, None])[..., paths].any(-1)
        trials = np.argwhere(telling & (np.exp(known.log_q) > PLAUSIBLE)[..., None])
        change = np.zeros((len(known.read), len(paths), count, count), np.float32)
        for start in range(0, len(trials), AT_ONCE):
            image, supposed, fixation = trials[start : start + AT_ONCE].T
            path, values = paths[fixation], known.values[image]
            unread = ~known.read[image[:, None], path, None]
            trial = np.arange(len(image))[:, None]
            values[trial, path] += self.prototypes[supposed[:, None], path] * unread
            change[image, fixation, supposed] = self.logits(values) - known.logits[image]
        return normalise(change)


class Learned(NeuralModel):
    """A residual perceptron that knows what is unread, and predicts each triplet's worth.

    Two settings of its file, where present, make it more or less cautious. `none_bias` is added
    to the logit of "none of these". Where no fixation promises `useful_gain` of the entropy for
    each triplet, the entropy is discounted in proportion, so it gives up on hopeless images.
    """

    kind, policy, usual_threshold, most_fixations = "fovea-learned", "learned", 0.055, 24

    def infer(
        self, known: Knowledge, path: np.ndarray, new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Few triplets are read, so a sparse matrix lets the first layer skip all the zeros.
        batch, triplets = known.read.shape
        image, triplet = np.divmod(np.flatnonzero(known.read), triplets)
        features = np.full((len(image), layers.FEATURES), layers.READ_MARK, np.float32)
        features[:, :3] = known.values[image, triplet] * self.scales[triplet]
        columns = layers.FEATURES * triplet[:, None] + np.arange(layers.FEATURES)
        rows = layers.FEATURES * np.searchsorted(image, np.arange(batch + 1))
        shape = batch, layers.FEATURES * triplets
        sparse = csr_array((features.ravel(), columns.ravel(), rows), shape)
        logits, gains = self._run(layers.perceptron, sparse)
        logits[:, -1] += self.file.settings.get("none_bias", 0)
        return logits, gains

    def doubt(self, known: Knowledge, least: float) -> np.ndarray:
        doubt = super().doubt(known, least)
        if useful := self.file.settings.get("useful_gain"):
            unsure = np.flatnonzero(doubt >= least)
            unread = (~known.read[unsure]).astype(np.float32)
            best = layers.worth(known.gains[unsure], unread, self.pyramid.exposure).max(1)
            doubt[unsure] *= np.minimum(best / useful, 1)
        return doubt
