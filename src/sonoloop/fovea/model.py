"""What every foveal model shares: its knowledge of a batch of images, and how that grows."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.fovea.sensor import Pyramid
from sonoloop.networks.weights import Stored


class Knowledge(NamedTuple):
    """Every tensor's first axis is the batch."""

    values: Tensor  # (triplet, 3) in grey levels; zero where unread
    read: Tensor  # (triplet,)
    visited: Tensor  # (fixation,)
    logits: Tensor  # (class,)
    latest: Tensor  # (class,): their change at the last fixation
    gains: Tensor  # (triplet,): the information expected of each, from a model that predicts it

    @property
    def log_q(self) -> Tensor:
        return self.logits.log_softmax(1)

    def select(self, index: Tensor | slice) -> "Knowledge":
        return Knowledge(*(x[index] for x in self))


class FovealModel(Stored):
    """`classes` are names. `extent` is the usual size of an object on black; otherwise 0."""

    policy: ClassVar[str]  # the defaults for this kind of model
    threshold: ClassVar[float]
    most_fixations = 2**31
    prototypes: Tensor  # (class, triplet, 3): what each class is predicted to show
    routes: Tensor  # (class + 1, fixation): each class's trajectory, then the generic one

    def __init__(
        self, shape: Sequence[int], classes: Sequence[str], extent: int, **settings: Any
    ) -> None:
        super().__init__(shape=list(shape), classes=list(classes), extent=extent, **settings)
        self.pyramid, self.classes, self.extent = Pyramid(shape), list(classes), extent
        self.register_buffer("prototypes", torch.zeros(len(classes), self.pyramid.triplets, 3))
        self.register_buffer("routes", torch.zeros(len(classes) + 1, self.pyramid.fixations).long())

    def ignorance(self, batch: int) -> Knowledge:
        triplets, fixations = self.pyramid.triplets, self.pyramid.fixations
        read, visited = (torch.zeros(batch, n, dtype=torch.bool) for n in (triplets, fixations))
        even = torch.zeros(batch, len(self.classes))
        return Knowledge(torch.zeros(batch, triplets, 3), read, visited, even, even, even[:, :0])

    def look(self, before: Knowledge, fixation: Tensor, triplets: Tensor) -> Knowledge:
        """The knowledge after `fixation` (batch,) showed `triplets` (batch, levels + 1, 3)."""
        path = self.pyramid.paths[fixation]
        after = before._replace(
            values=before.values.scatter(1, path[..., None].expand_as(triplets), triplets),
            read=before.read.scatter(1, path, True),
            visited=before.visited.scatter(1, fixation[:, None], True),
        )
        logits, gains = self.infer(after, path, ~before.read.gather(1, path))
        return after._replace(logits=logits, latest=logits - before.logits, gains=gains)

    def infer(self, known: Knowledge, path: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and gains. `known` has the `new` triplets of `path`, and the old logits."""
        raise NotImplementedError

    def suppose(self, known: Knowledge) -> Tensor:
        """log r (batch, fixation, supposed class, class), as the objectives take it."""
        raise InputError(
            "the learned model does not look ahead: choose another --model or --policy"
        )
