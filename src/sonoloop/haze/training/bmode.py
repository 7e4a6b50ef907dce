"""Training the B-mode estimator."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.errors import InputError
from sonoloop.haze.network import HazeEstimator, thumbnail
from sonoloop.haze.training.examples import Examples
from sonoloop.haze.training.repeatable import same_draws
from sonoloop.haze.training.scenes import Scenes, draw_hearts, draw_others
from sonoloop.training.augment import sometimes, uniform
from sonoloop.training.fit import Job

SHARES = 0.42, 0.2, 0.38, 0.5  # of the batch size, for each field of `Examples`
MADE_UP = 0.3  # the same, for phantoms and pieces of hearts
VISIBLE = 0.08  # grey level: a fainter floor counts for less, since little is at stake there
WEIGHTS = {"blood": 1, "tissue": 1, "level": 8, "mass": 20, "view": 1}  # to bring them to one size
SMOOTHING = 0.005  # of the view's label, which keeps its log-odds bounded
# Drawing a batch costs as much as learning from it, so each is used again, later.
KEPT_BATCHES, KEPT_THUMBNAILS, THUMBNAILS_A_STEP = 32, 1024, 4  # all in batches
VALIDATION_BATCHES = 6

Views = tuple[Tensor, Tensor]  # thumbnails, and 1 for each that shows an apical heart


def _draw(examples: Sequence[Tensor], size: int) -> tuple[Scenes, Views]:
    def some(kind: Tensor, share: float) -> Tensor:
        return kind[torch.randint(len(kind), (round(size * share),))] if len(kind) else kind

    hazy, clean, outlined, other = map(some, examples, SHARES)
    hearts = draw_hearts(hazy, clear := torch.cat([clean, outlined]))
    others = draw_others(other, some(torch.cat([hazy, clear]), MADE_UP))
    thumbnails = torch.cat([thumbnail(hearts.images), others])
    heart = torch.arange(len(thumbnails), device=others.device) < len(hearts.images)
    return hearts, (thumbnails, heart.float())


def _varied(views: Sequence[Views]) -> Views:
    """Mirrored and regraded. A few are turned over, and then count as no heart."""
    thumbnails, heart = (torch.cat(parts) for parts in zip(*views, strict=True))
    n, device = len(heart), heart.device
    inverted = sometimes(n, 0.06, device)
    thumbnails = torch.where(inverted, thumbnails.flip(1), thumbnails)
    thumbnails = torch.where(sometimes(n, 0.5, device), thumbnails.flip(2), thumbnails)
    thumbnails = uniform(n, 0.6, 1.2, device) * thumbnails ** uniform(n, 0.8, 1.25, device)
    return thumbnails, heart * ~inverted[:, 0, 0]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean over scenes of each one's weighted mean. A scene with few marks counts for less."""
    return ((values * weights).sum((1, 2)) / (weights.sum((1, 2)) + 10)).mean()


def _losses(estimator: HazeEstimator, scenes: Scenes, views: Views) -> dict[str, Tensor]:
    level, blood_logit = estimator(scenes.images)
    stake = (scenes.level / VISIBLE).clamp(max=1)
    miss, label = level - scenes.level, views[1] * (1 - 2 * SMOOTHING) + SMOOTHING
    terms = {
        "blood": _mean(F.softplus(-blood_logit), scenes.blood * stake),
        "tissue": _mean(F.softplus(blood_logit), scenes.tissue * stake),
        "level": _mean(miss.abs(), scenes.blood * stake),
        # To dim a mass is twice as bad as to leave haze on it.
        "mass": _mean(torch.maximum(miss, -miss / 2), scenes.blood * scenes.mass),
        "view": F.binary_cross_entropy_with_logits(estimator.view(views[0]), label),
    }
    total = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()
    return {"loss": total, **terms}


def bmode_job(
    estimator: HazeEstimator, train: Examples, held_out: Examples, batch: int
) -> Job[HazeEstimator]:
    """Each step sees about `batch` hearts."""
    if not len(train.hazy):
        raise InputError("no loop has a NAME-regions.npz (frames, septum, cavity) beside it")

    def losses(estimator: HazeEstimator, rng: np.random.Generator) -> Iterator[Tensor]:
        examples = [torch.from_numpy(kind).to(estimator.device) for kind in train]
        scenes, views = deque[Scenes](maxlen=KEPT_BATCHES), deque[Views](maxlen=KEPT_THUMBNAILS)
        for step in count():
            if step % 2:
                hearts = Scenes(*(maps.flip(2) for maps in scenes[0]))
            else:
                hearts, fresh = _draw(examples, batch)
                scenes.append(hearts)
                views.append(fresh)
            seen = [views[i] for i in rng.integers(len(views), size=THUMBNAILS_A_STEP)]
            yield _losses(estimator, hearts, _varied(seen))["loss"]

    def validate(estimator: HazeEstimator) -> dict[str, float]:
        # What the held-out files lack is taken from the training ones.
        kinds = [a if len(a) else b for a, b in zip(held_out, train, strict=True)]
        examples = [torch.from_numpy(kind).to(estimator.device) for kind in kinds]
        with same_draws(estimator.device):
            rows = [_losses(estimator, *_draw(examples, batch)) for _ in range(VALIDATION_BATCHES)]
        return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    return Job(estimator, losses, validate, 3e-3)
