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
from sonoloop.haze.rf import PEAK, checked_rf, standardise
from sonoloop.haze.rf_priors import RFPriors, compand, expand
from sonoloop.haze.training import simulate
from sonoloop.haze.training.repeatable import same_draws
from sonoloop.training.augment import uniform
from sonoloop.training.fit import Job
from sonoloop.training.priors import prior_loss

SMALLEST_PATCH, LARGEST_PATCH = (64, 48), (128, 64)  # samples and lines
FRAME, FRAMES_A_LOOP, HAZE_FRAMES = (1024, 128), 8, 150  # that are simulated
LEVELS = -48, -42, -36, -30, -24, -18  # of haze, in dB relative to the tissue's peak
CLEAR_SHARE = 0.2  # of sums that get no haze
GAINS = -3, -2, -1, 0, 1, 2  # of tissue, in dB
VALIDATION_PATCHES = 64
HARMLESS_SHARE = 0.015  # of a frame's power: about what haze at -39 dB has in a simulated heart


def _recorded(rf: np.ndarray, size: Callable[[np.ndarray], float]) -> list[np.ndarray]:
    frames = [standardise(frame)[0] for frame in checked_rf(rf)]
    if any(np.less(frame.shape, SMALLEST_PATCH).any() for frame in frames):
        samples, lines = SMALLEST_PATCH
        raise InputError(f"RF frames need at least {samples // 4} cycles and {lines} lines")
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


class Patches:
    """Cuts random patches out of `frames` of any sizes, on `device`."""

    def __init__(
        self,
        frames: Sequence[np.ndarray],
        decibels: Sequence[float],
        shape: Sequence[int],
        device: torch.device,
    ) -> None:
        flat = np.concatenate([frame.ravel() for frame in frames], dtype=np.float32)
        self.values, self.shape = torch.from_numpy(flat).to(device), shape
        self.sizes = torch.tensor([frame.shape for frame in frames], device=device)
        self.starts = self.sizes.prod(1).cumsum(0) - self.sizes.prod(1)
        self.gains = 10 ** (torch.tensor(decibels, device=device) / 20)

    def draw(self, count: int) -> Tensor:
        """Companded patches (count, 1, sample, line), at random gains, signs and mirrorings."""
        with torch.device(self.values.device):
            frame = torch.randint(len(self.sizes), (count, 1, 1))
            rows, columns = (
                (uniform(count, 0, 1) * (size - side + 1)).long().minimum(size - side)
                + torch.arange(side)
                for size, side in zip(self.sizes[frame].unbind(-1), self.shape, strict=True)
            )
            columns = torch.where(uniform(count, 0, 1) < 0.5, columns, columns.flip(2))
            places = self.starts[frame] + rows.mT * self.sizes[frame][..., 1] + columns
            gain = self.gains[torch.randint(len(self.gains), (count, 1, 1))]
            return compand(gain * uniform(count, -1, 1).sign() * self.values[places])[:, None]


class Mixtures:
    """Patches of tissue and of haze. They are independent, so any two sum to a hazy patch."""

    def __init__(
        self, tissue: Sequence[np.ndarray], haze: Sequence[np.ndarray], device: torch.device
    ) -> None:
        shape = np.min([LARGEST_PATCH, *(frame.shape for frame in (*tissue, *haze))], 0).tolist()
        self.tissue = Patches(tissue, GAINS, shape, device)
        self.haze = Patches(haze, LEVELS, shape, device)

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Companded sums (count, 1, sample, line), their two parts stacked, and haze alone."""
        x, h = self.tissue.draw(count), self.haze.draw(count)
        hazy = torch.rand(count, 1, 1, 1, device=x.device) > CLEAR_SHARE
        parts = torch.stack([x, h * hazy])
        return compand(expand(parts).sum(0)), parts, h


def guess_loss(guess: Tensor, parts: Tensor) -> Tensor:
    """The logarithm makes a patch with faint haze count as much as one with thick haze."""
    return ((guess - parts).square().mean((0, 2, 3, 4)) + 1e-3).log().mean()


def rf_job(
    priors: RFPriors,
    tissue: Sequence[np.ndarray],
    haze: Sequence[np.ndarray],
    unseen: Sequence[np.ndarray],
    batch: int,
) -> Job[RFPriors]:
    """`unseen` is tissue to validate on. Each step sees `batch` patches of each kind."""
    priors.settings["harmless_share"] = HARMLESS_SHARE

    def loss(priors: RFPriors, mixtures: Mixtures, count: int) -> Tensor:
        y, parts, h = mixtures.draw(count)
        denoising = prior_loss(priors.tissue, parts[0]) + prior_loss(priors.haze, h)
        return denoising + guess_loss(priors.guess(y), parts)

    def losses(priors: RFPriors, rng: np.random.Generator) -> Iterator[Tensor]:
        mixtures = Mixtures(tissue, haze, priors.device)
        while True:
            yield loss(priors, mixtures, batch)

    def validate(priors: RFPriors) -> dict[str, float]:
        with same_draws(priors.device):
            mixtures = Mixtures(unseen, haze, priors.device)
            return {"loss": loss(priors, mixtures, max(batch, VALIDATION_PATCHES)).item()}

    return Job(priors, losses, validate, 4e-3)
