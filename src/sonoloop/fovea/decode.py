"""Algorithm 2 for many images at once, and its score."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sonoloop.fovea.model import NONE, FovealModel, Knowledge
from sonoloop.fovea.policies import Policy, choose

TRIPLETS_AT_ONCE = 1_200_000


class Score(NamedTuple):
    """Averages over a set of images. One that is declined counts against `accuracy`."""

    threshold: float
    accuracy: float
    compression: float
    fixations: float
    declined: float  # the share that got the answer "none of these"


def undecided(model: FovealModel, known: Knowledge, threshold: float | np.ndarray) -> np.ndarray:
    """Which images need another fixation. All have had the same number."""
    spent = known.visited[0].sum() >= min(model.most_fixations, model.pyramid.fixations)
    return (model.doubt(known, float(np.min(threshold))) >= threshold) & ~spent


def explore(
    model: FovealModel,
    policy: Policy,
    images: np.ndarray,
    threshold: float,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, Knowledge]]:
    """After each fixation, yields the indices of the images that had it, and what is known."""
    coefficients = model.pyramid.transform(images)
    active, known = np.arange(len(images)), model.ignorance(len(images))
    while len(active):
        fixation = choose(policy, model, known, rng)
        triplets = coefficients[active[:, None], model.pyramid.paths[fixation]]
        known = model.look(known, fixation, triplets)
        yield active, known
        going = undecided(model, known, threshold)
        active, known = active[going], known.select(going)


def score(
    model: FovealModel,
    policy: Policy,
    images: np.ndarray,
    labels: np.ndarray,
    thresholds: Sequence[float],
    seed: int = 0,
) -> tuple[list[Score], float]:
    """A score for each threshold, from one exploration to the lowest; and its ms an image."""
    start, rng = perf_counter(), np.random.default_rng(seed)
    totals, limits = np.zeros((len(thresholds), 4)), np.array(thresholds)[:, None]
    declining = np.array(model.classes) == NONE
    size = max(1, TRIPLETS_AT_ONCE // model.pyramid.triplets)
    for first in range(0, len(images), size):
        part, truth = images[first : first + size], labels[first : first + size]
        waiting = np.ones((len(thresholds), len(part)), bool)
        steps = explore(model, policy, part, min(thresholds), rng)
        for count, (active, known) in enumerate(steps, 1):
            going, answer = undecided(model, known, limits), known.logits.argmax(1)
            read, fixations = known.read.sum(1), np.full_like(active, count)
            outcome = np.stack([answer == truth[active], read, fixations, declining[answer]], 1)
            totals += (waiting[:, active] & ~going) @ outcome
            waiting[:, active] &= going
    scores = [
        Score(threshold, right, model.pyramid.compression(read), fixations, declined)
        for threshold, (right, read, fixations, declined) in zip(
            thresholds, (totals / len(images)).tolist(), strict=True
        )
    ]
    return scores, 1e3 * (perf_counter() - start) / len(images)
