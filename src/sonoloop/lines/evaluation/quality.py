"""Figures for beliefs and their samples."""

import numpy as np
import torch
from scipy.special import erf
from torch import Tensor


def gaussian_crps(error: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score of N(mean, std), where error = mean - truth."""
    std = np.maximum(std, 1e-6)
    z = error / std
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    return error * erf(z / np.sqrt(2)) + std * (2 * density - np.pi**-0.5)


def sample_crps(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The same score, estimated without bias from at least two `samples` (n, ...)."""
    n = len(samples)
    rank = (2 * np.arange(n) - n + 1) / (n * (n - 1))
    return abs(samples - truth).mean(0) - np.einsum("n,n...->...", rank, np.sort(samples, 0))


def lateral_octaves(frames: np.ndarray | Tensor) -> Tensor:
    """Mean power across the lines, in dB, at 1, 2-3, 4-7, ... cycles a width."""
    x = torch.as_tensor(frames)
    width = x.shape[-1]
    tapered = (x - x.mean(-1, keepdim=True)) * torch.hann_window(width, False, device=x.device)
    power = torch.fft.rfft(tapered).abs().square().flatten(0, -2).mean(0)
    octaves = [power[2**n : 2 ** (n + 1)].sum() for n in range((width // 2).bit_length())]
    return 10 * (torch.stack(octaves) + 1e-12).log10()
