"""Rules that choose the next fixation, for a batch of images. None returns to a visited one."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.information.objectives import OBJECTIVES, Objective, expected_loss

Policy = Callable[[FovealModel, Knowledge, np.random.Generator], Tensor]
"""Gives each fixation's loss, (batch, fixation). The least among the unvisited is taken."""

CACHE_NUMBERS = 600_000  # of log r at a time, so that the objectives work within the cache


def _parts(model: FovealModel, known: Knowledge) -> list[Knowledge]:
    size = max(1, CACHE_NUMBERS // (model.pyramid.fixations * len(model.classes) ** 2))
    return [known.select(slice(start, start + size)) for start in range(0, len(known.read), size)]


def look_ahead(
    objective: Objective, model: FovealModel, known: Knowledge, rng: np.random.Generator
) -> Tensor:
    """Algorithm 1: each fixation's loss, averaged over the class that the image may be."""
    parts = _parts(model, known)
    return torch.cat([expected_loss(objective, k.log_q, model.suppose(k), k.latest) for k in parts])


def sharp(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    """IGLB for the likeliest class alone."""
    losses = []
    for part in _parts(model, known):
        guess = part.logits.argmax(1)
        losses.append(-model.suppose(part)[torch.arange(len(guess)), :, guess, guess])
    return torch.cat(losses)


def pre_processed(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    """Follows the trajectory that was planned for the likeliest class."""
    return model.routes.cpu().argsort(1).float()[known.logits.argmax(1)]


def generic(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    """Follows one trajectory, whatever it sees."""
    return model.routes[-1].cpu().argsort().float().expand(known.visited.shape)


def random(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.random(known.visited.shape, np.float32))


def learned(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> Tensor:
    """The most predicted information for each newly read triplet."""
    if not known.gains.shape[1]:
        raise InputError("the learned policy needs the learned model")
    exposed = torch.zeros(model.pyramid.triplets, model.pyramid.fixations)
    exposed.scatter_(0, model.pyramid.paths.T, 1)
    unread = (~known.read).float()
    return -((known.gains.detach() * unread) @ exposed) / (unread @ exposed).clamp(min=1)


def choose(
    policy: Policy, model: FovealModel, known: Knowledge, rng: np.random.Generator
) -> Tensor:
    """The next fixation (batch,). Every policy starts at the head of the generic trajectory."""
    if not known.visited[0].any():
        return model.routes[-1, 0].cpu().expand(len(known.read))
    return policy(model, known, rng).masked_fill(known.visited, torch.inf).argmin(1)


POLICIES: dict[str, Policy] = {
    "learned": learned,
    **{name: partial(look_ahead, objective) for name, objective in OBJECTIVES.items()},
    "sharp-iglb": sharp,
    "pre-processed": pre_processed,
    "generic": generic,
    "random": random,
}
