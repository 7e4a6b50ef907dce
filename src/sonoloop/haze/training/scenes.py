"""Random scenes for the B-mode estimator, whose truth is known: a view, a gain, haze and masses.

Every example is drawn into a region of a random shape, so the shape says little about the organ.
The ranges were set by eye, to be wider than the training recordings'.
"""

from math import pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.haze.network import blur, floor, opening, to_grid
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


def chance(count: int, share: float | Tensor) -> Tensor:
    """True for about `share` of the images, (count, 1, 1)."""
    return uniform(count, 0, 1) < share


def field(count: int, cells: int) -> Tensor:
    return smooth_field(count, cells, (SIDE, SIDE))


def random_view(wide_share: Tensor) -> View:
    """Phased-array fans, and with the chance `wide_share` (n, 1, 1) curved and linear arrays."""
    n, side = len(wide_share), torch.linspace(-1, 1, SIDE)
    down = side[:, None] * torch.where(chance(n, 0.25), -1, 1)
    across = side[None] * torch.where(chance(n, 0.4), -1, 1)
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
    power = View(depth, line).sample(torch.randn(n, 2, 160, 160), "reflection").square().sum(1)
    grey = (power + 0.05).log()
    grey = grey.lerp(blur(grey, 0.7), uniform(n, 0.3, 1))
    return (grey - grey.mean((1, 2), keepdim=True)) / grey.std((1, 2), keepdim=True)


def phantom(view: View) -> Tensor:
    """Even speckle, some of it with shading, layers or cysts."""
    n = len(view.depth)
    shading = uniform(n, -0.25, 0.08) * view.depth + uniform(n, 0, 0.08) * field(n, 5)
    layers = View(view.depth, 0.1 * view.line).sample(torch.randn(n, 1, 24, 24))[:, 0]
    spots = ((field(n, 9) - uniform(n, 0.8, 1.8)) * 8).clamp(0, 1)
    grey = uniform(n, 0.1, 0.7) + shading * chance(n, 0.6) + 0.1 * layers * chance(n, 0.25)
    grey = grey * (1 + spots * uniform(n, -1.2, 0.6) * chance(n, 0.4))
    return (grey + uniform(n, 0.01, 0.1) * speckle(view)).clamp(0, 1)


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
    images = images.lerp(blur(images, 1.0), uniform(n, -0.5, 0.6))
    images = torch.where(chance(n, 0.1), blur(images, 1.3), images)
    images = uniform(n, 0.5, 1.35) * images.clamp(min=0) ** uniform(n, 0.7, 1.35)
    return (images * (1 + 0.1 * field(n, 4)) + uniform(n, -0.06, 0.06) * chance(n, 0.4)).clamp(0, 1)


def add_haze(images: Tensor, view: View, peak: Tensor) -> Tensor:
    """Adds, in power, a speckled cloud of grey level `peak` (n, 1, 1) that fades with depth."""
    n = len(images)
    down = (view.depth - uniform(n, -1, -0.2)) / uniform(n, 0.35, 1.3)
    across = (view.line - uniform(n, -0.9, 0.9)) * uniform(n, 0, 0.9)
    patchy = 1 + uniform(n, 0.03, 0.22) * field(n, 5) + uniform(n, 0, 0.07) * field(n, 12)
    cloud = peak.relu() * torch.exp(-(down**2) - across**2) * patchy
    haze = cloud + uniform(n, 0.01, 0.07) * speckle(view) * (cloud / 0.12).clamp(0, 1)
    scale = uniform(n, 4, 14)  # the natural logarithm of the power that the grey scale spans
    power = (scale * images).exp() + (scale * haze.clamp(0, 1)).exp() - 1
    return (power.log() / scale).clamp(0, 1)


def masses(blood: Tensor, view: View) -> tuple[Tensor, Tensor]:
    """A lump, from a speck to a wide thrombus, in half of the images: its mask, and its echo."""
    n, side = len(blood), torch.arange(float(SIDE))
    site = torch.multinomial((blur(blood, 3) ** 4).flatten(1) + 1e-9, 1)[..., None]
    down, across = side[:, None] - site // SIDE, side[None] - site % SIDE
    across = across + uniform(n, -0.3, 0.3) * down
    distance = torch.hypot(down, across * uniform(n, 0.8, 1.6))
    radius = uniform(n, 1.5, 14) * (1 + uniform(n, 0, 0.15) * field(n, 14))
    mask = ((radius - distance) / uniform(n, 0.8, 2.5) + 0.5).clamp(0, 1) * chance(n, 0.5)
    contrast = 0.07 * 5 ** uniform(n, 0, 1)
    return mask, mask * (contrast + uniform(n, -0.01, 0.04).relu() * speckle(view))


class Scenes(NamedTuple):
    """A batch and its truth. The maps are on the estimator's grid."""

    images: Tensor  # (n, SIDE, SIDE)
    blood: Tensor  # 1 where only blood, or a mass that floats in it, is under the haze
    tissue: Tensor  # 1 where tissue is; neither is 1 where that is unknown
    level: Tensor  # the floor of the image without its mass
    added: Tensor  # the grey level that simulated haze added
    known: Tensor  # 1 where the picture had little haze before that
    mass: Tensor
    heart: Tensor  # (n,): 1 for an apical view of a heart


def draw_scenes(hazy: Tensor, clear: Tensor, other: Tensor, made_up: int) -> Scenes:
    """Scenes from uint8 examples (n, 3, depth, line), followed by `made_up` that show no heart.

    Half of those are phantoms. Half are hearts cut up, so that texture alone cannot tell a heart.
    """
    with torch.device(hazy.device):
        hearts = torch.cat([hazy, clear])
        donors = hearts[torch.randint(len(hearts), (made_up,))]
        lines = torch.cat([hearts, other, donors]) / 255
        n = len(lines)
        number = torch.arange(n)[:, None, None]
        heart, is_hazy = number < len(hearts), number < len(hazy)
        invented = number >= n - made_up
        view = random_view(torch.where(heart, 0.12, 0.4))
        source = moved(view)
        sideways = chance(n, 0.5)
        zoom = torch.where(sideways, uniform(n, 0.4, 1), uniform(n, 0.15, 0.4))
        piece = View(
            torch.where(sideways, view.line, view.depth) * zoom + uniform(n, -0.7, 0.5),
            torch.where(sideways, view.depth, view.line) * zoom + uniform(n, -0.5, 0.5),
        )
        source = View(*(torch.where(invented, *pair) for pair in zip(piece, source, strict=True)))
        images, cavity, wall = source.sample(lines).unbind(1)
        images = torch.where(invented & chance(n, 0.55), phantom(view), images)
        blood, tissue = truth(images, cavity * heart, wall * heart, ~is_hazy)
        peak = torch.where(is_hazy | ~heart, uniform(n, -0.6, 0.45), uniform(n, -0.15, 0.65))
        before = regrade(images) * view.inside
        images = add_haze(before, view, peak) * view.inside
        lit = blur(images, 2.0) > DARK
        mass, echo = masses(blood * lit * heart * view.inside, view)
        mass, echo = (x * heart * view.inside for x in (mass, echo))
        return Scenes(
            images=(images + echo).clamp(0, 1),
            blood=to_grid(blood * heart * view.inside),
            tissue=to_grid(torch.maximum(tissue, 0.3 * ~heart) * view.inside),
            level=floor(images),
            added=blur(to_grid((images - before) * heart), 0.7),
            known=to_grid(view.inside * ~is_hazy),
            mass=to_grid(mass),
            heart=heart[:, 0, 0].float(),
        )
