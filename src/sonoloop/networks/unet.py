"""The U-Net inside every image model."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    """Makes a layer start silent, so that the path around it is what training begins with."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def pad_to(image: Tensor, multiple: int) -> Tensor:
    """Repeats the last row and column until both sides are a multiple of `multiple`."""
    rows, columns = (-n % multiple for n in image.shape[-2:])
    return F.pad(image, (0, columns, 0, rows), "replicate") if rows or columns else image


def gated(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """Half of a convolution's channels, gated by the other half."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined]
        return F.glu(layer(x), 1)
    # ONNX Runtime would leave its blocked layout to split the result, so the weights are split.
    halves = zip(*(weights.chunk(2) for weights in layer.parameters()), strict=True)
    value, gate = (F.conv2d(x, weight, bias, 1, layer.padding) for weight, bias in halves)
    return value * gate.sigmoid()


class Block(nn.Module):
    """A residual pair of convolutions with a multiplicative gate between them."""

    def __init__(self, width: int, inner: int, conditions: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, 2 * inner, 3, padding=1)
        self.second = zeroed(nn.Conv2d(inner, width, 3, padding=1))
        self.shift = nn.Linear(conditions, 2 * inner) if conditions else None

    def forward(self, x: Tensor, condition: Tensor | None) -> Tensor:
        if self.shift is None:
            return x + self.second(gated(self.first, x))
        return x + self.second(F.glu(self.first(x) + self.shift(condition)[..., None, None], 1))


class UNet(nn.Module):
    """Maps (batch, widths[0], rows, columns) to the same shape, for any rows and columns.

    Each further width is a level at half the resolution. `conditions` is the length of an
    optional vector, such as a noise level's embedding, that every block sees. `inners` are the
    widths inside each level's blocks, by default two thirds of its own.
    """

    def __init__(
        self, widths: Sequence[int], conditions: int = 0, inners: Sequence[int] = ()
    ) -> None:
        super().__init__()
        levels = list(zip(widths, inners or [8 * round(n / 12) for n in widths], strict=True))
        self.encode = nn.ModuleList(Block(*level, conditions) for level in levels)
        self.decode = nn.ModuleList(Block(*level, conditions) for level in levels[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))

    def forward(self, x: Tensor, condition: Tensor | None = None, level: int = 0) -> Tensor:
        x = self.encode[level](x, condition)
        if level == len(self.down):
            return x
        coarse = self.up[level](self.forward(self.down[level](x), condition, level + 1))
        return self.decode[level](x + F.interpolate(coarse, x.shape[-2:]), condition)
