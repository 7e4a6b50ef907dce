"""Random scenes for the B-mode estimator, whose truth is known: a view, a gain, haze and masses.

Every example is drawn into a region of a random shape, so the shape says little about the organ.
The ranges were set by eye, to be wider than the training recordings'.
"""

from math import pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.haze.network import blur, floor, opening, thumbnail, to_grid
from sonoloop.haze.window import SIDE
from sonoloop.training.augment import smooth_field, uniform

DARK, BRIGHT = (
    0.05,
    0.35,
)  # grey levels: without haze, blood is below one and tissue above the other
RIDGE = 0.1  # grey levels by which a narrow echo must stand out, to be tissue at any brightness


class View(NamedTuple):
    """For each pixel of (n, SIDE, SIDE): its depth and its line, from -1 to 1 inside the region."""

    depth: Tensor
    line: Tensor

    @property
    def inside(self) -> Tensor:
        return ((1 - torch.maximum(self.depth.abs(), self.line.abs())) * SIDE / 2 + 0.5).clamp(0, 1)

    def sample(self, lines: Tensor, padding: str = "zeros") -> Tensor:
        """`lines` (n, channel, depth, line) as pictures."""
        grid = torch.stack([self.line, self.depth], -1)
        return F.grid_sample(lines, grid, padding_mode=padding, align_corners=True)


def chance(count: int, share: float) -> Tensor:
    """True for about `share` of the images, (count, 1, 1)."""
    return uniform(count, 0, 1) < share


def field(count: int, cells: int) -> Tensor:
    return smooth_field(count, cells, (SIDE, SIDE))


def random_view(n: int, wide_share: float) -> View:
    """Phased-array fans, and with the chance `wide_share` curved and linear arrays."""
    side = torch.linspace(-1, 1, SIDE)
    down, across = side[:, None], side[None] * torch.where(chance(n, 0.35), -1, 1)
    wide = chance(n, wide_share)
    half = uniform(n, 26, 47) * pi / 180
    near = torch.where(wide, uniform(n, 0.1, 0.45), uniform(n, 0, 0.09))
    x, y = across * half.sin(), 1 + (1 - near * half.cos()) * (down - 1) / 2
    depth, line = 2 * (torch.hypot(x, y) - near) / (1 - near) - 1, torch.atan2(x, y) / half
    linear = wide & chance(n, 0.4)
    return View(torch.where(linear, down, depth), torch.where(linear, across, line))


def moved(view: View) -> View:
    """The probe tilted, the depth and the width changed, and the anatomy bent a little."""
    n = len(view.depth)
    depth = (view.depth + 1) * uniform(n, 0.72, 1.15) - 1 + uniform(n, -0.06, 0.08)
    line = view.line * uniform(n, 0.65, 1.15) + uniform(n, -0.22, 0.22)
    line = line + uniform(n, -0.2, 0.2) * view.depth
    return View(depth + 0.03 * field(n, 4), line + 0.04 * field(n, 4))


def speckle(view: View) -> Tensor:
    """Log-compressed speckle of unit deviation, whose grain follows the lines or the picture."""
    n, side = len(view.depth), torch.linspace(-1, 1, SIDE)
    on_lines = chance(n, 0.7)
    depth = torch.where(on_lines, view.depth, side[:, None]) * uniform(n, 0.35, 1)
    line = torch.where(on_lines, view.line * 0.6, side[None]) * uniform(n, 0.25, 1)
    scatterers = torch.randn(1, 2, 160, 160).expand(n, -1, -1, -1)
    power = View(depth, line).sample(scatterers, "reflection").square().sum(1)
    grey = (power + 0.05).log()
    grey = (grey - grey.mean()).lerp(blur(grey - grey.mean(), 0.7), uniform(n, 0.3, 1))
    return grey * grey.square().mean((1, 2), keepdim=True).rsqrt()


def phantom(view: View, grain: Tensor) -> Tensor:
    """Even speckle, some of it with shading, layers, cysts or pins."""
    n = len(view.depth)
    shading = uniform(n, -0.25, 0.08) * view.depth + uniform(n, 0, 0.08) * field(n, 5)
    layers = View(view.depth, 0.1 * view.line).sample(torch.randn(n, 1, 24, 24))[:, 0]
    spots = ((field(n, 9) - uniform(n, 0.8, 1.8)) * 8).clamp(0, 1)
    grey = uniform(n, 0.1, 0.7) + shading * chance(n, 0.6) + 0.1 * layers * chance(n, 0.25)
    grey = grey * (1 + spots * uniform(n, -1.2, 0.6) * chance(n, 0.4))
    side = torch.linspace(-1, 1, SIDE)
    for _ in range(3):
        distance = torch.hypot(side[:, None] - uniform(n, -0.6, 0.6), side - uniform(n, -0.6, 0.6))
        cyst = ((uniform(n, 0.05, 0.3) - distance) * 30).clamp(0, 1) * chance(n, 0.4)
        grey = grey * (1 - cyst * uniform(n, -0.4, 1))
    pins = (field(n, 48) + field(n, 4) - uniform(n, 2.5, 6)).clamp(0, 0.6)
    return (grey + pins + uniform(n, 0.01, 0.1) * grain).clamp(0, 1)


def truth(images: Tensor, cavity: Tensor, wall: Tensor, clear: Tensor) -> tuple[Tensor, Tensor]:
    """Where there is only blood, and where tissue. Brightness tells too, in `clear` images."""
    smooth = blur(images, 1.0)
    ridge = smooth - opening(smooth, 11, 11) > RIDGE
    dark, bright = (smooth < DARK) & clear, ((smooth > BRIGHT) | ridge) & clear
    blood = torch.maximum(cavity * ~(ridge & clear), dark * (1 - wall))
    return blood, torch.maximum(wall * ~dark, bright * (1 - cavity))


def regrade(images: Tensor) -> Tensor:
    """Another scanner's gain, grey map and sharpness, or a reconstruction's blur."""
    n = len(images)
    images = images.lerp(blur(images, 1.2), uniform(n, -0.3, 0.3) + 0.7 * chance(n, 0.12))
    images = uniform(n, 0.6, 1.3) * images.clamp(min=0) ** uniform(n, 0.7, 1.35)
    return (images * (1 + 0.1 * field(n, 4)) + uniform(n, -0.06, 0.06) * chance(n, 0.4)).clamp(0, 1)


def add_haze(images: Tensor, view: View, peak: Tensor, grain: Tensor) -> Tensor:
    """Adds, in power, a speckled cloud of grey level `peak` (n, 1, 1) that fades with depth."""
    n = len(images)
    down = (view.depth - uniform(n, -1, -0.2)) / uniform(n, 0.35, 1.3)
    across = (view.line - uniform(n, -0.9, 0.9)) * uniform(n, 0, 0.9)
    patchy = 1 + uniform(n, 0.03, 0.22) * field(n, 5) + uniform(n, 0, 0.07) * field(n, 12)
    cloud = peak.relu() * torch.exp(-(down**2) - across**2) * patchy
    haze = cloud + uniform(n, 0.01, 0.07) * grain * (cloud / 0.12).clamp(0, 1)
    scale = uniform(n, 4, 14)  # the natural logarithm of the power that the grey scale spans
    power = (scale * images).exp() + (scale * haze.clamp(0, 1)).exp() - 1
    return (power.log() / scale).clamp(0, 1)


def masses(blood: Tensor, grain: Tensor) -> tuple[Tensor, Tensor]:
    """A lump, from a speck to a wide thrombus, in half of the images: its mask, and its echo."""
    n, side = len(blood), torch.arange(float(SIDE))
    site = (blur(blood, 3) + 0.3 * torch.rand(SIDE, SIDE)).flatten(1).argmax(1)[:, None, None]
    down, across = side[:, None] - site // SIDE, side[None] - site % SIDE
    across = across + uniform(n, -0.3, 0.3) * down
    distance = torch.hypot(down, across * uniform(n, 0.8, 1.6))
    radius = uniform(n, 1.5, 14) * (1 + uniform(n, 0, 0.15) * field(n, 14))
    mask = ((radius - distance) / uniform(n, 0.8, 2.5) + 0.5).clamp(0, 1) * chance(n, 0.5)
    contrast = 0.07 * 5 ** uniform(n, 0, 1)
    return mask, mask * (contrast + uniform(n, -0.01, 0.04).relu() * grain)


class Scenes(NamedTuple):
    """Apical hearts and their truth. The maps are on the estimator's grid."""

    images: Tensor  # (n, SIDE, SIDE)
    blood: Tensor  # 1 where only blood, or a mass that floats in it, is under the haze
    tissue: Tensor  # 1 where tissue is; neither is 1 where that is unknown
    level: Tensor  # the floor of the image without its mass
    mass: Tensor


def draw_hearts(hazy: Tensor, clear: Tensor) -> Scenes:
    """A scene from each uint8 example (n, 3, depth, line). `hazy` ones get less haze put on."""
    with torch.device(hazy.device):
        n = len(hazy) + len(clear)
        is_hazy, view = torch.arange(n)[:, None, None] < len(hazy), random_view(n, 0.0)
        inside, grain = view.inside, speckle(view)
        images, cavity, wall = moved(view).sample(torch.cat([hazy, clear]) / 255).unbind(1)
        blood, tissue = (x * inside for x in truth(images, cavity, wall, ~is_hazy))
        peak = torch.where(is_hazy, uniform(n, -0.6, 0.45), uniform(n, -0.15, 0.62))
        images = add_haze(regrade(images), view, peak, grain) * inside
        mass, echo = masses(blood * (images > DARK), grain.flip(1))
        with_mass, level = (images + echo * inside).clamp(0, 1), floor(to_grid(images))[1]
        return Scenes(with_mass, to_grid(blood), to_grid(tissue), level, to_grid(mass))


def draw_others(other: Tensor, donors: Tensor) -> Tensor:
    """Thumbnails without an apical heart, one from each uint8 example (n, 3, depth, line).

    The hearts in `donors` are cut up or turned on their side, so that a scanner's texture cannot
    tell a heart. Half of them give way to phantoms.
    """
    with torch.device(donors.device):
        n = len(other) + len(donors)
        made_up, view = torch.arange(n)[:, None, None] >= len(other), random_view(n, 0.35)
        grain, sideways = speckle(view), chance(n, 0.6)
        zoom = torch.where(sideways, uniform(n, 0.4, 1), uniform(n, 0.15, 0.35))
        piece = View(
            torch.where(sideways, view.line, view.depth) * zoom + uniform(n, -0.5, 0.4),
            torch.where(sideways, view.depth, view.line) * zoom + uniform(n, -0.4, 0.4),
        )
        source = View(
            *(torch.where(made_up, a, b) for a, b in zip(piece, moved(view), strict=True))
        )
        images = source.sample(torch.cat([other, donors])[:, :1] / 255)[:, 0]
        images = torch.where(made_up & chance(n, 0.5), phantom(view, grain), images)
        images = add_haze(regrade(images), view, uniform(n, -0.5, 0.5), grain.flip(1))
        return thumbnail(images * view.inside)
