"""Splitting a mixture of two independent sources, each with its own diffusion prior."""

from collections.abc import Callable

import torch
from torch import Tensor

from sonoloop.inference.diffusion import Denoiser

NEWTON_STEPS = 2


def joint(
    first: Denoiser,
    second: Denoiser,
    mix: Callable[[Tensor, Tensor], Tensor],
    y: Tensor,
    bound: float = float("inf"),
) -> Denoiser:
    """The denoiser of both sources, stacked on axis 0, given y = mix(x, h) (eq. 29, 30).

    Each source is denoised by its own prior. Then both step down the data term |y - mix|^2, by the
    length that Newton's method gives each pixel, so `mix` must work pixel by pixel. Estimates stay
    within `bound`, since a step overshoots where `mix` is nearly flat.
    """

    def denoise(both: Tensor, sigma: float) -> Tensor:
        both = torch.stack([first(both[0], sigma), second(both[1], sigma)]).clamp(-bound, bound)
        for _ in range(NEWTON_STEPS):
            with torch.enable_grad():
                mixed = mix(*(both := both.detach().requires_grad_()))
                (slope,) = torch.autograd.grad(mixed.sum(), both)
            length = (y - mixed.detach()) / ((slope * slope).sum(0) + 1e-9)
            both = torch.addcmul(both.detach(), slope, length).clamp_(-bound, bound)
        return both

    return denoise


def tiled(denoise: Denoiser, side: int, overlap: int) -> Denoiser:
    """Denoises the last two axes in overlapping patches. Blending at every step leaves no seam."""

    def spans(size: int) -> list[slice]:
        count = max(1, -(-(size - overlap) // (side - overlap)))
        starts = torch.linspace(0, max(0, size - side), count).int().tolist()
        return [slice(start, start + side) for start in starts]

    def ramp(size: int) -> Tensor:
        place = torch.arange(size) + 0.5
        return (torch.minimum(place, size - place) / overlap).clamp(max=1) ** 2

    def blended(x: Tensor, sigma: float) -> Tensor:
        total, weights = torch.zeros_like(x), x.new_zeros(x.shape[-2:])
        for rows in spans(x.shape[-2]):
            for columns in spans(x.shape[-1]):
                patch = denoise(x[..., rows, columns], sigma)
                weight = torch.outer(*map(ramp, patch.shape[-2:])).to(x)
                total[..., rows, columns].addcmul_(weight, patch)
                weights[rows, columns] += weight
        return total / weights

    return blended
