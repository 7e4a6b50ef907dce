"""Algorithm 2 for many images at once, and its score."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.fovea.policies import Policy, choose
from sonoloop.information.objectives import entropy

TRIPLETS_AT_ONCE = 1_200_000


class Score(NamedTuple):
    threshold: float
    accuracy: float
    compression: float
    fixations: float


def undecided(model: FovealModel, known: Knowledge, threshold: float) -> Tensor:
    """Which images need another fixation. All have had the same number."""
    spent = known.visited[0].sum() >= min(model.most_fixations, model.pyramid.fixations)
    return (entropy(known.logits.detach().double().log_softmax(1)) >= threshold) & ~spent


def explore(
    model: FovealModel, policy: Policy, images: Tensor, threshold: float, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Knowledge, Knowledge]]:
    """Yields the indices of the images still explored, and their knowledge before and after."""
    coefficients = model.pyramid.transform(images)
    active, before = torch.arange(len(images)), model.ignorance(len(images))
    while len(active):
        fixation = choose(policy, model, before, rng)
        triplets = coefficients[active[:, None], model.pyramid.paths[fixation]]
        after = model.look(before, fixation, triplets)
        yield active, before, after
        going = undecided(model, after, threshold).nonzero()[:, 0]
        active, before = active[going], after.select(going)


@torch.no_grad()
def score(
    model: FovealModel,
    policy: Policy,
    images: Tensor,
    labels: Tensor,
    thresholds: Sequence[float],
    seed: int = 0,
) -> tuple[list[Score], float]:
    """A score for each threshold, from one exploration to the lowest; and its ms an image."""
    start, rng = perf_counter(), np.random.default_rng(seed)
    totals = torch.zeros(len(thresholds), 3, dtype=torch.float64)
    size = max(1, TRIPLETS_AT_ONCE // model.pyramid.triplets)
    for part, truth in zip(images.split(size), labels.split(size), strict=True):
        open_ = torch.ones(len(thresholds), len(part), dtype=torch.bool)
        for count, (active, _, known) in enumerate(
            explore(model, policy, part, min(thresholds), rng), 1
        ):
            going = torch.stack([undecided(model, known, threshold) for threshold in thresholds])
            right = known.logits.argmax(1) == truth[active]
            outcome = torch.stack([right, known.read.sum(1), torch.full_like(active, count)], 1)
            totals += (open_[:, active] & ~going).double() @ outcome.double()
            open_[:, active] &= going
    scores = [
        Score(threshold, right, model.pyramid.compression(read), fixations)
        for threshold, (right, read, fixations) in zip(
            thresholds, (totals / len(images)).tolist(), strict=True
        )
    ]
    return scores, 1e3 * (perf_counter() - start) / len(images)
