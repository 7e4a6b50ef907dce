"""Training the two RF priors, on unpaired patches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.files.collection import load_recording
from sonoloop.files.rf import read_rf
from sonoloop.haze import simulate
from sonoloop.haze.rf import PEAK, RFPriors, checked_rf, compand, expand, standardise
from sonoloop.training.fit import Job
from sonoloop.training.priors import prior_loss, steady

PATCH, BATCH = (64, 48), 16
FRAME, FRAMES_A_LOOP, HAZE_FRAMES = (1024, 128), 8, 150  # that are simulated
LEVELS = -42, -36, -30, -24, -18  # of haze, in dB relative to the tissue's peak
CLEAR_SHARE = 0.2  # of sums that get no haze
GAINS = -3, -2, -1, 0, 1, 2  # of tissue, in dB


def _recorded(rf: np.ndarray, size: Callable[[np.ndarray], float]) -> list[np.ndarray]:
    frames = [standardise(frame)[0] for frame in checked_rf(rf)]
    if any(np.less(frame.shape, PATCH).any() for frame in frames):
        raise InputError(f"RF frames need at least {PATCH[0] // 4} cycles and {PATCH[1]} lines")
    return [frame / (size(frame) or 1) for frame in frames]


def tissue_frames(
    paths: Sequence[Path], geometry: str | None, axes: str | None
) -> list[np.ndarray]:
    """RF with a peak of 1: as recorded, or simulated from B-mode."""
    rng, frames = np.random.default_rng(0), []
    for path in paths:
        if (rf := read_rf(path, axes)) is not None:
            frames += _recorded(rf, lambda frame: float(np.percentile(abs(frame), PEAK)))
        else:
            loop, region = load_recording(path, geometry)
            maps = simulate.echogenicity(rng.choice(loop, FRAMES_A_LOOP), region, FRAME)
            kinds = cycle([simulate.tissue, simulate.rough_tissue])
            frames += [next(kinds)(amplitude, rng) for amplitude in maps]
    return frames


def haze_frames(paths: Sequence[Path], axes: str | None) -> list[np.ndarray]:
    """Haze of unit power: as recorded in `paths`, or else simulated."""
    rng, frames = np.random.default_rng(0), []
    for path in paths:
        if (rf := read_rf(path, axes)) is None:
            raise InputError(f"{path}: it is not RF")
        frames += _recorded(rf, np.std)
    return frames or [simulate.haze(FRAME, 0, rng) for _ in range(HAZE_FRAMES)]


def patches(
    frames: Sequence[np.ndarray],
    decibels: Sequence[float],
    count: int,
    rng: np.random.Generator,
) -> Tensor:
    cut = []
    for index in rng.integers(len(frames), size=count):
        top, left = rng.integers(np.subtract(frames[index].shape, PATCH) + 1)
        gain = rng.choice([-1, 1]) * 10 ** (rng.choice(decibels) / 20)
        patch = frames[index][top : top + PATCH[0], left : left + PATCH[1]]
        cut.append(gain * patch[:, :: rng.choice([-1, 1])])
    return compand(torch.tensor(np.stack(cut)[:, None], dtype=torch.float32))


def rf_job(
    priors: RFPriors,
    tissue: Sequence[np.ndarray],
    haze: Sequence[np.ndarray],
    unseen: Sequence[np.ndarray],
) -> Job[RFPriors]:
    """`unseen` is tissue to validate on."""
    held_out = patches(unseen, [0], 64, np.random.default_rng(0))

    def losses(priors: RFPriors, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            x, h = patches(tissue, GAINS, BATCH, rng), patches(haze, LEVELS, BATCH, rng)
            # The sources are independent, so any two patches sum to a hazy one.
            share = torch.rand(BATCH, 1, 1, 1) > CLEAR_SHARE
            parts = torch.stack([x, h * share]).to(priors.device)
            miss = priors.guess(compand(expand(parts).sum(0))) - parts
            guessing = (miss.square().mean((0, 2, 3, 4)) + 1e-3).log().mean()
            yield prior_loss(priors.tissue, x[::2]) + prior_loss(priors.haze, h[::3]) + guessing

    return Job(priors, losses, lambda trained: steady(trained.tissue, held_out), 4e-3)
