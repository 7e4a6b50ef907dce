"""The U-Net inside every image model."""

from collections.abc import Sequence
from itertools import pairwise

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


class Block(nn.Module):
    """A residual pair of convolutions with a multiplicative gate between them."""

    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        inner = 8 * round(width / 12)
        self.first = nn.Conv2d(width, 2 * inner, 3, padding=1)
        self.second = zeroed(nn.Conv2d(inner, width, 3, padding=1))
        self.shift = nn.Linear(conditions, 2 * inner) if conditions else None

    def forward(self, x: Tensor, condition: Tensor | None) -> Tensor:
        inner = self.first(x)
        if self.shift is not None:
            inner = inner + self.shift(condition)[..., None, None]
        return x + self.second(F.glu(inner, 1))


class UNet(nn.Module):
    """Maps (batch, widths[0], rows, columns) to the same shape, for any rows and columns.

    Each further width is a level at half the resolution. `conditions` is the length of an
    optional vector, such as a noise level's embedding, that every block sees.
    """

    def __init__(self, widths: Sequence[int], conditions: int = 0) -> None:
        super().__init__()
        self.encode = nn.ModuleList(Block(width, conditions) for width in widths)
        self.decode = nn.ModuleList(Block(width, conditions) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))

    def forward(self, x: Tensor, condition: Tensor | None = None, level: int = 0) -> Tensor:
        x = self.encode[level](x, condition)
        if level == len(self.down):
            return x
        coarse = self.up[level](self.forward(self.down[level](x), condition, level + 1))
        return self.decode[level](x + F.interpolate(coarse, x.shape[-2:]), condition)
