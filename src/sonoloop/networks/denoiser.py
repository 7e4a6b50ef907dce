"""The preconditioned denoiser of every diffusion prior (Karras et al. 2022, table 1)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

FREQUENCIES, EMBEDDING = 8, 32


class DenoiserNet(Stored):
    """D(x, sigma), the expected clean image, for x (batch, channels, rows, columns).

    `centre` and `spread` are the data's mean and standard deviation. With them, the network's
    input and target have unit variance at every noise level.
    """

    kind = "diffusion"

    def __init__(
        self,
        channels: int = 4,
        patch: int = 4,
        widths: Sequence[int] = (56, 72, 96),
        centre: float = 0.15,
        spread: float = 0.2,
    ) -> None:
        super().__init__(
            channels=channels, patch=patch, widths=list(widths), centre=centre, spread=spread
        )
        self.centre, self.spread = centre, spread
        self.embed = nn.Sequential(nn.Linear(2 * FREQUENCIES, EMBEDDING), nn.SiLU())
        self.body = PatchNet(channels, 2 * channels, patch, widths, EMBEDDING)

    def forward(self, x: Tensor, sigma: Tensor | float) -> Tensor:
        level = torch.as_tensor(sigma, dtype=x.dtype, device=x.device).reshape(-1, 1)
        angle = (level / self.spread).log() * torch.linspace(0.2, 2, FREQUENCIES, device=x.device)
        condition = self.embed(torch.cat([angle.sin(), angle.cos()], 1))
        level = level[..., None, None]
        scale = (level**2 + self.spread**2).rsqrt()
        scaled = (x - self.centre) * scale
        # The gain lets pixel noise be removed without passing through the narrow patches.
        detail, gain = self.body(scaled, condition).chunk(2, 1)
        # centre + skip * scaled + out * (detail + strength * gain * scaled), in few passes.
        skip, out = self.spread**2 * scale, self.spread * level * scale
        strength = (0.5 / (level * scale)).clamp(max=8)
        kept = torch.addcmul(skip, out * strength, gain)
        base = torch.addcmul(torch.full_like(out, self.centre), out, detail)
        return torch.addcmul(base, kept, scaled)
