"""Training the ventricle's segmenter on stills with masks, laid out as CAMUS's are."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.conversion import to_lines
from sonoloop.files.blame import FileError, blaming
from sonoloop.files.collection import load_recording
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.survey import survey
from sonoloop.lines.networks.segmenter import SIDE, Segmenter
from sonoloop.training.augment import smooth_field, uniform, warp
from sonoloop.training.fit import Job

VENTRICLE = 1  # its value in a mask
TONES = 0.75, 1, 1.3  # gammas
CONSISTENCY = 2.0  # the weight of agreement between two views of a frame


def read_mask(path: Path) -> np.ndarray:
    """The ventricle in `NAME_gt.png`, for the still `NAME.png`."""
    with blaming(mask := path.with_stem(f"{path.stem}_gt"), "a mask"):
        return read_picture(mask) == VENTRICLE


def read_outlined(path: Path) -> np.ndarray:
    """float32 (2, depth, line) in [0, 1]: a still on its lines, then its ventricle."""
    found, mask = survey(path), read_mask(path)
    if mask.shape != found.preview.shape:
        raise FileError(path, "its mask must be one grey picture of the same size")
    convert = to_lines(found.geometry, (SIDE, SIDE), found.usable)
    return np.stack([convert(found.preview) / 255, convert(mask)])


def read_lines(path: Path, geometry: str | None = None) -> np.ndarray:
    """A recording on its lines, as uint8 (time, depth, line)."""
    return np.rint(255 * load_recording(path, geometry).lines((SIDE, SIDE))).astype(np.uint8)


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
    """The overlap (n,) of masks (n, row, column), from 0 to 1."""
    return 2 * (found * truth).sum((1, 2)) / ((found + truth).sum((1, 2)) + 1e-6)


@torch.no_grad()
def label_loop(segmenter: Segmenter, loop: np.ndarray) -> Tensor:
    """(time, 2, depth, line): each frame of a uint8 `loop`, then its ventricle.

    The model-made label is averaged over tones and over nearby frames, so it jitters less than
    `segmenter` does.
    """
    frames = torch.from_numpy(loop) / 255
    chances = [
        torch.stack([segmenter(part**tone).sigmoid().cpu() for tone in TONES]).mean(0)
        for part in frames.split(32)
    ]
    steady = gaussian_filter1d(torch.cat(chances).numpy(), 1, 0, mode="nearest")
    return torch.stack([frames, torch.from_numpy(steady)], 1)


def _two_views(loops: Sequence[Tensor], count: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
    """Frames, the same as few lines would show them, and their labels.

    The second view is blurred in time and across lines, and stale away from the ventricle.
    """
    drawn = []
    for loop in (loops[i] for i in rng.integers(len(loops), size=count)):
        now, other = rng.integers(len(loop), size=2)
        frame, label = loop[now]
        around = loop[[max(now - 1, 0), min(now + 1, len(loop) - 1)], 0].mean(0)
        drawn.append(torch.stack([frame, label, around, loop[other, 0]]))
    frames, labels, around, stale = torch.stack(drawn).unbind(1)
    n = len(frames)
    soft = frames.lerp(around, uniform(n, 0, 0.7))
    soft = soft.lerp(F.avg_pool1d(soft, 5, 1, 2, count_include_pad=False), uniform(n, 0, 1))
    crossing = (labels.round().mean(1, keepdim=True) > 0.06).float()
    near = F.avg_pool1d(F.max_pool1d(crossing, 11, 1, 5), 7, 1, 3, count_include_pad=False)
    views = torch.stack([frames, stale.lerp(soft, near), labels], 1)
    frames, soft, labels = warp(views, [[0.07, 0.04, 0.06], [0.02, 0.05, 0.03]], 0.02).unbind(1)
    tone = uniform(n, 0.8, 1.25)
    return frames**tone, soft**tone, labels


def segmenter_job(
    segmenter: Segmenter,
    train: Tensor,
    held_out: Tensor,
    loops: Sequence[Tensor] = (),
    batch: int = 10,
) -> Job[Segmenter]:
    """`loops`, from `label_loop`, teach it to ignore speckle and what lies far from the walls."""

    def losses(segmenter: Segmenter, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            images, masks = _varied(train[rng.integers(len(train), size=batch)])
            odds = segmenter(images).cpu()
            loss = F.binary_cross_entropy_with_logits(odds, masks)
            if loops:
                *views, labels = _two_views(loops, -(-batch // 2), rng)
                both = segmenter(torch.cat(views)).cpu()
                loss = (loss + F.binary_cross_entropy_with_logits(both, labels.repeat(2, 1, 1))) / 2
                loss = loss + CONSISTENCY * F.l1_loss(*both.sigmoid().chunk(2))
            yield loss - 0.5 * dice(odds.sigmoid(), masks).mean()

    @torch.no_grad()
    def validate(segmenter: Segmenter) -> dict[str, float]:
        found = segmenter(held_out[:, 0]).cpu() > 0
        return {"dice": dice(found.float(), held_out[:, 1].round()).mean().item()}

    return Job(segmenter, losses, validate, 7e-4 if loops else 1.5e-3)
