"""Training the ventricle's segmenter on stills with masks, laid out as CAMUS's are."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.conversion import to_lines
from sonoloop.files.blame import blaming
from sonoloop.files.collection import load_recording
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.survey import survey
from sonoloop.lines.networks.segmenter import SIDE, Segmenter, blurred
from sonoloop.lines.networks.view import fill_gaps
from sonoloop.lines.training.exams import Library, another_probe, another_scanner, fired_lines
from sonoloop.training.augment import sometimes, uniform
from sonoloop.training.fit import Job

STRUCTURES = 1, 2, 3  # the values of the cavity, its wall and the atrium in a mask
NEIGHBOURS_WEIGHT = 0.4  # of the wall and the atrium in the loss
LOOPS_WEIGHT = 0.7


def read_labels(path: Path) -> np.ndarray:
    """The mask `NAME_gt.png` of the still `NAME.png`."""
    with blaming(mask := path.with_stem(f"{path.stem}_gt"), "a mask"):
        return read_picture(mask)


def read_mask(path: Path) -> np.ndarray:
    """Where the ventricle's cavity is in the still `path`."""
    return read_labels(path) == STRUCTURES[0]


def read_outlined(path: Path) -> np.ndarray:
    """uint8 (4, depth, line): a still on its lines, then each of `STRUCTURES`, from 0 to 255."""
    found, labels = survey(path), read_labels(path)
    with blaming(path, "a still with a mask"):
        if labels.shape != found.preview.shape:
            raise ValueError("its mask must be one grey picture of the same size")
    convert = to_lines(found.geometry, (SIDE, SIDE), found.usable)
    layers = [found.preview, *(255 * (labels == value) for value in STRUCTURES)]
    return np.rint([convert(layer) for layer in layers]).astype(np.uint8)


def read_lines(path: Path, geometry: str | None = None) -> np.ndarray:
    """A recording on its lines, as uint8 (time, depth, line)."""
    return np.rint(255 * load_recording(path, geometry).lines((SIDE, SIDE))).astype(np.uint8)


def dice(found: Tensor, truth: Tensor) -> Tensor:
    """The overlap (n,) of masks (n, row, column), from 0 to 1."""
    return 2 * (found * truth).sum((1, 2)) / ((found + truth).sum((1, 2)) + 1e-6)


def _as_reconstructed(images: Tensor) -> Tensor:
    """Half of the images as an agent knows them: from some of their lines, and smoother."""
    n, device = len(images), images.device
    guess = fill_gaps(images, fired_lines(images, 12))
    smooth = F.avg_pool2d(guess[:, None], (3, 5), 1, (1, 2), count_include_pad=False)[:, 0]
    guess = guess.lerp(smooth, uniform(n, 0, 1.2, device).clamp(max=1))
    return torch.where(sometimes(n, 0.5, device), guess, images)


@torch.no_grad()
def _self_labelled(segmenter: Segmenter, moments: Tensor) -> Tensor:
    """Frames of loops in the form of outlined stills, with the segmenter's own outlines.

    Away from the ventricle a frame is replaced by an earlier one, since an agent that scans for
    the ventricle lets those lines go stale.
    """
    now, earlier = moments.unbind(1)
    labels = blurred(segmenter.structures(now)).sigmoid()
    crossing = (labels[:, 0].round().mean(1, keepdim=True) > 0.06).float()
    near = F.avg_pool1d(F.max_pool1d(crossing, 11, 1, 5), 7, 1, 3, count_include_pad=False)
    return torch.cat([earlier.lerp(now, near)[:, None], labels], 1)


def segmenter_job(
    segmenter: Segmenter,
    train: np.ndarray,
    held_out: np.ndarray,
    loops: Sequence[np.ndarray] = (),
    batch: int = 10,
) -> Job[Segmenter]:
    """`train` and `held_out` are stacks from `read_outlined`, and `loops` from `read_lines`.

    The loops have no masks. They teach the segmenter to give a changed frame the outline that it
    gives the frame itself.
    """
    count = segmenter.settings["structures"]

    def losses(segmenter: Segmenter, rng: np.random.Generator) -> Iterator[Tensor]:
        device = segmenter.device
        stills = torch.from_numpy(train[:, : 1 + count]).to(device)
        library = Library.of([loops], device) if loops else None
        # A structure that no mask has is not learnt. A sector's samples widen with depth.
        weights = stills[:, 1:].amax((0, 2, 3)).sign() * NEIGHBOURS_WEIGHT
        weights[0] = 1
        width = torch.linspace(0.3, 2, SIDE, device=device)[:, None]
        while True:
            examples = stills[torch.randint(len(stills), (batch,), device=device)] / 255
            if library is not None:
                unmarked = _self_labelled(segmenter, library.draw(-(-batch // 2), 2, rng))
                examples = torch.cat([examples, unmarked])
            examples = another_probe(examples)
            images, masks = _as_reconstructed(another_scanner(examples[:, 0])), examples[:, 1:]
            odds = blurred(segmenter.structures(images))
            errors = F.binary_cross_entropy_with_logits(odds, masks, width, reduction="none")
            each = errors.mean((2, 3)) @ weights
            overlap = dice(odds[:batch, 0].sigmoid(), masks[:batch, 0])
            loss = each[:batch].mean() - 0.3 * overlap.mean()
            yield loss + LOOPS_WEIGHT * each[batch:].mean() if loops else loss

    @torch.no_grad()
    def validate(segmenter: Segmenter) -> dict[str, float]:
        images, masks = (torch.from_numpy(held_out[:, :2]) / 255).unbind(1)
        found = (segmenter(images).cpu() > 0).float()
        return {"dice": dice(found, masks.round()).mean().item()}

    return Job(segmenter, losses, validate, 2e-3)
