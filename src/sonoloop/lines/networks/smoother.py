"""Hindsight for the neural filter: a network that merges a forward and a backward pass.

The live belief lags behind the tissue, and that of a pass from the last frame to the first runs
ahead of it. The network starts from their precision-weighted mean, and corrects it by how each pass
changes into the neighbouring frames. It sees only means and deviations, so it serves any filter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sonoloop.lines.networks.trunk import CELL, Map, Maps, add_product, banded, clip, move
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.unet import UNet
from sonoloop.networks.weights import Stored

CONTRAST = 8.0  # brings differences between images to about unit size
SMALLEST_STD = 2e-3  # half a grey level, added so that a measured pixel's logarithm is finite
USUAL_LOG_STD = -4.0
NEAREST = ((0, -1), (0, 1), (-1, 0), (1, 0))  # (depth, line)
NEAR = (*NEAREST, (0, -3), (0, 3))


class Changes(NamedTuple):
    """Each pass's mean in a neighbouring frame, less its mean in this one."""

    forward_after: Tensor
    backward_before: Tensor
    forward_before: Tensor
    backward_after: Tensor


MAPS = {
    **{f"mean from {offset}": Map(0.0, 0.3) for offset in NEAR},
    **{f"disagreement from {offset}": Map(0.0, 0.3) for offset in NEAREST},
    **{name: Map(0.15, 0.5) for name in Changes._fields[:2]},
    **{name: Map(0.0, 0.5) for name in Changes._fields[2:]},
    "backward_share": Map(0.0, 1.0, CELL),  # added to the logit that the precisions give
    "detail": Map(0.0, 0.1, CELL),
    "log_shrink": Map(0.15, 0.5, CELL),  # of the deviation that independent passes would leave
}


class SmootherNetwork(Stored):
    kind = "smoother"

    def __init__(self, widths: Sequence[int] = (32, 48, 64)) -> None:
        super().__init__(widths=list(widths))
        self.from_images = nn.Conv2d(7 + len(Changes._fields), widths[0], CELL, CELL)
        self.unet = UNet(widths, inners=[16 * -(-width // 32) for width in widths])
        self.maps = Maps(widths[0], MAPS)

    def forward(self, means: Tensor, stds: Tensor) -> tuple[Tensor, Tensor]:
        """A frame's mean and deviation (batch, depth, line), from both passes' beliefs.

        Those are (batch, pass, frame, depth, line): the forward pass and then the backward one,
        each in the frame before, this frame, and the frame after.
        """
        depth, width = means.shape[3:]
        means, stds = _whole_cells(means), _whole_cells(stds)
        (before, forward, after), (back_before, backward, back_after) = (
            x.unbind(1) for x in means.unbind(1)
        )
        changes = Changes(
            after - forward, back_before - backward, before - forward, back_after - backward
        )
        log_stds = (stds + SMALLEST_STD).log() - USUAL_LOG_STD
        (_, log_forward, log_after), (log_before, log_backward, _) = (
            x.unbind(1) for x in log_stds.unbind(1)
        )
        forward_std, backward_std = stds[:, 0, 1], stds[:, 1, 1]
        free = forward_std / (forward_std + 0.1 * SMALLEST_STD)  # 0 on a pixel that is known
        disagreement, odds = backward - forward, 2 * (log_forward - log_backward)
        seen = [
            3 * add_product(forward, odds.sigmoid(), disagreement),
            *(log_forward, odds, log_after - log_forward, log_before - log_backward, 1 - free),
            *(CONTRAST * image for image in (disagreement, *changes)),
        ]
        maps = self.maps(self.unet(self.from_images(torch.stack(seen, 1))))

        share = (odds + maps["backward_share"].flatten(1, 2)).sigmoid()
        mean = add_product(forward, share, disagreement)
        mean = move(mean, {offset: maps[f"mean from {offset}"] for offset in NEAR})
        moved = move(disagreement, {x: maps[f"disagreement from {x}"] for x in NEAREST})
        mean = mean + maps["detail"] + moved - banded(disagreement)
        for name, change in changes._asdict().items():
            mean = add_product(mean, maps[name], banded(change))
        mean = add_product(forward, free, clip(mean.flatten(1, 2)) - forward)
        std = forward_std * backward_std / (forward_std**2 + backward_std**2 + 1e-12).sqrt()
        std = std * maps["log_shrink"].flatten(1, 2).clamp(-3, 3).exp()
        return mean[:, :depth, :width], std[:, :depth, :width]

    def entry_points(self) -> dict[str, EntryPoint]:
        axes = None, None, None, "depth", "width"
        inputs = {name: (torch.rand(1, 2, 3, 21, 38), axes) for name in ("means", "stds")}
        return {"forward": EntryPoint(self.forward, inputs, ["mean", "std"])}


def _whole_cells(images: Tensor) -> Tensor:
    """Repeats the last row and line until both sides are a multiple of CELL."""
    for axis in (3, 4):
        size = images.shape[axis]
        index = torch.arange((size + CELL - 1) // CELL * CELL, device=images.device)
        images = images.index_select(axis, index.clamp(max=size - 1))
    return images
