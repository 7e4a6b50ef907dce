"""Training pictures for the view check: other probes, scanners and patients.

Every function changes a batch (n, ..., depth, line) at random, on the batch's own device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, radians

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.training.augment import Device, smooth_field, sometimes, uniform, warp

GOLDEN = (5**0.5 - 1) / 2
NEAR, HALF_ANGLE = 0.05, radians(40)  # of the sector that pictures are taken to fill
STALEST = 20  # frames for which a line may go unmeasured


@dataclass(frozen=True)
class Library:
    """Recordings in one tensor, so that a batch is drawn without leaving the device."""

    frames: Tensor  # (frame, depth, line) uint8
    starts: np.ndarray  # (recording,): each one's first frame
    lengths: np.ndarray
    chances: np.ndarray  # (recording,): how often each is drawn

    @classmethod
    def of(cls, groups: Sequence[Sequence[np.ndarray]], device: Device) -> "Library":
        """Each of `groups` holds uint8 recordings (time, depth, line), and is drawn equally."""
        recordings = [recording for group in groups for recording in group]
        lengths = np.array([len(recording) for recording in recordings])
        chances = np.array([1 / len(group) for group in groups for _ in group])
        frames = torch.from_numpy(np.concatenate(recordings)).to(device)
        return cls(frames, lengths.cumsum() - lengths, lengths, chances / chances.sum())

    def draw(self, n: int, moments: int, rng: np.random.Generator) -> Tensor:
        """(n, moments, depth, line) in [0, 1]: a frame, then others from shortly before it."""
        chosen = rng.choice(len(self.chances), (n, 1), p=self.chances)
        ages = rng.integers(1, STALEST, (n, moments)) * (np.arange(moments) > 0)
        times = (rng.integers(self.lengths[chosen]) - ages).clip(0)
        index = torch.from_numpy(self.starts[chosen] + times)
        return self.frames[index.to(self.frames.device, non_blocking=True)] / 255


def positions(batch: Tensor) -> tuple[Tensor, Tensor]:
    """Where each sample (depth, line) lies: across and down from the apex, in sector radii."""
    radius = torch.linspace(NEAR, 1, batch.shape[2], device=batch.device)[:, None]
    bearing = torch.linspace(-HALF_ANGLE, HALF_ANGLE, batch.shape[3], device=batch.device)
    return radius * bearing.sin(), radius * bearing.cos()


def sampled(batch: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(n, channel, depth, line) at other `positions`. Outside the sector is a reflection."""
    depth = 2 * (x.hypot(y) - NEAR) / (1 - NEAR) - 1
    grid = torch.stack([x.atan2(y) / HALF_ANGLE, depth], -1)
    return F.grid_sample(batch, grid, padding_mode="reflection", align_corners=True)


def turned(batch: Tensor, angle: Tensor, pivot: Tensor, zoom: Tensor) -> Tensor:
    """Turns the anatomy by `angle` radians, and enlarges it, about the point `pivot` down.

    Each of the three is (n, 1, 1).
    """
    x, y = positions(batch)
    x, y, cos, sin = x / zoom, (y - pivot) / zoom, angle.cos(), angle.sin()
    return sampled(batch, x * cos - y * sin, x * sin + y * cos + pivot)


def another_probe(batch: Tensor) -> Tensor:
    """Another tilt, depth and opening angle, and a slightly different shape of heart."""
    return warp(batch, [[0.15, 0.1, 0.13], [0.04, 0.12, 0.06]], 0.03)


def speckle(images: Tensor) -> Tensor:
    """A grainy texture of mean 1, for `images` (n, depth, line)."""
    grain = F.avg_pool2d(torch.randn_like(images)[:, None], (1, 3), 1, (0, 1))[:, 0]
    return (1 + uniform(len(images), 0.1, 0.5, images.device) * grain).clamp(min=0)


def another_scanner(images: Tensor) -> Tensor:
    """Other gains, grey maps, shadows, haze and noise, for `images` (n, depth, line) in [0, 1]."""
    n, shape, device = len(images), images.shape[1:], images.device
    images = images * (uniform(n, 0.03, 0.28, device) * smooth_field(n, 4, shape, device)).exp()
    haze = (0.5 + 0.5 * smooth_field(n, 4, shape, device)).clamp(min=0) * speckle(images)
    images = images.hypot(haze * uniform(n, -0.6, 0.3, device).clamp(min=0))
    black = uniform(n, -0.15, 0.2, device).clamp(min=0)
    images = ((images - black) / (1 - black)).clamp(0, 1) ** uniform(n, 0.7, 1.6, device)
    images = images * uniform(n, -0.5, 0.45, device).exp() + 0.1 * uniform(n, 0, 1, device) ** 4
    noise = uniform(n, -0.15, 0.06, device).clamp(min=0) * torch.randn_like(images)
    return (images + noise).clamp(0, 1)


def fired_lines(images: Tensor, fewest: int) -> Tensor:
    """Which lines (n, line) an agent has measured so far: from `fewest` to all, well spread."""
    n, lines, device = len(images), images.shape[-1], images.device
    count = uniform(n, log(fewest), log(2 * lines), device)[:, 0].exp()
    turn = torch.arange(2 * lines, device=device)
    step = torch.where(sometimes(n, 0.5, device)[:, 0], GOLDEN, 1 / count)
    place = uniform(n, 0, 1, device)[:, 0] + step * turn
    place = place + uniform(n, 0, 0.2, device)[:, 0] / count * torch.randn_like(place)
    index = (place % 1 * lines).long().clamp(max=lines - 1)
    fired = torch.zeros(n, lines, device=device).scatter_add(1, index, (turn < count).float())
    in_groups = F.max_pool1d(fired[:, None], 3, 1, 1)[:, 0]
    return torch.where(sometimes(n, 0.1, device)[:, 0], in_groups, fired) > 0
