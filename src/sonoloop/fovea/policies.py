"""Rules that choose the next fixation, for a batch of images. None returns to a visited one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from sonoloop.errors import InputError
from sonoloop.fovea.gaussian import GatedGaussian
from sonoloop.fovea.layers import worth
from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.information.objectives import OBJECTIVES, Objective, expected_loss

Policy = Callable[[FovealModel, Knowledge, np.random.Generator], np.ndarray]
"""Gives each fixation's loss, (batch, fixation). The least among the unvisited is taken."""

CACHE_NUMBERS = 600_000  # of log r at a time, so that the objectives work within the cache


def _in_parts(
    losses: Callable[[Knowledge], np.ndarray], model: FovealModel, known: Knowledge
) -> np.ndarray:
    size = max(1, CACHE_NUMBERS // (model.pyramid.fixations * len(model.classes) ** 2))
    parts = [known.select(slice(start, start + size)) for start in range(0, len(known.read), size)]
    if len(parts) == 1 or not isinstance(model, GatedGaussian):  # BLAS has threads of its own
        return np.concatenate([losses(part) for part in parts])
    with ThreadPoolExecutor(2) as pool:
        return np.concatenate([*pool.map(losses, parts)])


def look_ahead(
    objective: Objective, model: FovealModel, known: Knowledge, rng: np.random.Generator
) -> np.ndarray:
    """Algorithm 1: each fixation's loss, averaged over the class that the image may be."""
    return _in_parts(
        lambda part: expected_loss(objective, part.log_q, model.suppose(part), part.latest),
        model,
        known,
    )


def sharp(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> np.ndarray:
    """IGLB for the likeliest class alone."""

    def losses(part: Knowledge) -> np.ndarray:
        guess = part.logits.argmax(1)
        return -model.suppose(part)[np.arange(len(guess)), :, guess, guess]

    return _in_parts(losses, model, known)


def pre_processed(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> np.ndarray:
    """Follows the trajectory that was planned for the likeliest class."""
    return model.routes.argsort(1).astype(np.float32)[known.logits.argmax(1)]


def generic(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> np.ndarray:
    """Follows one trajectory, whatever it sees."""
    return np.broadcast_to(model.routes[-1].argsort().astype(np.float32), known.visited.shape)


def random(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> np.ndarray:
    """Any unvisited fixation, each as likely."""
    return rng.random(known.visited.shape, np.float32)


def learned(model: FovealModel, known: Knowledge, rng: np.random.Generator) -> np.ndarray:
    """The fixation of the greatest `worth`."""
    if not known.gains.shape[1]:
        raise InputError("the learned policy needs the learned model")
    return -worth(known.gains, (~known.read).astype(np.float32), model.pyramid.exposure)


def choose(
    policy: Policy, model: FovealModel, known: Knowledge, rng: np.random.Generator
) -> np.ndarray:
    """The next fixation (batch,). Every policy starts at the head of the generic trajectory."""
    if not known.visited[0].any():
        return np.full(len(known.read), model.routes[-1, 0])
    return np.where(known.visited, np.inf, policy(model, known, rng)).argmin(1)


POLICIES: dict[str, Policy] = {
    "learned": learned,
    **{name: partial(look_ahead, objective) for name, objective in OBJECTIVES.items()},
    "sharp-iglb": sharp,
    "pre-processed": pre_processed,
    "generic": generic,
    "random": random,
}
