"""The sums of `kernels.py` in PyTorch, for a GPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.kernels import Aperture


def _taps(aperture: Aperture, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For `pixels` (x z or path, ...), the sample before each echo, its weight and the next's.

    Each is (..., element).
    """
    own_x, own_z, sine, cosine, gain = torch.from_numpy(np.stack(aperture[:5])).to(pixels.device)
    x, z, outward = pixels[..., None]
    across, down = x - own_x, z - own_z
    path = outward + torch.hypot(across, down)
    place = path * float(aperture.samples_a_metre) - float(aperture.first_sample)
    aside = float(aperture.narrowness) * (across * cosine - down * sine).abs()
    aside /= (across * sine + down * cosine).clamp(min=1e-12)
    used = (place >= 0) & (place < float(aperture.last_sample)) & (aside <= 1)
    weight = torch.where(used, gain * (1 - float(aperture.taper) * aside * aside), 0)
    turn = weight * torch.exp(2j * torch.pi * (path * float(aperture.cycles_a_metre)).frac())
    place = place * used
    late = turn * place.frac()
    return place.long(), turn - late, late


def sum_each(
    aperture: Aperture, iq: np.ndarray, pixels: list[np.ndarray], device: str
) -> np.ndarray:
    """(even or odd element, transmit, pixel), from `iq` (transmit, element, sample)."""
    traces = torch.tensor(iq, device=device).mT
    before, early, late = _taps(aperture, torch.from_numpy(np.stack(pixels)).to(device))
    terms = early * traces.gather(1, before) + late * traces.gather(1, before + 1)
    return torch.stack([terms[..., ::2].sum(-1), terms[..., 1::2].sum(-1)]).numpy(force=True)


def sum_ensemble(
    aperture: Aperture, iq: np.ndarray, pixels: list[np.ndarray], device: str
) -> np.ndarray:
    """(pixel, pulse), from `iq` (sample, element, 2 x pulse) of float32."""
    rows, elements = torch.tensor(iq, device=device).flatten(0, 1), iq.shape[1]
    before, early, late = _taps(aperture, torch.from_numpy(np.stack(pixels)).to(device))
    row = before * elements + torch.arange(elements, device=device)
    row, weights = torch.cat([row, row + elements], 1), torch.cat([early, late], 1)
    by_real, by_imaginary = (
        F.embedding_bag(row, rows, mode="sum", per_sample_weights=part.contiguous())
        for part in (weights.real, weights.imag)
    )
    sums = by_real.view(torch.complex64) + 1j * by_imaginary.view(torch.complex64)
    return sums.numpy(force=True)
