"""An image-to-image network that works on small patches, which is what makes it quick on a CPU."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.networks.unet import UNet, pad_to, zeroed


class PatchNet(nn.Module):
    """Maps (batch, inputs, rows, columns) to (batch, outputs, rows, columns), for any size."""

    def __init__(
        self, inputs: int, outputs: int, patch: int, widths: Sequence[int], conditions: int = 0
    ) -> None:
        super().__init__()
        self.patch = patch
        self.stem = nn.Conv2d(inputs, widths[0], patch, patch)
        self.unet = UNet(widths, conditions)
        self.head = zeroed(nn.Conv2d(widths[0], outputs * patch**2, 1))

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        cells = self.stem(pad_to(x, self.patch)).permute(0, 2, 3, 1).contiguous()
        out = self.head(self.unet(cells.permute(0, 3, 1, 2), condition)).contiguous()
        return F.pixel_shuffle(out, self.patch)[..., : x.shape[-2], : x.shape[-1]]
