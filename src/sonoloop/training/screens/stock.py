"""What screens are put together from. It is made once, and kept on the training device."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import map_coordinates
from torch import Tensor

from sonoloop.acoustics.geometry import Sector, scaled
from sonoloop.files.collection import Recording
from sonoloop.regions.sizes import VIEW_FRAMES
from sonoloop.training.screens import echoes
from sonoloop.training.screens.chance import SIDE, Chance
from sonoloop.training.screens.ink import draw_sheets
from sonoloop.training.screens.layouts import draw_layout

CHUNK = 16  # pictures that are simulated together, and share their grain
REAL_SHARE = 0.45  # of the screens, which show real echoes
OWN_PROBE_SHARE = 0.6  # of those, which keep the shape of their own fan
RIM = 0.02  # of a real image's depth and width, left out since its edge is not known exactly


class Stock(NamedTuple):
    """Pictures are uint8 (count, channel, row, column)."""

    loops: Tensor  # real and simulated echoes on (depth, line), a channel for each frame
    layouts: Tensor  # (count, field of a `Layout`)
    loop_of_layout: Tensor  # (count,): the loop that a layout was drawn for
    grains: Tensor  # fine speckle, as floats
    strips: Tensor
    others: Tensor  # not ultrasound
    sheets: Tensor  # ink, and the area that hides it
    crops: Tensor  # of the real pictures, pixel for pixel
    fine_print: Tensor  # sheets of small letters


def _on_lines(recording: Recording, rng: np.random.Generator) -> np.ndarray:
    """A few frames on (depth, line). Where the picture cuts the fan off, it is mirrored."""
    steps = np.linspace(RIM, 1 - RIM, SIDE)
    places = np.broadcast_arrays(*recording.geometry.to_picture(steps[:, None], steps[None]))
    frames = recording.frames[rng.integers(len(recording.frames), size=VIEW_FRAMES)]
    return np.stack([map_coordinates(frame, places, order=1, mode="mirror") for frame in frames])


def _crop(recording: Recording, rng: np.random.Generator) -> np.ndarray:
    frame = recording.frames[rng.integers(len(recording.frames))]
    top, left = (rng.integers(max(1, side - SIDE)) for side in frame.shape)
    crop = frame[top : top + SIDE, left : left + SIDE]
    return np.pad(crop, [(0, SIDE - side) for side in crop.shape])[None]


def _own_probe(recording: Recording) -> Sector | None:
    fan = recording.geometry
    if not isinstance(fan, Sector):
        return None
    narrower = RIM * (fan.right - fan.left)
    square = scaled(fan, 1, fan.aspect)
    assert isinstance(square, Sector)
    return Sector(0, 0, square.near, square.far, fan.left + narrower, fan.right - narrower)


def make_stock(
    recordings: Sequence[Recording],
    fonts: Sequence[Path],
    size: int,
    device: torch.device,
    rng: np.random.Generator,
) -> Stock:
    """`size` is the number of simulated loops and of ink sheets; the rest is in proportion."""
    chance = Chance(CHUNK, device)

    def many(make: Callable[[Chance], Tensor], count: int) -> Tensor:
        return torch.cat([make(chance) for _ in range(-(-count // CHUNK))])

    def moved(arrays: Sequence[np.ndarray] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.asarray(arrays)).to(device)

    # A loop counts for more than a still, and a large picture for more than a small one.
    weights = np.array([np.sqrt(r.frames[0].size * min(len(r.frames), 9)) for r in recordings])
    weights /= weights.sum()
    real = rng.choice(len(recordings), max(1, size // 8), p=weights)
    simulated = many(echoes.simulate, size)
    layouts, loop_of_layout = [], []
    for _ in range(6 * size):
        if rng.random() < REAL_SHARE:
            loop = int(rng.integers(len(real)))
            probe = _own_probe(recordings[real[loop]]) if rng.random() < OWN_PROBE_SHARE else None
        else:
            loop, probe = len(real) + int(rng.integers(len(simulated))), None
        layouts.append(draw_layout(rng, probe))
        loop_of_layout.append(loop)
    return Stock(
        loops=torch.cat([moved([_on_lines(recordings[i], rng) for i in real]), simulated]),
        layouts=moved(np.array(layouts, np.float32)),
        loop_of_layout=moved(np.array(loop_of_layout)),
        grains=many(lambda chance: echoes.speckle(chance, 100, 100), size // 32 + 1),
        strips=many(echoes.strips, size // 8 + 1),
        others=many(echoes.other_pictures, size // 6 + 1),
        sheets=moved(draw_sheets(size, fonts, rng)),
        crops=moved([_crop(recordings[i], rng) for i in rng.choice(len(weights), size, p=weights)]),
        fine_print=moved(draw_sheets(size, fonts, rng, fine=True)),
    )
