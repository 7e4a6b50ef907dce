"""Training the B-mode estimator."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.errors import InputError
from sonoloop.haze.network import HazeEstimator, limit_edges, walls
from sonoloop.haze.training.examples import Examples
from sonoloop.haze.training.repeatable import same_draws
from sonoloop.haze.training.scenes import Scenes, draw_scenes
from sonoloop.training.fit import Job

SHARES = 0.26, 0.14, 0.3, 0.15  # of a batch, for each field of `Examples`
MADE_UP = 0.15  # the rest of a batch
VISIBLE = 0.08  # grey level: a fainter floor counts for less, since little is at stake there
# Set so that the terms are of one size, and an echo that is lost costs more than haze that is left.
WEIGHTS = {
    "blood": 0.7,  # cross-entropy where there is only blood
    "tissue": 0.7,  # and where there is tissue
    "level": 5.0,  # error of the haze's grey level
    "left": 10.0,  # error of what is removed over blood
    "mass": 20.0,  # the same under a mass, which must keep its contrast
    "lost": 20.0,  # what is removed from tissue, beyond the haze that was put on it
    "elsewhere": 3.0,  # error of what is removed where there is no label
    "heart": 0.5,  # cross-entropy of the view
}
SMOOTHING = 0.01  # of the heart's label, which keeps its log-odds bounded
VALIDATION_SCENES = 4  # batches


def _batch(examples: Sequence[Tensor], size: int) -> Scenes:
    hazy, clean, outlined, other = (
        kind[torch.randint(len(kind), (round(size * share),), device=kind.device)]
        if len(kind)
        else kind
        for kind, share in zip(examples, SHARES, strict=True)
    )
    return draw_scenes(hazy, torch.cat([clean, outlined]), other, round(size * MADE_UP))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean over scenes of each one's weighted mean. A scene with few marks counts for less."""
    return ((values * weights).sum((1, 2)) / (weights.sum((1, 2)) + 10)).mean()


def _losses(estimator: HazeEstimator, scenes: Scenes) -> dict[str, Tensor]:
    level, blood_logit, proposal, heart_logit = estimator(scenes.images)
    removed = limit_edges(proposal, walls(scenes.images))
    stake = (scenes.level / VISIBLE).clamp(max=1)
    blood, tissue = scenes.blood * stake, scenes.tissue * stake
    unlabelled = (1 - scenes.blood - scenes.tissue).relu() * scenes.known * stake
    miss = (removed - scenes.level).abs()
    label = scenes.heart * (1 - 2 * SMOOTHING) + SMOOTHING
    terms = {
        "blood": _mean(F.softplus(-blood_logit), blood),
        "tissue": _mean(F.softplus(blood_logit), tissue),
        "level": _mean((level - scenes.level).abs(), blood),
        "left": _mean(miss, blood * (1 - scenes.mass)),
        "mass": _mean(miss.lerp((removed - scenes.level).relu(), 0.5), scenes.mass * scenes.blood),
        "lost": _mean((removed - scenes.added).relu(), tissue),
        "elsewhere": _mean((removed - scenes.added).abs(), unlabelled),
        "heart": F.binary_cross_entropy_with_logits(heart_logit, label),
    }
    total = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()
    return {"loss": total, **terms}


def bmode_job(
    estimator: HazeEstimator, train: Examples, held_out: Examples, batch: int
) -> Job[HazeEstimator]:
    """Each step sees about `batch` scenes."""
    if not len(train.hazy):
        raise InputError("no loop has a NAME-regions.npz (frames, septum, cavity) beside it")

    def losses(estimator: HazeEstimator, rng: np.random.Generator) -> Iterator[Tensor]:
        examples = [torch.from_numpy(kind).to(estimator.device) for kind in train]
        while True:
            yield _losses(estimator, _batch(examples, batch))["loss"]

    def validate(estimator: HazeEstimator) -> dict[str, float]:
        examples = [torch.from_numpy(kind).to(estimator.device) for kind in held_out]
        with same_draws(estimator.device):
            rows = [_losses(estimator, _batch(examples, batch)) for _ in range(VALIDATION_SCENES)]
        return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    return Job(estimator, losses, validate, 3e-3)
