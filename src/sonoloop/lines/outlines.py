"""Training the ventricle's segmenter on stills with masks, laid out as CAMUS's are."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.conversion import to_lines
from sonoloop.files.blame import blaming
from sonoloop.files.stills import read_picture
from sonoloop.files.survey import survey
from sonoloop.lines.ventricle import SIDE, Segmenter
from sonoloop.training.augment import smooth_field, uniform, warp
from sonoloop.training.fit import Job

VENTRICLE = 1  # its value in a mask
BATCH = 10


def read_mask(path: Path) -> np.ndarray:
    """The ventricle in `NAME_gt.png`, for the still `NAME.png`."""
    with blaming(mask := path.with_stem(f"{path.stem}_gt"), "a mask"):
        return read_picture(mask) == VENTRICLE


def load_outlined(paths: Iterable[Path]) -> Tensor:
    """(n, 2, depth, line): each still on its lines, then its ventricle."""
    pairs = []
    for path in paths:
        found = survey(path)
        convert = to_lines(found.geometry, (SIDE, SIDE), found.usable)
        pairs.append([convert(found.preview) / 255, convert(read_mask(path))])
    return torch.from_numpy(np.array(pairs))


def _varied(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Other views, darker and starker scanners, and the blur of a reconstruction."""
    n = len(pairs)
    images, masks = warp(pairs, [[0.14, 0.08, 0.12], [0.04, 0.1, 0.05]], 0.03).unbind(1)
    images = images * (1 + 0.2 * smooth_field(n, 4, (SIDE, SIDE)))
    black = uniform(n, -0.15, 0.22).clamp(min=0)
    images = uniform(n, 0.7, 1.4) * ((images - black) / (1 - black)).clamp(0, 1) ** uniform(
        n, 0.8, 1.6
    )
    blurred = F.avg_pool2d(images[:, None], (3, 5), 1, (1, 2))[:, 0]
    return images.lerp(blurred, uniform(n, -0.5, 1.5).clamp(0, 1)).clamp(0, 1), masks


def dice(found: Tensor, truth: Tensor) -> Tensor:
    return 2 * (found * truth).sum((1, 2)) / ((found + truth).sum((1, 2)) + 1e-6)


def segmenter_job(segmenter: Segmenter, train: Tensor, held_out: Tensor) -> Job[Segmenter]:
    def losses(segmenter: Segmenter, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            images, masks = _varied(train[rng.integers(len(train), size=BATCH)])
            odds = segmenter(images).cpu()
            yield (
                F.binary_cross_entropy_with_logits(odds, masks)
                - 0.5 * dice(odds.sigmoid(), masks).mean()
            )

    def validate(segmenter: Segmenter) -> dict[str, float]:
        found = segmenter(held_out[:, 0]).cpu() > 0
        return {"dice": dice(found.float(), held_out[:, 1].round()).mean().item()}

    return Job(segmenter, losses, validate, 3e-3)
