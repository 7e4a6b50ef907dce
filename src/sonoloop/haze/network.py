"""The B-mode haze estimator, in PyTorch. `haze.estimator` runs its graphs without it.

It has two stages. `estimate` is learnt: it proposes how much haze lies where, from one frame.
`resolve` has no weights: it limits that proposal to the edges that the frame itself has.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from math import hypot

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.haze.window import SIDE
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

GRID = SIDE // 2  # cells a side of every map
STRUCTURE = 5  # cells: anything narrower, such as a leaflet, is no part of the floor
SPECKLE = 0.06  # grey level: whatever rises further above the floor is a structure
WALL = 7  # cells: the least length of an echo whose edge counts as evidence
# Cells by which the limit on edges is spread, pass by pass. On random proposals, 99.9% of the
# steps then exceed their limit by less than a quarter of `RAMP`; single steps would need 30 passes.
STRIDES = 1, 2, 4, 8, 4, 2, 1
THUMBNAIL = 32  # pixels a side of what the view is judged from
HEART_LOGITS = 1.0, 3.0  # between which dehazing fades in; hearts read about 5, and others -5
TOLERANCE = 0.15  # grey level: the contrast of a faint wall, which an error of this size can hide
HIDDEN = 0.4  # share of the removed haze that counts as error: from grey 0.19 it is unresolved
# The rest were chosen on validation data, for contrast, masses and segmentation together.
RAMP = 0.03  # grey level a cell: under 2 in 255 for each pixel of a region 256 across
STEEPENING = 6.0
TAKEN = 0.7  # share of the way that the bright side of an edge is lowered
MASS_MARGIN = 0.13
LOGIT_BIAS = 1.0  # added to the log-odds of blood, so that likely haze goes nearly whole


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of the last two axes, which are of one length."""
    place = torch.arange(int(images.shape[-1]), device=images.device, dtype=images.dtype)
    matrix = (-0.5 * ((place[:, None] - place) / sigma).clamp(-6, 6) ** 2).softmax(1)
    return matrix @ images @ matrix.T


def opening(images: Tensor, rows: int, columns: int) -> Tensor:
    """Levels off whatever bright thing a box of odd sides does not fit into."""

    def dilate(x: Tensor) -> Tensor:
        for size in (columns, rows):
            x = F.max_pool1d(x.contiguous(), size, 1, size // 2) if size > 1 else x
            x = x.transpose(1, 2)
        return x

    return dilate(-dilate(-images))


def to_grid(images: Tensor) -> Tensor:
    """(batch, SIDE, SIDE) as (batch, GRID, GRID)."""
    return F.avg_pool2d(images[:, None], 2)[:, 0]


def floor(small: Tensor) -> tuple[Tensor, Tensor]:
    """The grey level under the structures of `small`: the bottom of its speckle, and the mean."""
    bottom = blur(opening(blur(small, 0.5), STRUCTURE, STRUCTURE), 0.7)
    return bottom, bottom + blur((small - bottom).clamp(0, SPECKLE), 1.5)


def walls(images: Tensor) -> Tensor:
    """`images` on the grid, less their speckle and small spots."""
    small = blur(to_grid(images), 0.5)
    return torch.maximum(opening(small, WALL, 1), opening(small, 1, WALL))


def _around(maps: Tensor, stride: int) -> Tensor:
    """Each cell and its eight neighbours at `stride`, (batch, 9, GRID, GRID), with 0 outside."""
    padded, starts = F.pad(maps, [stride] * 4), (0, stride, 2 * stride)
    across = torch.stack([padded[..., start : start + GRID] for start in starts], 1)
    return torch.cat([across[:, :, start : start + GRID] for start in starts], 1)


def _fill(picture: Tensor, guide: Tensor) -> Tensor:
    """Raises `picture` until it nowhere darkens faster than `guide` allows."""
    ramps = picture.new_tensor([RAMP * hypot(*step) for step in product((-1, 0, 1), repeat=2)])
    for stride in STRIDES:
        darkening = (_around(guide, stride) - guide[:, None]).relu()
        allowed = stride * ramps[:, None, None] + STEEPENING * darkening
        picture = (_around(picture, stride) - allowed).amax(1)
    return picture


def limit_edges(proposal: Tensor, guide: Tensor) -> Tensor:
    """Changes `proposal` so that `guide` less it has no edge of its own. Both are on the grid.

    From any cell to another, the result may darken by `STEEPENING` times as much as `guide` does,
    and by `RAMP` for each cell of the way. A steeper edge is first eased by taking more from its
    bright side, and then haze is put back on its dark side until the limit is met.
    """
    proposed = (guide - proposal).relu()
    eased = proposed.lerp(1 - _fill(1 - proposed, 1 - guide), TAKEN)
    return (proposal + proposed - _fill(eased, guide)).relu()


def confidence(level: Tensor, blood: Tensor, removed: Tensor) -> Tensor:
    """1 where the result's expected error is nothing, and 0 where it is `TOLERANCE` or more.

    With the probability `blood`, all of `level` was haze, and otherwise none. And however sure
    the network is, an echo fainter than the haze would not show, so thick haze always casts doubt.
    """
    error = blood * (level - removed).abs() + (1 - blood + HIDDEN) * removed
    return (1 - error / TOLERANCE).clamp(0, 1)


def thumbnail(images: Tensor) -> Tensor:
    """(batch, SIDE, SIDE) as (batch, THUMBNAIL, THUMBNAIL)."""
    return F.avg_pool2d(images[:, None], SIDE // THUMBNAIL)[:, 0]


class ViewClassifier(nn.Module):
    """The log-odds (batch,) that thumbnails show an apical heart with the probe at the top."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        widths, strides = (2, 24, 32, 48, 48, 64, 64), (2, 1, 2, 1, 2, 2)
        for (inputs, outputs), stride in zip(pairwise(widths), strides, strict=True):
            layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].get_parameter("weight"))
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * widths[-1], 1))

    def forward(self, thumbnails: Tensor) -> Tensor:
        lifted = (thumbnails + 0.02).sqrt()
        seen = torch.stack([lifted, lifted - blur(lifted, 2.0)], 1)
        seen = seen - seen.mean((2, 3), keepdim=True)
        return self.layers(seen / (seen.square().mean((2, 3), keepdim=True).sqrt() + 0.01))[:, 0]


class HazeEstimator(Stored):
    """Tells haze from tissue in the imaged region, resized to (batch, SIDE, SIDE) in [0, 1]."""

    kind = "haze"

    def __init__(self, widths: Sequence[int] = (24, 40, 56, 72)) -> None:
        super().__init__(widths=list(widths))
        self.body, self.view = PatchNet(7, 2, 2, widths), ViewClassifier()

    def forward(self, images: Tensor, margin: float = 0.0) -> tuple[Tensor, Tensor]:
        """On the grid: the haze's level if only blood is under it, and the log-odds of that.

        `margin` overrates any mass by that share, so that an error leaves haze and dims no mass.
        """
        small = to_grid(images)
        bottom, mean = floor(small)
        texture = F.pixel_unshuffle(images[:, None], 2) - small[:, None]
        seen = torch.stack([4 * small - 1, 4 * bottom.relu().sqrt() - 1.5, 8 * (small - bottom)], 1)
        blood_logit, level_logit = self.body(torch.cat([seen, 16 * texture], 1)).unbind(1)
        # Under a wide mass the floor is higher than the haze. The network can only lower it.
        mass_share = (1 + margin) * (-3 - level_logit).sigmoid()
        return mean * (1 - mass_share).relu(), blur(blood_logit, 0.6)

    def estimate(self, images: Tensor) -> Tensor:
        """(batch, 3, GRID, GRID), to be averaged over time: `forward`, and the heart's log-odds.

        A frame is turned over first, if it looks more like a heart that way.
        """
        small = thumbnail(images)
        upright, inverted = (self.view(x)[:, None, None] for x in (small, small.flip(1)))

        def turned(x: Tensor) -> Tensor:
            return torch.where(inverted > upright, x.flip(1), x)

        level, blood_logit = map(turned, self(turned(images), MASS_MARGIN))
        heart_logit = torch.maximum(upright, inverted).expand(-1, GRID, GRID)
        return torch.stack([level, blood_logit, heart_logit], 1)

    def resolve(
        self, images: Tensor, estimate: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The haze to subtract and the confidence, on the grid, and each frame's heart gate."""
        level, blood_logit, heart_logit = estimate.unbind(1)
        closed, opened = HEART_LOGITS
        gate = ((heart_logit[:, :1, :1] - closed) / (opened - closed)).clamp(0, 1)
        proposal = level * (blood_logit + LOGIT_BIAS).sigmoid()
        haze = gate * limit_edges(strength * proposal, walls(images))
        # A patch that was kept as a possible mass may yet be haze, so the whole floor is at stake.
        sure = confidence(floor(to_grid(images))[1], blood_logit.sigmoid(), haze)
        return haze, sure * (gate > 0), gate[:, 0, 0]

    def entry_points(self) -> dict[str, EntryPoint]:
        images = {"images": (torch.rand(2, SIDE, SIDE), ["batch"])}
        later = {
            "estimate": (torch.rand(2, 3, GRID, GRID), ["batch"]),
            "strength": (torch.ones(1), []),
        }
        return {
            "estimate": EntryPoint(self.estimate, images, ["estimate"]),
            "resolve": EntryPoint(self.resolve, images | later, ["haze", "confidence", "heart"]),
        }
