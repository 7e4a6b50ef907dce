"""Training the foveal networks, which learn on their own explorations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.errors import InputError
from sonoloop.files.labelled import Labelled
from sonoloop.fovea.agent import MODELS
from sonoloop.fovea.decode import score
from sonoloop.fovea.gaussian import fit_gaussian
from sonoloop.fovea.model import NONE
from sonoloop.fovea.networks import Learned
from sonoloop.fovea.policies import POLICIES
from sonoloop.fovea.training import strangers
from sonoloop.fovea.training.networks import NETWORKS, FovealNetwork, Hierarchy, Perceptron
from sonoloop.training.augment import uniform, warp
from sonoloop.training.fit import Job

CERTAIN, LONGEST = 0.015, 12  # nats and fixations at which an episode ends
DISTORTED = 0.9  # share of images
WIDTH, DEPTH = 288, 3  # of a new perceptron
CURIOSITY = 0.25  # noise on the logarithm of a fixation's worth
CNN_EPISODES = 1 / 20  # of the CNN's batch; the other images are each seen once
# As `Learned` describes them; chosen on held-out images of MNIST's training set.
CAUTION = {"threshold": 0.04, "useful_gain": 0.15, "none_bias": -1.0}
# Images of each other source in a batch, for each image of the training set:
EXTRA_KNOWN, EXTRA_UNKNOWN, TURNED, OBJECTS, NOISE = 0.03, 0.07, 0.01, 0.08, 0.01
COMPRESSION_WORTH = 0.4  # accuracy that a unit of compression buys, along the curve of thresholds
DECLINING_WORTH, VALIDATION_STRANGERS = 0.02, 300  # likewise, for made-up objects


def _distort(images: Tensor) -> Tensor:
    """Small changes of shape and of stroke, rounded to whole grey levels as real images are."""
    count = int(DISTORTED * len(images))
    moved = warp(images[:count, None], [[0.06, 0.09, 0.025], [0.06, 0.04, 0.025]], 0.04, "bicubic")
    bolder = uniform(count, -0.25, 0.25, images.device).exp()
    moved = 255 * (moved[:, 0] / 255).clamp(0, 1) ** bolder
    return torch.cat([(moved * (moved > 6)).round(), images[count:]])


def _entropy(log_q: Tensor) -> Tensor:
    return -(log_q.exp() * log_q).sum(-1)


@torch.no_grad()
def _episodes(network: FovealNetwork, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """After each fixation: what is read (step, image, triplet), and log q (step, image, class)."""
    n, device, fixations = len(coefficients), network.device, network.pyramid.fixations
    read = network.exposure.T[network.routes[-1, :1]].expand(n, -1)
    curiosity = CURIOSITY * (1 + 5 * (torch.rand(LONGEST, n, 1, device=device) < 0.05))
    active, reads, beliefs = torch.arange(n, device=device), [], []
    log_q = torch.zeros(n, len(network.prototypes), device=device)
    for step in range(min(LONGEST, fixations)):
        logits, gains = network(coefficients[active], known := read[active])
        reads.append(read)
        beliefs.append(log_q := log_q.index_copy(0, active, logits.log_softmax(1)))
        wish = network.preference(logits, gains, known)
        wish = wish * (curiosity[step, active] * torch.randn_like(wish)).exp()
        unvisited = 1 - known[:, -fixations:]  # a fixation's finest triplet is its alone
        exposed = network.exposure.T[(wish * unvisited).argmax(1)]
        read = read.index_copy(0, active, known.maximum(exposed))
        if device.type == "cpu":  # a GPU would lose more by waiting for the count than it saves
            active = active[_entropy(log_q[active]) >= CERTAIN]
            if not len(active):
                break
    return torch.stack(reads), torch.stack(beliefs)


def _episode_loss(network: FovealNetwork, coefficients: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy after each fixation; and, where gains are predicted, their error."""
    reads, log_q = _episodes(network, coefficients)
    doubt = _entropy(log_q)
    going = (doubt >= CERTAIN).cumprod(0)  # whether another fixation follows
    going[-1] = 0
    step, image = F.pad(going[:-1], (0, 0, 1, 0), value=1).nonzero().T
    read = reads[step, image]
    logits, gains = network(coefficients[image], read)
    total = F.cross_entropy(logits, labels[image], reduction="sum")
    if gains is not None:
        following = step + going[step, image]
        old, new, before = log_q[step, image], log_q[following, image], doubt[step, image]
        learnt = ((new.exp() * (new - old)).sum(1) / before.clamp(min=CERTAIN)).clamp(max=8)
        hoped = (gains * (reads[following, image] - read)).sum(1) + 1e-9
        # The Poisson deviance: least at the mean, and tolerant of a rare large surprise.
        total = total + (before.clamp(min=0).sqrt() * (hoped - learnt * hoped.log())).sum()
    return total / len(labels)


def _scattered_loss(network: FovealNetwork, coefficients: Tensor, labels: Tensor) -> Tensor:
    """Any number of random fixations, as in the paper, and the start of any class's trajectory."""
    fixations, n, device = network.pyramid.fixations, len(labels), network.device
    chance = fixations ** -uniform(n, 0.3, 1.3, device)[:, 0]
    order = network.routes.argsort(1)[torch.randint(len(network.routes), (n,), device=device)]
    visited = torch.rand(n, fixations, device=device) < chance
    visited |= order < torch.randint(1, LONGEST, (n, 1), device=device)
    read = (visited.float() @ network.exposure.T).clamp(max=1)
    return F.cross_entropy(network(coefficients, read)[0], labels)


def _network(kind: str, train: Labelled, start: str | None, extra: bool) -> FovealNetwork:
    """A network with the prototypes and routes of the Gaussian model of `train`."""
    planner = fit_gaussian(*train)
    network: FovealNetwork
    if start:
        network = NETWORKS[f"fovea-{kind}"].for_training(start)
        if extra and isinstance(network, Perceptron) and NONE not in network.settings["classes"]:
            network = network.declining(**CAUTION)
    elif kind == "learned":
        shape, classes = planner.pyramid.shape, [*train.classes, NONE]
        network = Perceptron(shape, classes, planner.extent, WIDTH, DEPTH, **CAUTION)
    else:
        network = Hierarchy(**planner.file.settings)
    named = [name for name in network.settings["classes"] if name != NONE]
    if (network.pyramid.shape, named) != (planner.pyramid.shape, planner.classes):
        raise InputError("the weights to start from are for other classes, or another image size")
    network.prototypes[: len(named)] = torch.tensor(planner.prototypes)
    # "None of these" follows the generic route, which is the last.
    network.routes[:] = torch.tensor(
        planner.routes.take(range(len(network.routes)), 0, mode="clip")
    )
    return network


def _batches(
    network: FovealNetwork, train: Labelled, extra: Labelled | None, size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The coefficients and labels of about `size` images at a time, on the network's device."""
    device, pyramid, none = network.device, network.pyramid, len(train.classes)
    declines = NONE in network.settings["classes"]
    sources = [(train.images, train.labels, 1.0)]
    if extra is not None:
        index = [train.classes.index(c) if c in train.classes else none for c in extra.classes]
        labels = np.array(index)[extra.labels]
        known = labels < none
        sources.append((extra.images[known], labels[known], EXTRA_KNOWN))
        sources.append((extra.images[~known], labels[~known], EXTRA_UNKNOWN * declines))
    turned = strangers.turned_images(train)
    sources.append((turned, np.full(len(turned), none), TURNED * declines))
    pool, answers = (
        torch.from_numpy(np.concatenate([source[part] for source in sources])).to(device)
        for part in (0, 1)
    )
    chances = np.concatenate([np.full(len(x), share / max(len(x), 1)) for x, _, share in sources])
    bounds = torch.from_numpy(chances.cumsum() / chances.sum()).to(device)
    # The transform is linear, so one matrix holds it.
    pixels = np.eye(pyramid.shape[0] * pyramid.shape[1], dtype=np.uint8).reshape(-1, *pyramid.shape)
    haar = torch.from_numpy(pyramid.transform(pixels)).flatten(1).to(device)
    while True:
        drawn = torch.searchsorted(bounds, torch.rand(size, device=device, dtype=bounds.dtype))
        drawn = drawn.clamp(max=len(pool) - 1)
        images = [_distort(pool[drawn].float())]
        if declines:
            images.append(strangers.objects(max(1, round(OBJECTS * size)), pyramid.shape, device))
            images.append(strangers.noise(max(1, round(NOISE * size)), pyramid.shape, device))
        batch = torch.cat(images).flatten(1)
        truth = F.pad(answers[drawn], (0, len(batch) - size), value=none)
        yield (batch @ haar).unflatten(1, (-1, 3)), truth


def network_job(
    kind: str,
    train: Labelled,
    held_out: Labelled,
    start: str | None = None,
    extra: Labelled | None = None,
    batch: int = 384,
) -> Job[Any]:
    """For the model `kind`, "learned" or "cnn": new, or from the weights `start`.

    `extra` holds more images. Those of a class that `train` lacks are "none of these".
    """
    if NONE in train.classes:
        raise InputError(f"{NONE!r} cannot be a class of the set: give such images with --extra")

    def losses(network: FovealNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        for coefficients, labels in _batches(network, train, extra, batch):
            if kind == "learned":
                yield _episode_loss(network, coefficients, labels)
            else:
                few = max(1, round(CNN_EPISODES * batch))
                followed = _episode_loss(network, coefficients[:few], labels[:few])
                yield 0.1 * followed + _scattered_loss(network, coefficients, labels)

    def validate(network: FovealNetwork) -> dict[str, float]:
        model = MODELS[kind](network.to_file())
        model.most_fixations = Learned.most_fixations  # an unsure model would take minutes
        (result,), _ = score(model, POLICIES[model.policy], *held_out[:2], [model.threshold])
        figures = {"accuracy": result.accuracy, "compression": result.compression}
        if len(unknown):
            labels = np.zeros(len(unknown), int)
            (result,), _ = score(model, POLICIES[model.policy], unknown, labels, [model.threshold])
            figures["declined"] = result.declined
        return figures

    def merit(figures: dict[str, float]) -> float:
        naming = figures["accuracy"] + COMPRESSION_WORTH * figures["compression"]
        return naming + DECLINING_WORTH * figures.get("declined", 0)

    network = _network(kind, train, start, extra is not None)
    unknown = np.empty((0, *train.images.shape[1:]))
    if NONE in network.settings["classes"]:
        unknown = strangers.objects(VALIDATION_STRANGERS, network.pyramid.shape, "cpu").numpy()
    return Job(network, losses, validate, 1e-3 if start else 5e-3, merit)
