"""Training the foveal models. The networks learn on their own explorations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.errors import InputError
from sonoloop.files.labelled import Labelled
from sonoloop.fovea import policies
from sonoloop.fovea.decode import explore, score
from sonoloop.fovea.gaussian import GatedGaussian
from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.fovea.networks import HierarchicalCNN, Learned
from sonoloop.fovea.pictures import usual_extent
from sonoloop.information.objectives import entropy
from sonoloop.training.augment import warp
from sonoloop.training.fit import Job

HELD_OUT = 1 / 12  # the first images of a training set: 5,000 of MNIST's
EPISODES, CNN_EPISODES = 384, 24  # a batch
SCATTERED = 512  # more images in the CNN's batch, each seen once
CERTAIN, LONGEST = 0.01, 12  # nats and fixations at which an episode ends
DISTORTED = 0.75  # share of images
CURIOSITY = 0.25  # noise on the logarithm of a fixation's worth


def hold_out(data: Labelled) -> tuple[Labelled, Labelled]:
    count = max(1, round(HELD_OUT * len(data.labels)))
    return data.part(slice(count, None)), data.part(slice(count))


def fit_gaussian(data: Labelled) -> GatedGaussian:
    model = GatedGaussian(data.images.shape[1:], data.classes, usual_extent(data.images))
    return model.fit(torch.tensor(data.images), torch.tensor(data.labels))


def _distort(images: Tensor) -> Tensor:
    """Small affine and elastic changes, rounded to whole grey levels as real images are."""
    count = int(DISTORTED * len(images))
    part = images[:count, None].float()
    moved = warp(part, [[0.06, 0.09, 0.025], [0.06, 0.04, 0.025]], 0.04, "bicubic")[:, 0].clamp(
        0, 255
    )
    return torch.cat([(moved * (moved > 6)).round(), images[count:]])


def _curious(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    loss = policies.learned(model, known, rng)
    bold = 1 + 5 * (torch.rand(len(loss), 1) < 0.05)
    return loss * torch.exp(CURIOSITY * bold * torch.randn_like(loss))


def _episode_loss(
    model: FovealModel,
    policy: policies.Policy,
    images: Tensor,
    labels: Tensor,
    rng: np.random.Generator,
) -> Tensor:
    """Cross-entropy after each fixation; and, where gains are predicted, their error."""
    total = torch.zeros(())
    steps = zip(range(LONGEST), explore(model, policy, images, CERTAIN, rng), strict=False)
    for _, (active, before, after) in steps:
        total = total + F.cross_entropy(after.logits, labels[active], reduction="sum")
        if before.gains.shape[1]:
            old, new = before.log_q.detach(), after.log_q.detach()
            doubt = entropy(old)
            learnt = (new.exp() * (new - old)).sum(1) / doubt
            hoped = (before.gains * (after.read & ~before.read)).sum(1)
            # The Poisson deviance: least at the mean, and tolerant of a rare large surprise.
            total = total + (doubt.sqrt() * (hoped - learnt.clamp(max=8) * hoped.log())).sum()
    return total / len(images)


def _scattered_loss(model: HierarchicalCNN, images: Tensor, labels: Tensor) -> Tensor:
    """Any number of random fixations, as in the paper, and the start of any class's trajectory."""
    pyramid, n = model.pyramid, len(images)
    chance = pyramid.fixations ** (-0.3 - torch.rand(n, 1))
    order = model.routes.cpu().argsort(1)[torch.randint(len(model.routes), (n,))]
    visited = (torch.rand(n, pyramid.fixations) < chance) | (
        order < torch.randint(1, LONGEST, (n, 1))
    )
    image, fixation = visited.nonzero().T
    read = torch.zeros(len(images), pyramid.triplets, 1)
    read[image[:, None], pyramid.paths[fixation]] = 1
    return F.cross_entropy(model(pyramid.transform(images) * read), labels)


def network_job(
    kind: str, train: Labelled, held_out: Labelled, start: str | None = None
) -> Job[Any]:
    """For the model `kind`, "learned" or "cnn": new, or from the weights `start`."""
    planner = fit_gaussian(train)
    network = Learned if kind == "learned" else HierarchicalCNN
    model = network.for_training(start) if start else network(**planner.settings)
    if (model.pyramid.shape, model.classes) != (planner.pyramid.shape, planner.classes):
        raise InputError("the weights to start from are for other classes, or another image size")
    model.prototypes[:], model.routes[:] = planner.prototypes, planner.routes
    images, labels = torch.tensor(train.images), torch.tensor(train.labels)

    def batch(size: int) -> tuple[Tensor, Tensor]:
        index = torch.randint(len(labels), (size,))
        return _distort(images[index]), labels[index]

    def losses(model: FovealModel, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            if isinstance(model, HierarchicalCNN):
                followed = _episode_loss(model, policies.pre_processed, *batch(CNN_EPISODES), rng)
                yield 0.1 * followed + _scattered_loss(model, *batch(SCATTERED))
            else:
                yield _episode_loss(model, _curious, *batch(EPISODES), rng)

    def validate(model: FovealModel) -> dict[str, float]:
        model.most_fixations = Learned.most_fixations  # an unsure model would take minutes
        unseen = torch.tensor(held_out.images), torch.tensor(held_out.labels)
        (result,), _ = score(model, policies.POLICIES[model.policy], *unseen, [model.threshold])
        return {"accuracy": result.accuracy, "compression": result.compression}

    return Job(model, losses, validate, 2.5e-3 if start else 5e-3)
