"""Hindsight for the neural filter: a recurrent network that runs backwards over its beliefs.

As in the Rauch-Tung-Striebel smoother, each frame's live belief is corrected by the smoothed belief
of the frame after it. The network moves that later frame back in time, and weighs the two. It sees
only means and deviations, so it serves any weights of the filter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.recurrent import recurrent_entry_points
from sonoloop.lines.networks.trunk import CELL, Map, Maps, Trunk, add_product, banded, clip, move
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.weights import Stored

CONTRAST = 8.0  # brings differences between images to about unit size
SMALLEST_STD = 2e-3  # half a grey level, added so that a measured pixel's logarithm is finite
USUAL_LOG_STD = -4.0
NEAREST = ((0, -1), (0, 1), (-1, 0), (1, 0))  # (depth, line)
NEAR = (*NEAREST, (0, -2), (0, 2))
MAPS = {
    **{f"later from {offset}": Map(0.0, 0.3) for offset in NEAREST},
    **{f"difference from {offset}": Map(0.0, 0.3) for offset in NEAR},
    "to_surest": Map(0.0, 0.5),
    "revision": Map(0.0, 0.5),
    "down": Map(0.0, 1.5, CELL),  # pixels
    "right": Map(0.0, 1.5, CELL),
    "keep_live": Map(0.5, 1.0, CELL),  # a logit
    "detail": Map(0.0, 0.1, CELL),
    "log_shrink": Map(-0.1, 0.5, CELL),  # of the deviation
}


class State(NamedTuple):
    """Of the frame after. Images are (batch, depth, line), enlarged as the filter's are."""

    mean: Tensor  # smoothed
    log_std: Tensor  # smoothed, less USUAL_LOG_STD
    revision: Tensor  # the smoothed mean less the live one
    surest: Tensor  # each pixel as it was where it is best known, among the next few frames
    surest_log_std: Tensor
    begun: Tensor  # (batch, 1, 1): 0 at the last frame, which has none after it
    fine: Tensor  # the trunk's memories
    coarse: Tensor


class Smoothed(NamedTuple):
    smoothed_mean: Tensor
    smoothed_std: Tensor


def _log(std: Tensor) -> Tensor:
    return (std + SMALLEST_STD).log() - USUAL_LOG_STD


class SmootherNetwork(Stored):
    kind = "smoother"

    def __init__(
        self, widths: Sequence[int] = (48, 64, 96), blocks: Sequence[int] = (3, 3, 2)
    ) -> None:
        super().__init__(widths=list(widths), blocks=list(blocks))
        self.from_images = nn.Conv2d(8, widths[0], CELL, CELL)
        self.trunk = Trunk(widths, blocks)
        self.maps = Maps(widths[0], MAPS)

    def start(self, blank: Tensor) -> tuple[State, Smoothed]:
        """The state after the last frame, for frames like `blank` (batch, depth, line)."""
        zero = self.trunk.enlarged(blank)
        state = State(zero, zero, zero, zero, zero, zero[:, :1, :1], *self.trunk.start(zero))
        return state, Smoothed(zero, zero)

    def forward(self, later: State, mean: Tensor, std: Tensor) -> tuple[State, Smoothed]:
        """One frame back, from its live `mean` and `std` (batch, depth, line)."""
        rows, lines = (torch.arange(n, device=mean.device) for n in later.mean.shape[1:])
        mean, std = (
            x.index_select(1, rows.clamp(max=x.shape[1] - 1)).index_select(
                2, lines.clamp(max=x.shape[2] - 1)
            )
            for x in (mean, std)
        )
        log_std = _log(std)
        after = add_product(mean, later.begun, later.mean - mean)
        to_surest = later.begun * (later.surest - mean)
        differences = (CONTRAST * x for x in (after - mean, later.revision, to_surest))
        seen = [
            3 * mean,
            log_std,
            later.log_std,
            later.surest_log_std,
            (SMALLEST_STD / (std + SMALLEST_STD)),
            *differences,
        ]
        features, fine, coarse = self.trunk(
            self.from_images(torch.stack(seen, 1)) + later.fine, later.fine, later.coarse
        )
        maps = self.maps(features)

        moved = _warp(after, maps["down"], maps["right"], rows, lines)
        moved = move(moved, {x: maps[f"later from {x}"] for x in NEAREST})
        difference = mean - moved.flatten(1, 2)
        spread = move(difference, {x: maps[f"difference from {x}"] for x in NEAR}) - banded(
            difference
        )
        keep = (maps["keep_live"] - 0.5 * banded(log_std - later.log_std.detach())).sigmoid()
        new = add_product(moved + spread + maps["detail"], keep, banded(difference))
        new = add_product(new, maps["to_surest"], banded(to_surest))
        new = add_product(new, maps["revision"], banded(later.revision)).flatten(1, 2)

        # A measured pixel stays as it is, and so does the last frame.
        free = later.begun * std / (std + SMALLEST_STD)
        revision = free * (clip(new) - mean)
        mean = mean + revision
        std = std * (later.begun * maps["log_shrink"].flatten(1, 2).clamp(-5, 3)).exp()
        surest, surest_log_std = _surest(later, mean, log_std)
        state = State(
            mean, _log(std), revision, surest, surest_log_std, later.begun * 0 + 1, fine, coarse
        )
        return state, Smoothed(mean, std)

    def entry_points(self) -> dict[str, EntryPoint]:
        """`start` and `step`, as `lines.models.recurrent` runs them."""
        inputs = {
            name: (torch.rand(1, 21, 40), (None, "depth", "width")) for name in ("mean", "std")
        }
        return recurrent_entry_points(self, torch.zeros(1, 21, 40), inputs)


def _warp(image: Tensor, down: Tensor, right: Tensor, rows: Tensor, lines: Tensor) -> Tensor:
    """Reads `image` at `banded` displacements in pixels."""
    places = ((right.flatten(1, 2) + lines, lines), (down.flatten(1, 2) + rows[:, None], rows))
    grid = [(place * (2 / axis.max().float()) - 1).clamp(-1, 1) for place, axis in places]
    return F.grid_sample(image[:, None], torch.stack(grid, -1), align_corners=True).squeeze(1)


def _surest(later: State, mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """Keeps the last value of each pixel until one comes that is about as sure, given its age."""
    aged = later.surest_log_std + 0.3 + 10 * (1 - later.begun)
    share = (4 * (aged - log_std)).sigmoid()
    return add_product(later.surest, share, mean - later.surest), torch.minimum(aged, log_std)
