"""The B-mode haze estimator, in PyTorch. `haze.estimator` runs its graphs without it.

It has two stages. `estimate` is learnt: it proposes how much haze lies where, from one frame.
`resolve` has no weights: it cuts that proposal down to what the frame's own edges support.
"""

from collections.abc import Sequence
from itertools import product
from math import hypot
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.haze.window import SIDE
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

GRID = SIDE // 2  # cells a side of every map
STRUCTURE = 5  # cells: anything narrower, such as a leaflet, is no part of the floor
SPECKLE = 0.06  # grey level: whatever rises further above the floor is a structure
WALL = 7  # cells: the least length of an echo whose edge counts as evidence
STRIDES = 16, 8, 4, 2, 1  # cells, by which the limit on edges is spread
RAMP = 0.018
STEEPENING = 4.0
TOLERANCE = 0.15
HEART_LOGITS = 0.0, 2.0


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of the last two axes, which are of one length."""
    place = torch.arange(int(images.shape[-1]), device=images.device, dtype=images.dtype)
    matrix = (-0.5 * ((place[:, None] - place) / sigma).clamp(-6, 6) ** 2).softmax(1)
    return matrix @ images @ matrix.T


def opening(images: Tensor, rows: int, columns: int) -> Tensor:
    """Levels off whatever bright thing a box of odd sides does not fit into."""

    def dilate(x: Tensor) -> Tensor:
        return F.max_pool2d(x, (rows, columns), 1, (rows // 2, columns // 2))

    return dilate(-dilate(-images[:, None]))[:, 0]


def to_grid(images: Tensor) -> Tensor:
    """(batch, SIDE, SIDE) as (batch, GRID, GRID)."""
    return F.avg_pool2d(images[:, None], 2)[:, 0]


def floor(images: Tensor) -> Tensor:
    """The grey level under the structures of `images` (batch, SIDE, SIDE), on the grid."""
    small = to_grid(images)
    bottom = blur(opening(blur(small, 0.5), STRUCTURE, STRUCTURE), 1.0)
    # An opening runs along the bottom of the speckle, whose mean is a little higher.
    return bottom + blur((small - bottom).clamp(0, SPECKLE), 1.5)


def walls(images: Tensor) -> Tensor:
    """`images` on the grid, less their speckle and small spots."""
    small = blur(to_grid(images), 0.5)
    return torch.maximum(opening(small, WALL, 1), opening(small, 1, WALL))


def limit_edges(proposal: Tensor, guide: Tensor) -> Tensor:
    """Lowers `proposal` until `guide` less it has no edge of its own. Both are on the grid.

    From any cell to another, the result may darken by `STEEPENING` times as much as `guide` does,
    and by `RAMP` for each cell of the way. Haze is put back wherever it would darken by more.
    """
    proposed = result = (guide - proposal).relu()
    directions = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
    ramps = proposal.new_tensor([RAMP * hypot(*step) for step in directions])[:, None, None]
    for stride in STRIDES:
        both = F.pad(torch.stack([result, guide], 1), [stride] * 4)
        corners = [(stride * (1 + down), stride * (1 + across)) for down, across in directions]
        around = torch.stack([both[..., i : i + GRID, j : j + GRID] for i, j in corners], 2)
        darkening = (around[:, 1] - guide[:, None]).relu()
        darkest = around[:, 0] - stride * ramps - STEEPENING * darkening
        result = torch.maximum(result, darkest.amax(1))
    return (proposal - (result - proposed)).relu()


def confidence(level: Tensor, blood: Tensor, removed: Tensor) -> Tensor:
    """1 where the result's expected error is nothing, and 0 where it is `TOLERANCE` or more.

    With the probability `blood`, all of `level` was haze. Otherwise none of it was.
    """
    error = blood * (level - removed).abs() + (1 - blood) * removed
    return (1 - error / TOLERANCE).clamp(0, 1)


class Proposal(NamedTuple):
    """What the network makes of a frame. The maps are (batch, GRID, GRID)."""

    level: Tensor  # the grey level of the haze, if nothing but blood is under it
    blood_logit: Tensor  # that nothing but blood is under it
    haze: Tensor  # the grey level to subtract, if the frame's edges allow it
    heart_logit: Tensor  # (batch,): that the frame is an apical view of a heart


class HazeEstimator(Stored):
    """Tells haze from tissue in the imaged region, resized to (batch, SIDE, SIDE) in [0, 1]."""

    kind = "haze"

    def __init__(self, widths: Sequence[int] = (32, 48, 64, 80, 80)) -> None:
        super().__init__(widths=list(widths))
        self.body = PatchNet(8, 4, 2, widths)

    def forward(self, images: Tensor) -> Proposal:
        level = floor(images)
        pixels = F.pixel_unshuffle(images[:, None], 2)
        small = pixels.mean(1, keepdim=True)
        under = level[:, None]
        seen = [4 * small - 1, 8 * (small - under), 4 * (under + 1e-3).sqrt() - 1.5]
        seen += [4 * (small + 1e-3).sqrt() - 1.5, 16 * (pixels - small)]
        level_logit, blood_logit, haze_logit, heart_logit = self.body(torch.cat(seen, 1)).unbind(1)
        # Under a wide mass the floor is higher than the haze. The network can only lower it.
        level = level * (2 + level_logit).sigmoid()
        blood_logit = blur(blood_logit, 0.7)
        haze = level * (blood_logit.detach() + blur(haze_logit, 0.7)).sigmoid()
        return Proposal(level, blood_logit, haze, 3 * heart_logit.mean((1, 2)))

    def estimate(self, images: Tensor) -> Tensor:
        """The `Proposal` as one array (batch, 4, GRID, GRID), which may be averaged over time."""
        *maps, heart_logit = self(images)
        return torch.stack([*maps, heart_logit[:, None, None].expand(-1, GRID, GRID)], 1)

    def resolve(
        self, images: Tensor, estimate: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The haze to subtract and the confidence, on the grid, and each frame's heart gate."""
        level, blood_logit, proposal, heart_logit = estimate.unbind(1)
        closed, opened = HEART_LOGITS
        gate = ((heart_logit[:, :1, :1] - closed) / (opened - closed)).clamp(0, 1)
        haze = limit_edges(strength * gate * proposal, walls(images))
        return haze, confidence(level, blood_logit.sigmoid(), haze) * (gate > 0), gate[:, 0, 0]

    def entry_points(self) -> dict[str, EntryPoint]:
        images = {"images": (torch.rand(2, SIDE, SIDE), ["batch"])}
        later = {
            "estimate": (torch.rand(2, 4, GRID, GRID), ["batch"]),
            "strength": (torch.ones(1), []),
        }
        return {
            "estimate": EntryPoint(self.estimate, images, ["estimate"]),
            "resolve": EntryPoint(self.resolve, images | later, ["haze", "confidence", "heart"]),
        }
