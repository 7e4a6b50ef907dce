"""Figures for beliefs and their samples."""

import numpy as np
from scipy.special import erf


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


def lateral_octaves(frames: np.ndarray) -> np.ndarray:
    """Mean power across the lines, in dB, at 1, 2-3, 4-7, ... cycles a width."""
    width = frames.shape[-1]
    tapered = (frames - frames.mean(-1, keepdims=True)) * np.hanning(width)
    power = (abs(np.fft.rfft(tapered)) ** 2).reshape(-1, width // 2 + 1).mean(0)
    starts = 2 ** np.arange(int(np.log2(width // 2)) + 1)
    return 10 * np.log10(np.add.reduceat(power, starts) + 1e-12)
