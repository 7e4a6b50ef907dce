"""The two networks, in PyTorch. Both take grey levels from 0 to 255."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.networks.export import EntryPoint
from sonoloop.networks.unet import UNet
from sonoloop.networks.weights import Stored
from sonoloop.regions.sizes import VIEW_FRAMES, VIEW_SIDE


class RegionMaps(NamedTuple):
    """What the region network says of each cell of a view. Each is (batch, row, column)."""

    inside: Tensor  # the logit that the cell lies in a B-mode image
    across: Tensor  # the scan line's direction on the screen, as a unit vector
    down: Tensor
    log_error: Tensor  # of the expected error of that direction, in radians
    log_aspect: Tensor  # of a pixel's width over its height


class RegionNetwork(Stored):
    """Looks at a few frames of a whole screen, and says where the scan lines run."""

    kind = "regions"

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 64, 96, 128),
        inners: Sequence[int] = (24, 32, 40, 48, 48),
    ) -> None:
        super().__init__(widths=list(widths), inners=list(inners))
        self.stem = nn.Sequential(
            nn.Conv2d(8, 24, 4, 2, 1), nn.ReLU(), nn.Conv2d(24, widths[0], 4, 2, 1)
        )
        self.body = UNet(widths, inners=inners)
        self.head = nn.Conv2d(widths[0], len(RegionMaps._fields), 1)

    def forward(self, frames: Tensor, shown: Tensor) -> RegionMaps:
        """`frames` is (batch, VIEW_FRAMES, row, column). `shown` is 1 on the picture, else 0."""
        brightest, darkest = frames.amax(1, keepdim=True), frames.amin(1, keepdim=True)
        # A dark fan may differ from the screen around it by two grey levels, hence logarithms.
        lit = torch.log(brightest + 1)
        faint_edges = torch.tanh(4 * (lit - F.avg_pool2d(lit, 5, 1, 2)))
        change = torch.log(brightest - darkest + 1) / 2
        first, mean = frames[:, :1] / 64, frames.mean(1, keepdim=True) / 64
        grain = torch.tanh(8 * (first - F.avg_pool2d(first, 5, 1, 2)))
        floor = torch.log(darkest + 1) / 2
        channels = [first - 1, mean - 1, lit / 2 - 1, floor - 1, faint_edges, grain, change, shown]
        features = self.body(self.stem(torch.cat(channels, 1) * shown))
        with torch.autocast(frames.device.type, enabled=False):  # angles need float32
            inside, across, down, log_error, log_aspect = self.head(features.float()).unbind(1)
        down = down + 1
        length = (across**2 + down**2 + 1e-6).sqrt()
        return RegionMaps(inside, across / length, down / length, log_error - 2, log_aspect / 4)

    def entry_points(self) -> dict[str, EntryPoint]:
        frames = torch.zeros(2, VIEW_FRAMES, VIEW_SIDE, VIEW_SIDE)
        inputs = {"frames": (frames, ["batch"]), "shown": (frames[:, :1] + 1, ["batch"])}
        return {"forward": EntryPoint(lambda *x: tuple(self(*x)), inputs, RegionMaps._fields)}


class TextNetwork(Stored):
    """Marks what is drawn on a picture: text, traces and calipers.

    `glance` is cheap enough for every frame, and errs towards marking. `look` costs ten times as
    much, and decides. Both take (batch, 1, row, column), with sides that are multiples of 32.
    """

    kind = "text"

    def __init__(
        self, widths: Sequence[int] = (32, 48, 64, 96), inners: Sequence[int] = (16, 32, 32, 48)
    ) -> None:
        super().__init__(widths=list(widths), inners=list(inners))
        self.stem = nn.Sequential(
            nn.Conv2d(1, 16, 6, 2, 2), nn.ReLU(), nn.Conv2d(16, widths[0], 4, 2, 1)
        )
        self.body = UNet(widths, inners=inners)
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.strokes = nn.Sequential(
            nn.Conv2d(1, 32, 6, 4, 1), nn.ReLU(), nn.Conv2d(32, 32, 2, 2), nn.ReLU()
        )
        self.words = nn.Sequential(
            nn.Conv2d(32, 32, 3, 2, 1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, 1, 1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, 1, 1),
            nn.Upsample(scale_factor=2),
        )
        self.verdict = nn.Sequential(
            nn.ReLU(), nn.Conv2d(32, 16, 3, 1, 1), nn.ReLU(), nn.Conv2d(16, 1, 1)
        )

    def look(self, pictures: Tensor) -> Tensor:
        """Logits (batch, row, column), one for each LOOK_CELL pixels a side."""
        return self.head(self.body(self.stem(_scaled(pictures))))[:, 0] - 3

    def glance(self, pictures: Tensor) -> Tensor:
        """Logits (batch, row, column), one for each GLANCE_CELL pixels a side."""
        strokes = self.strokes(_scaled(pictures))
        return self.verdict(strokes + self.words(strokes))[:, 0] - 2

    def entry_points(self) -> dict[str, EntryPoint]:
        example = torch.zeros(2, 1, 64, 96, dtype=torch.uint8)
        inputs = {"pictures": (example, ["batch", None, "rows", "columns"])}
        return {
            "look": EntryPoint(self.look, inputs, ["logits"]),
            "glance": EntryPoint(self.glance, inputs, ["logits"]),
        }


def _scaled(pictures: Tensor) -> Tensor:
    """Scaled so that black, which also lies beyond the picture's edge, is zero."""
    return pictures.float() * (1 / 32)
