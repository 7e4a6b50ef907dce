"""Training clips: recordings and stills, seen through a changed probe, gain and frame rate."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.geometry import Geometry
from sonoloop.files.collection import Recording

STILL_SHARE = 0.1  # of clips, where there are both loops and stills
FROZEN_SHARE = 0.02  # of clips from loops: one frame, treated as a still


def clip(
    recordings: Sequence[Recording],
    shape: tuple[int, int],
    rng: np.random.Generator,
    anywhere: bool = False,
) -> Iterator[Tensor]:
    """Yields frames (depth, line) in [0, 1] from one recording, without end.

    Unless it may start `anywhere`, it starts early enough to run a while before it turns back.
    """
    stills = [r for r in recordings if len(r.frames) == 1]
    loops = [r for r in recordings if len(r.frames) > 1]
    pool = stills if stills and (not loops or rng.random() < STILL_SHARE) else loops
    frames, geometry = pool[rng.integers(len(pool))]
    if rng.random() < FROZEN_SHARE:
        frames = frames[rng.integers(len(frames))][None]
    still = len(frames) == 1
    depth, line = _view(shape, rng, turned=still and rng.random() < 0.4)
    moving = rng.random() < (0.85 if still else 0.1)
    sway = _sway(shape, rng, 1.0 if still else 0.5) if moving else None
    gamma, gain = np.exp(rng.normal(0, [0.15, 0.15])) * ([1.1, 0.9] if still else 1)
    floor = rng.uniform(0, 0.15) * (rng.random() < 0.1)
    flicker = rng.uniform(0, 0.08) * (rng.random() < (0.5 if still else 0.03))
    speed = rng.choice([1, -1, 2], p=[0.9, 0.04, 0.06])
    first, period = rng.integers(len(frames)) if speed < 0 else 0, max(2 * len(frames) - 2, 1)
    first += rng.integers(max(len(frames) - (4 if anywhere else 40), 1))
    grid = _grid(geometry, depth, line, frames.shape[1:])
    for time in count():
        if sway is not None:
            down, across = next(sway)
            grid = _grid(geometry, depth + down, line + across, frames.shape[1:])
        index = (first + time * speed) % period  # there and back, so that it never jumps
        picture = torch.from_numpy(frames[min(index, period - index)] / np.float32(255))
        image = F.grid_sample(picture[None, None], grid, align_corners=True)[0, 0]
        if flicker:
            image = image * (1 + flicker * torch.randn_like(image))
        yield (floor + gain * image.clamp(min=0) ** gamma).clamp(0, 1)


def _view(
    shape: tuple[int, int], rng: np.random.Generator, turned: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A part of the region, perhaps mirrored or turned, as positions (depth, line)."""
    closeness = rng.choice([0.12, 0.5], p=[0.4, 0.6] if turned else [0.8, 0.2])
    axes = []
    for size in shape:
        span = 1 - closeness * rng.random()
        axes.append(rng.uniform(0, 1 - span) + np.linspace(0, span, size))
    down, across = np.meshgrid(
        axes[0], axes[1][:: rng.choice([1, -1], p=[0.75, 0.25])], indexing="ij"
    )
    down = down + rng.normal(0, 0.04) * (across - 0.5) * np.sin(np.pi * down)
    return (across, down) if turned else (down, across)


def _sway(shape: tuple[int, int], rng: np.random.Generator, size: float) -> Iterator[np.ndarray]:
    """Smooth displacements (2, depth, line): a drifting probe, and tissue that pulses."""
    coarse = torch.from_numpy(rng.normal(size=(3, 2, 4, 4)).astype(np.float32))
    coarse[0] = 0.3 * coarse[0] + 2 * coarse[0, :, :1, :1]
    modes = F.interpolate(coarse, shape, mode="bicubic", align_corners=True).numpy()
    modes *= size * np.exp(rng.uniform(np.log(0.001), np.log(0.03)))
    rates = 2 * np.pi / rng.uniform([50, 20, 12], [200, 80, 50])
    phases = rng.uniform(0, 2 * np.pi, 3)
    for time in count():
        yield np.einsum("m,mcij->cij", np.sin(rates * time + phases).astype(np.float32), modes)


def _grid(geometry: Geometry, depth: np.ndarray, line: np.ndarray, size: Sequence[int]) -> Tensor:
    mirrored = (1 - abs(1 - abs(x)) for x in (depth, line))  # nothing is read outside the region
    row, column = geometry.to_picture(*mirrored)
    grid = np.stack([column / (size[1] - 1), row / (size[0] - 1)], -1) * 2 - 1
    return torch.from_numpy(grid[None]).float()
