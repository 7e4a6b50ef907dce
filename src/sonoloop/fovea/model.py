"""What every foveal model shares: its knowledge of a batch of images, and how that grows."""

from typing import ClassVar, NamedTuple

import numpy as np

from sonoloop.errors import InputError
from sonoloop.fovea.sensor import Pyramid
from sonoloop.information.objectives import entropy, normalise
from sonoloop.networks.storage import ModelFile

NONE = "none of these"
"""The last class of a model that can decline an image."""


class Knowledge(NamedTuple):
    """Every array's first axis is the batch."""

    values: np.ndarray  # (triplet, 3) in grey levels; zero where unread
    read: np.ndarray  # (triplet,)
    visited: np.ndarray  # (fixation,)
    logits: np.ndarray  # (class,)
    latest: np.ndarray  # (class,): their change at the last fixation
    gains: np.ndarray  # (triplet,): the information expected of each, if the model predicts it

    @property
    def log_q(self) -> np.ndarray:
        """The logarithm of each class's probability."""
        return normalise(self.logits)

    def select(self, index: np.ndarray | slice) -> "Knowledge":
        """The knowledge of some of the images."""
        return Knowledge(*(x[index] for x in self))


class FovealModel:
    """A model file, ready to run.

    Attributes:
        classes: Their names.
        extent: The usual size in pixels of an object on black; for other images, 0.
        threshold: The entropy in nats below which an agent stops, unless it is told otherwise.
        prototypes: (class, triplet, 3), what each class is predicted to show.
        routes: (class + 1, fixation), each class's trajectory, and then the generic one.
    """

    kind: ClassVar[str]
    policy: ClassVar[str]  # the default for this kind of model
    usual_threshold: ClassVar[float]  # where the file states none
    most_fixations = 2**31

    def __init__(self, file: ModelFile, device: str = "cpu") -> None:
        self.file, self.device = file, str(device)
        self.pyramid, self.classes = Pyramid(file.settings["shape"]), list(file.settings["classes"])
        self.extent: int = file.settings.get("extent", 0)
        self.threshold: float = file.settings.get("threshold") or self.usual_threshold
        self.prototypes, self.routes = file.weights["prototypes"], file.weights["routes"]

    def ignorance(self, batch: int) -> Knowledge:
        """The knowledge before any fixation."""
        triplets, fixations = self.pyramid.triplets, self.pyramid.fixations
        read, visited = (np.zeros((batch, n), bool) for n in (triplets, fixations))
        even = np.zeros((batch, len(self.classes)), np.float32)
        values = np.zeros((batch, triplets, 3), np.float32)
        return Knowledge(values, read, visited, even, even, even[:, :0])

    def look(self, before: Knowledge, fixation: np.ndarray, triplets: np.ndarray) -> Knowledge:
        """The knowledge after `fixation` (batch,) showed `triplets` (batch, levels + 1, 3)."""
        path, image = self.pyramid.paths[fixation], np.arange(len(fixation))[:, None]
        values, read, visited = (x.copy() for x in (before.values, before.read, before.visited))
        values[image, path], read[image, path], visited[image[:, 0], fixation] = triplets, 1, 1
        after = before._replace(values=values, read=read, visited=visited)
        logits, gains = self.infer(after, path, ~before.read[image, path])
        return after._replace(logits=logits, latest=logits - before.logits, gains=gains)

    def doubt(self, known: Knowledge, least: float) -> np.ndarray:
        """What is compared with the threshold, (batch,), in nats: here, the belief's entropy.

        It need be exact only where it is at least `least`.
        """
        return entropy(normalise(known.logits.astype(float)))

    def infer(
        self, known: Knowledge, path: np.ndarray, new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits and gains. `known` has the `new` triplets of `path`, and the old logits."""
        raise NotImplementedError

    def suppose(self, known: Knowledge) -> np.ndarray:
        """log r (batch, fixation, supposed class, class), as the objectives take it."""
        raise InputError(
            "the learned model does not look ahead: choose another --model or --policy"
        )
