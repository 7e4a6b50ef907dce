"""Training clips: recordings and stills, seen through a changed probe, gain and frame rate.

Everything is batched, and stays on the device. A clip is a pure function of its dice and the time,
so a batch needs no other state.
"""

from collections.abc import Sequence
from math import log, pi, prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.files.collection import Recording

OTHER_SHARE, STILL_SHARE = 0.14, 0.06  # of clips, where there are such recordings
DICE = 224  # random numbers that describe a clip
LATTICE = 65  # points a side, between which a region's geometry is interpolated
MASS_CHANCE, MASSES = 0.25, 3  # that a clip has small still masses, and how many
SPECKLE_FRAMES = 64


class Dice:
    """Hands out each clip's random numbers in turn, shaped (clip, 1, 1) to scale its images."""

    def __init__(self, numbers: Tensor) -> None:
        self._numbers, self._used = numbers, 0

    def many(self, *shape: int) -> Tensor:
        """Uniform numbers (clip, *shape)."""
        self._used += (count := prod(shape))
        return self._numbers[:, self._used - count : self._used].reshape(-1, *shape)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        return low + (high - low) * self.many(1, 1)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(log(low), log(high)).exp()

    def normal(self, *shape: int) -> Tensor:
        return self.many(*(shape or (1, 1))).clamp(1e-3, 1 - 1e-3).logit() / 1.8  # near enough

    def chance(self, share: float | Tensor) -> Tensor:
        return self.many(1, 1) < share


class Clips(NamedTuple):
    frames: Tensor  # (time, clip, depth, line) in [0, 1]
    mass_rows: Tensor  # (clip, depth, MASSES): 1 where a still mass was added
    mass_lines: Tensor  # (clip, MASSES, line)
    mass_start: Tensor  # (clip, MASSES, 1): the frame in which each appears
    ended: Tensor  # (clip,): whether the recording has run out, and now plays backwards


class Footage:
    """Recordings, packed into a few tensors on one device."""

    def __init__(
        self, recordings: Sequence[Recording], others: Sequence[Recording], device: torch.device
    ) -> None:
        loops, stills = ([r for r in recordings if (len(r.frames) > 1) == x] for x in (True, False))
        kinds = (loops, 1 - OTHER_SHARE - STILL_SHARE), (others, OTHER_SHARE), (stills, STILL_SHARE)
        every = [recording for kind, _ in kinds for recording in kind]
        chances = np.array([share / len(kind) for kind, share in kinds for _ in kind])
        self.bounds = torch.tensor(chances.cumsum()[:-1] / chances.sum(), device=device).float()
        self.pixels = torch.cat([torch.tensor(r.frames, device=device).flatten() for r in every])
        starts = np.cumsum([0, *(r.frames.size for r in every)])
        sizes = [(start, *r.frames.shape) for start, r in zip(starts, every, strict=False)]
        self.sizes = torch.tensor(np.array(sizes), device=device)
        steps = np.linspace(0, 1, LATTICE)
        places = [np.broadcast_arrays(*r.geometry.to_picture(steps[:, None], steps)) for r in every]
        self.places = torch.tensor(np.array(places, np.float32), device=device)
        self._speckle: dict[tuple[int, int], Tensor] = {}

    def roll(self, count: int) -> Tensor:
        """The dice of `count` new clips."""
        return torch.rand(count, DICE, device=self.pixels.device)

    def fresh(self, count: int, frames: int, shape: tuple[int, int]) -> Tensor:
        """Consecutive frames (frames, count, *shape) from somewhere in `count` new clips."""
        time = torch.arange(frames, device=self.pixels.device)[:, None]
        first = torch.randint(30, (count,), device=time.device)
        return self.clips(Dice(self.roll(count)), (first + time).float(), shape).frames

    def clips(
        self, dice: Dice, times: Tensor, shape: tuple[int, int], masses: float = 0.0
    ) -> Clips:
        """Frames of `shape` at `times` (time, clip), which count from each clip's start."""
        which = torch.searchsorted(self.bounds, dice.many(1)[:, 0].contiguous())
        sizes = self.sizes[which].T[..., None, None]
        length = sizes[1]
        still, times = length == 1, times[..., None, None]
        clock = _clock(dice, times)
        position = dice.uniform(0, 0.45) * length // 1 + clock
        view = _view(dice, shape, still, self.pixels.device) + _sway(dice, shape, still, clock)
        view = 1 - 2 * (1 - view.abs()).abs()  # mirrored, so that nothing outside is read
        grid = view.permute(1, 0, 3, 4, 2).flatten(1, 2).flip(-1)
        places = F.grid_sample(self.places[which], grid, "bilinear", "border", True)
        row, column = places.unflatten(2, (len(times), -1)).permute(1, 2, 0, 3, 4)
        frames = self._read(sizes, position, row, column)

        gamma = (0.15 * dice.normal() + 0.1 * still).exp()
        gain = (0.15 * dice.normal() - 0.1 * still).exp()
        frames = dice.uniform(0, 0.15) * dice.chance(0.1) + gain * frames**gamma
        speckle = self._speckle_of(shape)[
            (clock + dice.uniform(0, 64)).long()[..., 0, 0] % SPECKLE_FRAMES
        ]
        grain = dice.uniform(0, 0.06) * dice.chance(0.05 + 0.4 * still)
        frames = frames + grain * speckle * (5 * frames).clamp(max=1)

        rows, lines, start = _masses(dice, shape, masses)
        cover = (rows @ (lines * (times >= start))).clamp(max=1)
        frames = frames.lerp(dice.uniform(0.25, 0.9), cover).clamp(0, 1)
        return Clips(frames, rows, lines, start, ((position[-1] >= length) & ~still)[:, 0, 0])

    def _read(self, sizes: Tensor, position: Tensor, row: Tensor, column: Tensor) -> Tensor:
        """Interpolates linearly in time, rows and columns. Time runs there and back."""
        start, length, height, width = sizes
        period = (2 * length - 2).clamp(min=1)
        position = position % period
        position = torch.minimum(position, period - position)
        index = start
        weights: list[Tensor] = []
        axes = (position, length, height * width), (row, height, width), (column, width, 1)
        for place, size, stride in axes:
            place = torch.minimum(place.clamp(min=0), size - 1)
            below = place.long()
            sides = torch.stack([below, torch.minimum(below + 1, size - 1)]) * stride
            index = index + sides.view(2, *[1] * len(weights), *below.shape)
            weights.append(place - below)
        values = self.pixels[index].float()
        for weight in reversed(weights):
            values = values[0].lerp(values[1], weight)
        return values / 255

    def _speckle_of(self, shape: tuple[int, int]) -> Tensor:
        """Unit noise, about two lines wide, that changes slowly and repeats."""
        if shape not in self._speckle:
            white = torch.randn(SPECKLE_FRAMES, *shape, device=self.pixels.device)
            wide = white + 0.6 * (white.roll(1, 2) + white.roll(-1, 2))
            slow = torch.stack([0.8**lag * wide.roll(lag, 0) for lag in range(10)]).sum(0)
            self._speckle[shape] = slow / slow.std()
        return self._speckle[shape]


def _clock(dice: Dice, times: Tensor) -> Tensor:
    """Recorded frames gone by: at the recording's rate, slower, faster, or frozen for a while."""
    kind, slow = dice.uniform(), dice.log_uniform(0.03, 0.8)
    speed = torch.where(kind < 0.1, slow, 1.0 + (kind > 0.88) + (kind > 0.96))
    freezes = dice.uniform(0, 30) // 1 * dice.chance(0.3)
    frozen_for = dice.uniform(8, 110) // 1 * dice.chance(0.07)
    return speed * (times - torch.minimum((times - freezes).clamp(min=0), frozen_for))


def _view(dice: Dice, shape: tuple[int, int], still: Tensor, device: torch.device) -> Tensor:
    """A part of the region, perhaps mirrored or turned, as positions (clip, 2, depth, line)."""
    closeness = 0.12 + 0.38 * dice.chance(0.2)
    axes = []
    for axis in torch.meshgrid(
        *(torch.linspace(0, 1, n, device=device) for n in shape), indexing="ij"
    ):
        span = 1 - closeness * dice.uniform()
        axes.append(dice.uniform() * (1 - span) + span * axis)
    down, across = axes[0], torch.where(dice.chance(0.3), 1 - axes[1], axes[1])
    bend = 0.04 * dice.normal(2, 1, 1)
    down = down + bend[:, 0] * (across - 0.5) * (pi * down).sin()
    across = across + bend[:, 1] * (down - 0.5) * (pi * across).sin()
    view = torch.stack([down, across], 1)
    return torch.where(dice.chance(0.4 * still)[..., None], view.flip(1), view)


def _sway(dice: Dice, shape: tuple[int, int], still: Tensor, clock: Tensor) -> Tensor:
    """Smooth displacements (time, clip, 2, depth, line): a drifting probe, and pulsing tissue."""
    size = dice.log_uniform(0.001, 0.03) * (0.5 + 0.5 * still) * dice.chance(0.1 + 0.85 * still)
    coarse = 0 * clock[..., None]
    for mode, periods in enumerate([(50, 200), (20, 80), (12, 50)]):  # in frames
        field = dice.normal(2, 4, 4)
        field = field if mode else 0.3 * field + 2 * field[..., :1, :1]
        swing = size * (2 * pi * (clock / dice.uniform(*periods) + dice.uniform())).sin()
        coarse = coarse + swing[..., None] * field
    down, across = (_smoothing(n, clock.device) for n in shape)
    return down @ coarse @ across.T


def _smoothing(size: int, device: torch.device) -> Tensor:
    """(size, 4): weights that pass smoothly between four values."""
    apart = torch.linspace(0, 3, size, device=device)[:, None] - torch.arange(4, device=device)
    return (-1.5 * apart**2).softmax(1)


def _masses(dice: Dice, shape: tuple[int, int], chance: float) -> tuple[Tensor, Tensor, Tensor]:
    """Small things that appear and then stay, which a filter must not learn to wipe away."""
    present, sides = dice.chance(chance), []
    for size in shape:
        middle, half = size * dice.many(MASSES, 1), 1.25 + 2 * dice.many(MASSES, 1) ** 2
        apart = (torch.arange(size, device=middle.device) - middle).abs()
        sides.append((apart < half).float() * present)
    return sides[0].mT, sides[1], (35 * dice.many(MASSES, 1) - 8).floor().clamp(min=0)
