"""Training the B-mode estimator: marked hazy frames, and clean frames with haze put on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.geometry import inside
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.collection import load_recording
from sonoloop.haze.bmode import Window
from sonoloop.haze.estimator import SIDE, HazeEstimator, blur
from sonoloop.training.augment import smooth_field, uniform, warp
from sonoloop.training.fit import Job

MARKED, CLEAN = 6, 4  # frames of each kind in a batch
DECADES = 4.0  # of power that the grey scale spans
DARK, BRIGHT = 0.05, 0.16  # in a clean frame, blood is below the one and tissue above the other
PLACE = torch.stack(torch.meshgrid(*[torch.linspace(-1, 1, SIDE)] * 2, indexing="ij"))


class Lessons(NamedTuple):
    """Each is (n, 3, SIDE, SIDE): the frame, then where blood is, then where tissue is."""

    marked: Tensor
    clean: Tensor


def load_lessons(paths: Sequence[Path], geometry: str | None = None) -> Lessons:
    """A loop with `NAME-regions.npz` beside it is hazy; one without is taken to be clean."""
    marked, clean = [], []
    for path in paths:
        frames, region = load_recording(path, geometry, thin=False)
        window = Window(inside(region, (frames.shape[1], frames.shape[2])))
        images = window.square(frames / np.float32(255))
        if not (notes := path.with_name(f"{path.stem}-regions.npz")).exists():
            smooth = blur(images := images[::3], 1.0)
            clean.append(torch.stack([images, smooth < DARK, smooth > BRIGHT], 1))
            continue
        with blaming(notes, "marked regions"), np.load(notes) as marks:
            blood, tissue = (window.square(marks[name] > 0) for name in ("cavity", "septum"))
            for shift in (-1, 0, 0, 1):  # a mark nearly holds for the frames beside it
                nearby = (marks["frames"].astype(int) + shift).clip(0, len(images) - 1)
                marked.append(torch.stack([images[nearby], blood, tissue], 1))
    if not marked:
        raise InputError("no loop has a NAME-regions.npz (frames, septum, cavity) beside it")
    return Lessons(torch.cat(marked), torch.cat(clean or [marked[0][:0]]))


def _field(count: int, cells: int) -> Tensor:
    return smooth_field(count, cells, (SIDE, SIDE))


def add_haze(images: Tensor, level: Tensor) -> Tensor:
    """Adds, in power, a speckled cloud of grey `level` (n, 1, 1) that fades with depth."""
    n, (down, across) = len(images), PLACE
    cloud = torch.exp(-(((down - uniform(n, -0.8, -0.2)) / uniform(n, 0.4, 0.9)) ** 2))
    fan = (0.75 * (down + 1.02) - across.abs()).mul(40).clamp(0, 1)
    haze = level * cloud * (1 + 0.25 * _field(n, 5)) + 0.12 * blur(torch.randn(n, SIDE, SIDE), 0.7)
    power = 10 ** (DECADES * images) + 10 ** (DECADES * haze.clamp(0, 1) * fan) - 1
    return (power.log10() / DECADES).clamp(0, 1)


def _varied(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Another view and gain, and sometimes a mass in the blood."""
    n = len(batch)
    batch = torch.where(uniform(n, 0, 1)[..., None] < 0.1, batch.flip(3), batch)
    images, blood, tissue = warp(batch, [[0.12, 0.07, 0.07], [0.07, 0.12, 0.07]], 0.035).unbind(1)
    images = uniform(n, 0.7, 1.35) * images.clamp(min=0) ** uniform(n, 0.7, 1.3)
    images = images * (1 + 0.12 * _field(n, 4))
    site = torch.multinomial((blur(blood * (images > 0), 3) ** 4).flatten(1) + 1e-9, 1)[:, 0]
    distance = (PLACE - PLACE.flatten(1)[:, site].T[..., None, None]).norm(dim=1)
    radius = uniform(n, 0.02, 0.15)
    mass = ((radius - distance) * SIDE / 2).clamp(0, 1) * (uniform(n, 0, 1) < 0.4)
    images = images + mass * uniform(n, 0.1, 0.35) * (1 + uniform(n, 0, 0.3) * _field(n, 48))
    # A small mass stands above the floor anyway; a large one is floor, and must count as tissue.
    large = mass * (radius > 0.075)
    return images.clamp(0, 1), blood * (1 - large), torch.maximum(tissue, large)


def _loss(estimator: HazeEstimator, images: Tensor, blood: Tensor, tissue: Tensor) -> Tensor:
    """Cross-entropy for each frame, where there is a floor to decide about."""
    images, blood, tissue = (x.to(estimator.device) for x in (images, blood, tissue))
    level, odds = estimator(images)
    stake = (level / 0.08).clamp(max=1)
    return torch.stack(
        [
            (F.softplus(sign * odds) * mask * stake).sum((1, 2)) / ((mask * stake).sum((1, 2)) + 30)
            for sign, mask in ((-1, blood), (1, tissue))
        ]
    ).mean(0)


def bmode_job(estimator: HazeEstimator, train: Lessons, held_out: Lessons) -> Job[HazeEstimator]:
    def losses(estimator: HazeEstimator, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            marked = train.marked[rng.integers(len(train.marked), size=MARKED)]
            clean = train.clean[rng.permutation(len(train.clean))[:CLEAN]]
            batch = torch.cat([marked, clean])
            level = uniform(len(batch), -0.1, 0.55)
            level[:MARKED] -= 0.25
            batch[:, 0] = add_haze(batch[:, 0], level)
            yield _loss(estimator, *_varied(batch)).mean()

    def validate(estimator: HazeEstimator) -> dict[str, float]:
        return {"loss": _loss(estimator, *held_out.marked[::3].unbind(1)).mean().item()}

    return Job(estimator, losses, validate, 3e-3)
