"""Puts a batch of screens together from the stock, all on its device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.training.screens.chance import SIDE, Chance, blurred, sample
from sonoloop.training.screens.layouts import Layout
from sonoloop.training.screens.stock import Stock

SEAM = 4.0  # pixels to each side of a split screen's fold that count as outside, to part the images
BLOCK = 8  # pixels a side that a codec transforms together


class Screens(NamedTuple):
    """Each is (batch, channel, row, column), or can be broadcast to it."""

    frames: Tensor  # grey levels, a channel for each frame
    shown: Tensor  # 1 on the picture, and 0 on the rest of the square
    inside: Tensor  # 1 in a B-mode image
    across: Tensor  # the scan line's direction on the screen
    down: Tensor
    layout: Layout[Tensor]


def _box(row: Tensor, column: Tensor, *edges: Tensor) -> Tensor:
    top, bottom, left, right = edges
    return ((row >= top) & (row <= bottom)) * ((column >= left) & (column <= right)).float()


def _echoes(
    stock: Stock, chance: Chance, loops: Tensor, depth: Tensor, line: Tensor, repeat: Tensor
) -> Tensor:
    """The `loops` at (depth, line), as a scanner with other settings would show them, 0 to 1."""
    line = torch.where(chance.happens(0.5), line, 1 - line) + 0.61 * repeat
    reach = 1 - chance.sometimes(0.4, 0, 0.5)
    level = sample(loops.float() / 255, depth * reach, line)
    # Gain is worked out on a coarse grid: it fades with depth and to the sides, and ribs shade it.
    size, frames = 48, loops.shape[1]
    deep, side = chance.axes(size)
    fading = torch.exp(-chance.sometimes(0.5, 0, 4) * deep ** chance.uniform(0.8, 2))
    ribs = chance.field(1, 5, size)[:, :, :1] + 0.25 * chance.field(1, 4, size, frames)
    ribs = ribs + chance.sometimes(0.6, 0, 10) * (side - 0.5) ** 2
    shadow = torch.sigmoid((ribs - chance.uniform(0, 1.5)) * chance.uniform(2, 10))
    shadow = shadow * torch.sigmoid((deep - chance.uniform(-0.1, 0.3)) * 30)
    gain = fading * (1 - shadow * chance.sometimes(0.45, 0.6, 1.3).clamp(max=1))
    level = level * sample(gain * chance.log_uniform(0.6, 1.7), depth, line)
    grain = stock.grains[chance.index(len(stock.grains))]
    fine = sample(grain, depth * chance.uniform(0.7, 3.5), line * chance.uniform(0.4, 2.5))
    fine = chance.sometimes(0.45, 0.03, 0.35) * fine
    fine = fine + chance.sometimes(0.08, 0, 0.6) * torch.randn_like(level)
    level = level * (1 + fine) - chance.sometimes(0.5, 0, 0.12)
    return level.clamp(0, 1) ** chance.log_uniform(0.7, 1.4)


def _furniture(stock: Stock, chance: Chance, layout: Layout[Tensor], *place: Tensor) -> Tensor:
    """What lies around the image: a background, bars and panels, from 0 to 1."""
    row, column = place
    picture = chance.sometimes(0.4, 0, 0.45) ** 2.5 + chance.sometimes(0.02, 0, 1)
    busy = chance.happens(0.5)
    for _ in range(4):
        size = chance.log_uniform(3, 45), chance.log_uniform(10, 500)
        tall = chance.happens(0.5)
        height, width = torch.where(tall, size[1], size[0]), torch.where(tall, *size)
        top = chance.uniform(-0.3, 1.3).clamp(0, 1) * (layout.rows - height)
        left = chance.uniform(-0.3, 1.3).clamp(0, 1) * (layout.columns - width)
        bar = _box(row, column, top, top + height, left, left + width) * (
            busy & chance.happens(0.6)
        )
        shade = torch.where(chance.happens(0.3), 1 - (row - top) / height, chance.uniform() ** 2.5)
        picture = picture + bar * (shade - picture)
    edges = layout.panel_top, layout.panel_bottom, layout.panel_left, layout.panel_right
    strip, other = (kind[chance.index(len(kind))] for kind in (stock.strips, stock.others))
    content = sample(
        torch.where(layout.strip > 0, strip, other) / 255,
        (row - edges[0]) / (edges[1] - edges[0] + 1),
        (column - edges[2]) / (edges[3] - edges[2] + 1),
    )
    return picture + _box(row, column, *edges) * (edges[1] > 0) * (content - picture)


def screens(stock: Stock, chance: Chance, frames: int, magnify: bool = False) -> Screens:
    """Whole screens without ink. With `magnify`, each is a part of a larger screen instead."""
    chosen = chance.index(len(stock.layouts))
    layout = Layout(*stock.layouts[chosen].T[:, :, None, None, None])
    row, column = (axis * (SIDE - 1) + 0.5 for axis in chance.axes())
    if magnify:
        zoom = chance.log_uniform(0.7, 4)
        centres = (
            torch.lerp(first.clamp(min=0), last.clamp(SIDE / 4, SIDE), chance.uniform(0.2, 0.8))
            for first, last in ((layout.top, layout.bottom), (layout.left, layout.right))
        )
        row, column = (
            (axis - SIDE / 2) / zoom + centre
            for axis, centre in zip((row, column), centres, strict=True)
        )
    shown = ((row < layout.rows) & (column < layout.columns)).float()
    lower, further = row > layout.fold_row, column > layout.fold_column
    own_row, own_column = row - lower * layout.fold_row, column - further * layout.fold_column
    down, across = torch.broadcast_tensors(own_row - layout.y, own_column - layout.x)
    linear = layout.linear > 0
    radius = torch.where(linear, down, torch.hypot(down, across * layout.aspect))
    angle = torch.atan2(across * layout.aspect, down) - layout.middle
    turn = torch.where(linear, across, (angle + math.pi) % math.tau - math.pi)
    depth, line = (radius - layout.near) / (layout.far - layout.near), 0.5 + turn / layout.span
    within = torch.minimum(radius - layout.near, layout.far - radius)
    aside = (layout.span / 2 - turn.abs()) * torch.where(linear, 1, radius)
    inside = (torch.minimum(within, aside) * chance.uniform(1, 3) + 0.5).clamp(0, 1)
    inside = inside * _box(
        own_row, own_column, layout.top, layout.bottom, layout.left, layout.right
    )

    loops = stock.loops[stock.loop_of_layout[chosen], :frames]
    echo = _echoes(stock, chance, loops, depth, line, further + 2.0 * lower)
    around = _furniture(stock, chance, layout, row, column)
    floor = chance.sometimes(0.3, 0, 0.4) ** 2.5
    picture = around + inside * (floor + (1 - floor) * echo - around)
    lift = chance.sometimes(0.25, 0, 0.14)
    picture = 255 * (lift + (1 - lift) * picture) * (1 - chance.sometimes(0.25, 0, 0.55))
    seam = ((row - layout.fold_row).abs() < SEAM) | ((column - layout.fold_column).abs() < SEAM)
    length = torch.hypot(down, across) + 1e-6
    direction = torch.where(linear, 0, across / length), torch.where(linear, 1, down / length)
    return Screens(picture, shown, inside * shown * ~seam, *direction, layout)


def cluttered(stock: Stock, chance: Chance, screen: Screens) -> Tensor:
    """The frames with small print around the image, and now and then on it."""
    quarters = torch.randint(len(stock.sheets), (chance.count, 4), device=chance.device)
    small = F.avg_pool2d(stock.sheets[:, 0][quarters] / 255, 2)
    mosaic = torch.cat([torch.cat(small[:, k : k + 2].unbind(1), 2) for k in (0, 2)], 1)[:, None]
    large = stock.sheets[chance.index(len(stock.sheets)), :1] / 255
    ink = mosaic * chance.happens(0.6) * (1 - screen.inside * chance.happens(0.8))
    ink = torch.maximum(ink, large * chance.happens(0.2))
    # Text may come late, so each frame has its own chance of showing it.
    late = torch.rand_like(screen.frames[:, :, :1, :1]) < 0.4 * chance.happens(0.2)
    return screen.frames + ink * ~late * (chance.uniform(80, 320).clamp(max=255) - screen.frames)


def degraded(chance: Chance, frames: Tensor) -> Tensor:
    """Whole grey levels, as after resizing, sharpening, noise and a lossy codec."""
    frames = frames + chance.sometimes(0.5, -0.6, 1.1).clamp(max=1) * (blurred(frames) - frames)
    frames = frames + chance.sometimes(0.15, 0, 1.6) ** 2 * torch.randn_like(frames)
    steps = torch.arange(BLOCK, device=chance.device)
    cosines = torch.cos(math.pi / BLOCK * steps[:, None] * (steps + 0.5))
    basis = torch.block_diag(*[F.normalize(cosines, dim=1)] * (SIDE // BLOCK))
    frequency = steps.repeat(SIDE // BLOCK)
    strength = chance.log_uniform(1, 14) * chance.happens(0.5) + 0.01
    quantum = strength * (1 + 0.25 * (frequency[:, None] + frequency))
    spectrum = (basis @ frames @ basis.T / quantum).round() * quantum
    return (basis.T @ spectrum @ basis).round().clamp(0, 255)
