"""Simulated echoes on (depth, line), for the anatomy and the probes that the real ones lack.

They need only look like ultrasound at a glance, so the ranges here were set by eye.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.regions.sizes import VIEW_FRAMES
from sonoloop.training.screens.chance import SIDE, Chance, blurred, sample


def _between(low: int, high: int) -> int:
    return int(torch.randint(low, high + 1, ()))


def _ridge(distance: Tensor, width: Tensor) -> Tensor:
    return torch.exp(-((distance / width) ** 2))


def speckle(chance: Chance, rows: int, columns: int) -> Tensor:
    """The logarithm of a Rayleigh envelope, with a mean of about 0 and a deviation of about 1."""
    waves = chance.field(rows, columns, channels=2)
    return torch.log(waves.square().sum(1, keepdim=True) + 0.03) * 0.9 + 0.1


def _organs(chance: Chance) -> Tensor:
    """Tissue with fluid, brighter patches, interfaces and point targets."""
    level = chance.uniform(0.15, 0.55) + chance.uniform(0, 0.15) * chance.field(5, 5)
    level = level + chance.uniform(0, 0.08) * chance.field(_between(12, 50), _between(6, 24))
    shapes = chance.field(_between(2, 7), _between(2, 6)) + 0.15 * chance.field(14, 12)
    fluid = torch.sigmoid((shapes - chance.uniform(-0.3, 2.5)) * chance.uniform(4, 30))
    patches = torch.sigmoid((-shapes - chance.uniform(0.5, 2.5)) * chance.uniform(4, 30))
    level = level * (1 - fluid * chance.uniform(0.6, 1)) + patches * chance.uniform(0, 0.4)
    # An interface echoes most where it faces the probe.
    down, across = torch.gradient(shapes, dim=(2, 3))
    facing = down**2 / (down**2 + across**2 + 1e-9)
    walls = _ridge(shapes - chance.uniform(-1, 1), chance.log_uniform(0.015, 0.2))
    level = level + chance.sometimes(0.7, 0.1, 0.7) * walls * facing
    points = chance.field(_between(40, 200), _between(12, 80)) - chance.uniform(2.0, 3.2)
    return level + chance.sometimes(0.35, 0.5, 2.5) * points.relu()


def _chest(chance: Chance, beneath: Tensor) -> Tensor:
    """Layers of skin and muscle, over `beneath` or over a lung with its artefacts."""
    depth, line = chance.axes()
    bow = chance.uniform(-0.15, 0.6) * (line - 0.5) ** 2 + chance.uniform(-0.1, 0.1) * (line - 0.5)
    thickness = chance.log_uniform(0.07, 0.6)
    pleura = thickness * (1 + 3 * bow + 0.06 * chance.field(1, 4))
    ratio = depth / pleura.clamp(min=0.02)
    sheets = sample(chance.field(_between(30, 110), _between(3, 12)), ratio * thickness, line)
    layers = chance.uniform(0.25, 0.6) + chance.uniform(0.04, 0.2) * sheets
    layers = layers + 0.08 * chance.field(20, 3)
    width = chance.log_uniform(0.004, 0.025) / thickness
    repeats = _ridge(ratio - ratio.round(), width * ratio.clamp(min=1))
    repeats = repeats * chance.uniform(0.05, 0.7) ** (ratio.round() - 1).clamp(min=0)
    comets = (chance.field(1, _between(6, 30))[:, :, :1] - chance.uniform(0, 2)).clamp(0, 1)
    lung = chance.uniform(0.15, 0.55) * torch.exp(-(depth - pleura) * chance.uniform(0, 5))
    lung = lung + comets * chance.uniform(0.1, 0.5) + 0.03 * chance.field(30, 10)
    deep = torch.where(chance.happens(0.55), lung, beneath)
    level = torch.lerp(layers, deep, torch.sigmoid((ratio - 1) * 25))
    return level + chance.sometimes(0.8, 0.1, 0.6) * repeats * (ratio > 0.5)


def simulate(chance: Chance) -> Tensor:
    """Loops (count, VIEW_FRAMES, depth, line), as uint8."""
    depth, line = chance.axes()
    level = _organs(chance)
    level = torch.where(chance.happens(0.7), _chest(chance, level), level)
    # A probe in air shows nothing but the ringing of its own lens.
    rings = torch.exp(-depth / chance.uniform(0.02, 0.1)) * (0.9 + 0.2 * chance.field(120, 1))
    level = torch.where(chance.happens(0.04), rings + chance.uniform(0, 0.25), level)
    rows, columns = _between(70, 255), _between(30, 200)
    grain, contrast = speckle(chance, rows, columns), chance.log_uniform(0.04, 0.35)
    motion, renewal = chance.log_uniform(0.001, 0.04), chance.uniform(0, 1)
    frames = []
    for _ in range(VIEW_FRAMES):
        fresh = (1 - renewal**2).sqrt() * grain + renewal * speckle(chance, rows, columns)
        down, across = (axis + motion * chance.field(2, 2) * depth.sqrt() for axis in (depth, line))
        frames.append(sample(level + contrast * fresh * level.clamp(0, 0.4), down, across))
    return (255 * torch.cat(frames, 1).clamp(0, 1)).to(torch.uint8)


def strips(chance: Chance) -> Tensor:
    """Doppler spectra and M-mode sweeps (count, 1, row, column), as uint8."""
    height, time = chance.axes()
    phase = time * chance.uniform(10, 50) + chance.uniform(0, 6)
    beat = (0.5 + 0.5 * phase.sin()) ** chance.log_uniform(0.6, 6)
    speed = (height - chance.uniform(0, 1)) * torch.where(chance.happens(0.5), 1, -1)
    envelope = chance.uniform(0, 0.4) + chance.uniform(0.2, 0.7) * beat
    flow = torch.sigmoid((envelope - speed) * chance.log_uniform(20, 300)) * (speed > 0)
    grain = 1 + chance.uniform(0.1, 0.5) * speckle(chance, _between(60, 255), _between(90, 255))
    spectrum = (flow * chance.uniform(0.3, 0.8) + chance.sometimes(0.5, 0, 0.15)) * grain
    wobble = height + chance.uniform(0.02, 0.1) * beat * chance.field(3, 1)
    sweep = 0.3 + 0.2 * sample(chance.field(90, 1) + chance.field(8, 1), wobble, time)
    return (255 * torch.where(chance.happens(0.75), spectrum, sweep).clamp(0, 1)).to(torch.uint8)


def other_pictures(chance: Chance) -> Tensor:
    """Stand-ins for photographs, drawings and windows (count, 1, row, column), as uint8.

    Shapes of all sizes fall on each other, as in the dead leaves model of natural images.
    """
    down, across = chance.axes()
    rough = chance.sometimes(0.6, 0.02, 0.12)
    texture = sum(chance.field(n, n) * n**-0.35 for n in (3, 8, 24, 64, 160))
    bent = chance.sometimes(0.5, 0, 0.06) * (chance.field(6, 6) + 0.3 * chance.field(30, 30))
    boxes, picture = chance.uniform(), chance.uniform() ** 2 + rough * texture
    count = _between(2, 60)
    for number in range(count):
        size = chance.log_uniform(0.15, 0.5) * (1 + number) ** -0.5
        rows = (down + bent - chance.uniform()) / size
        columns = (across - bent - chance.uniform()) / (size * chance.log_uniform(0.3, 4))
        square = torch.maximum(rows.abs(), columns.abs())
        covered = torch.where(chance.uniform() < boxes, square, torch.hypot(rows, columns)) < 1
        shade = chance.uniform() + rough * (rows + texture * chance.uniform(-2, 2))
        picture = torch.where(covered, shade, picture)
    picture = torch.lerp(picture, blurred(picture), chance.uniform())
    coarse = F.interpolate(F.avg_pool2d(picture, 2), (SIDE, SIDE), mode="bilinear")
    return (255 * torch.where(chance.happens(0.2), coarse, picture).clamp(0, 1)).to(torch.uint8)
