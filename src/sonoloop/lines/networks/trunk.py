"""The convolutional body of the line filter and the smoother: a light U-Net with a memory.

It is shaped for ONNX Runtime on a CPU. Widths are multiples of 16, the channels that a CPU
convolves at once, and gates have layers of their own, since splitting a result costs a copy.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import sub
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.networks.unet import zeroed

CELL = 4  # pixels a side of the finest cell


class Block(nn.Module):
    """A residual 3 by 3 convolution that gates itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.look = nn.Conv2d(width, width, 3, padding=1)
        self.gate = nn.Conv2d(width, width, 1)
        self.out = zeroed(nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        seen = self.look(x)
        return self.out(seen * self.gate(seen).sigmoid()) + x


class Memory(nn.Module):
    """A gated running average of features, in (-1, 1)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.candidate = nn.Conv2d(width, width, 1)
        self.gate = nn.Conv2d(width, width, 1)

    def forward(self, memory: Tensor, x: Tensor) -> Tensor:
        return memory + self.gate(x).sigmoid() * (self.candidate(x).tanh() - memory)


class Trunk(nn.Module):
    """Each width is a level at half the last one's resolution, with that level's `blocks`.

    The finest and the coarsest level remember earlier frames, and the coarsest sees the whole.
    """

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self.widths = widths
        self.encode, self.decode = (
            nn.ModuleList(
                nn.Sequential(*(Block(width) for _ in range((count + first) // 2)))
                for width, count in zip(widths, blocks, strict=True)
            )
            for first in (0, 1)
        )
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.whole = zeroed(nn.Conv2d(widths[-1], widths[-1], 1))
        self.fine_memory, self.coarse_memory = Memory(widths[0]), Memory(widths[-1])

    @property
    def multiple(self) -> int:
        """The number of pixels that an image's sides must be a multiple of."""
        return int(CELL * 2 ** len(self.down))

    def enlarged(self, image: Tensor) -> Tensor:
        """Zeros like `image` (batch, depth, line), with sides rounded up to that multiple."""
        depth, width = (
            (n + self.multiple - 1) // self.multiple * self.multiple for n in image.shape[1:]
        )
        return image.new_zeros(image.shape[0], depth, width)

    def start(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The empty fine and coarse memories for images (batch, depth, line)."""
        batch, depth, width = image.shape
        fine, coarse = (
            image.new_zeros(batch, depth // side, width // side, channels).permute(0, 3, 1, 2)
            for side, channels in ((CELL, self.widths[0]), (self.multiple, self.widths[-1]))
        )
        return fine, coarse

    def forward(self, x: Tensor, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features like `x`, and the two new memories. `x` must already draw on `fine`."""
        skipped = []
        for encode, down in zip(self.encode, self.down, strict=False):
            skipped.append(x := encode(x))
            x = down(x)
        x = self.encode[-1](x + coarse)
        x = self.decode[-1](x + self.whole(x.mean((2, 3), keepdim=True)))
        coarse = self.coarse_memory(coarse, x)
        for level in reversed(range(len(skipped))):
            x = self.decode[level](F.interpolate(self.up[level](x), None, 2.0) + skipped[level])
        return x, self.fine_memory(fine, x), coarse


class Map(NamedTuple):
    """An output of the network: `start + scale * learned`."""

    start: float
    scale: float
    rows: int = 1  # values for each line of a cell: 1 for a gain, or CELL for a picture


class Maps(nn.Module):
    """Reads named maps (batch, cell, rows, line) from the finest cells.

    They multiply images that are `banded`, so a gain needs no enlarging.
    """

    starts: Tensor
    scales: Tensor

    def __init__(self, width: int, maps: Mapping[str, Map]) -> None:
        super().__init__()
        self.rows = {name: each.rows for name, each in maps.items()}
        channels = [each for each in maps.values() for _ in range(CELL * each.rows)]
        self.layer = zeroed(nn.Conv2d(width, len(channels), 1))
        self.register_buffer("starts", torch.tensor([each.start for each in channels]))
        self.register_buffer("scales", torch.tensor([each.scale for each in channels]))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        batch, _, tall, wide = features.shape
        # Scaling the weights, and not the result, costs nothing once the graph is compiled.
        weight, bias = self.layer.parameters()
        scaled = weight * self.scales[:, None, None, None], self.starts + self.scales * bias
        out = F.conv2d(features, *scaled).reshape(-1, CELL, tall * wide)
        out = out.transpose(1, 2).reshape(batch, -1, tall, CELL * wide).transpose(1, 2)
        return dict(zip(self.rows, out.split([*self.rows.values()], 2), strict=True))


def banded(image: Tensor) -> Tensor:
    """An image (batch, depth, line) as (batch, cell, CELL, line)."""
    return image.reshape(image.shape[0], -1, CELL, image.shape[-1])


def move(image: Tensor, gains: Mapping[tuple[int, int], Tensor]) -> Tensor:
    """Blends each pixel with those at some (down, right) offsets, which moves, blurs or sharpens.

    `image` is (batch, depth, line), and the result is `banded`.
    """
    depth, width = image.shape[1:]
    reach = max(abs(step) for offset in gains for step in offset)
    tall = torch.cat([*[image[:, :1]] * reach, image, *[image[:, -1:]] * reach], 1)
    wide = torch.cat(
        [image[..., :1].expand(-1, -1, reach), image, image[..., -1:].expand(-1, -1, reach)], 2
    )
    moved = banded(image) * reduce(sub, gains.values(), 1.0)
    for (down, right), gain in gains.items():
        shifted = (
            tall.narrow(1, reach + down, depth) if down else wide.narrow(2, reach + right, width)
        )
        moved = add_product(moved, gain, banded(shifted))
    return moved


def add_product(image: Tensor, gain: Tensor, term: Tensor) -> Tensor:
    """`image + gain * term`, in one kernel where PyTorch runs it."""
    return gain * term + image if torch.jit.is_tracing() else image.addcmul(gain, term)  # type: ignore[attr-defined]


def clip(image: Tensor) -> Tensor:
    """Clips to [0, 1]. In training a little gradient passes, so that black pixels can revive."""
    clipped = image.clamp(0, 1)
    if not image.requires_grad:
        return clipped
    return clipped.lerp(image + (clipped - image).detach(), 0.1)
