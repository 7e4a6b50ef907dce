"""Doppler processing of beamformed ensembles (..., pulse)."""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

CLUTTER_BAND = 0.7  # of the cutoff: `clutter_leakage` is designed for clutter up to there
LEAKAGE = 1e-7  # of such clutter's power may pass, so that 50 dB of it is 1% of the noise


def passband(pulses: int, rate: float, cutoff: float) -> np.ndarray:
    """Which DFT bins the wall filter keeps."""
    return abs(fft.fftfreq(pulses, 1 / rate)) >= cutoff


def wall_filter(iq: np.ndarray, rate: float, cutoff: float) -> np.ndarray:
    """Removes slow and still echoes: every DFT bin below `cutoff` Hz."""
    spectrum = fft.fft(iq)
    spectrum[..., ~passband(iq.shape[-1], rate, cutoff)] = 0
    return fft.ifft(spectrum, overwrite_x=True)


@lru_cache(16)
def clutter_leakage(pulses: int, rate: float, cutoff: float) -> np.ndarray:
    """Orthonormal spectra (shape, DFT bin) that span what slow clutter leaks into the passband.

    Moving clutter ends an ensemble at another value than it began, and the DFT spreads that
    step over every bin. The spread has only a few shapes: those of a step in value, in slope,
    and so on. Projecting them out costs far less than a regression filter as sharp would.
    """
    kept = passband(pulses, rate, cutoff)
    tones = np.linspace(-1, 1, 41)[:, None] * CLUTTER_BAND * cutoff / rate
    tones += 0.01 * min(cutoff / rate, 1 / pulses)  # a tone exactly on a bin would leak nothing
    leaked = fft.fft(np.exp(2j * np.pi * tones * np.arange(pulses))) / pulses * kept
    _, sizes, shapes = np.linalg.svd(leaked, full_matrices=False)
    count = min(np.count_nonzero(sizes**2 / len(tones) > LEAKAGE), kept.sum() // 2)
    return (shapes[:count] * kept).astype(np.complex64)


def remove_clutter(spectrum: np.ndarray, rate: float, cutoff: float) -> None:
    """Clears the bins of `spectrum` (..., DFT bin) below `cutoff` Hz, and what those leak above."""
    pulses = spectrum.shape[-1]
    measure, rebuild, stopped = _projection(pulses, rate, cutoff)
    parts = spectrum.view(spectrum.real.dtype)
    parts -= (parts @ measure) @ rebuild
    spectrum[..., stopped] = 0


@lru_cache(16)
def _projection(pulses: int, rate: float, cutoff: float) -> tuple[np.ndarray, ...]:
    """The leakage's shapes as real matrices, which multiply faster, and the stopped bins."""
    shapes = clutter_leakage(pulses, rate, cutoff)
    real = np.concatenate([shapes, 1j * shapes]).view(np.float32)
    return real.T.copy(), real, np.flatnonzero(~passband(pulses, rate, cutoff))


def power_doppler(iq: np.ndarray) -> np.ndarray:
    """The mean power over the pulses."""
    parts = np.ascontiguousarray(iq).view(iq.real.dtype)
    return np.einsum("...p,...p->...", parts, parts) / iq.shape[-1]


def colour_doppler(iq: np.ndarray, rate: float, wavelength: float, window: int = 1) -> np.ndarray:
    """Velocity towards the probe, from the lag-one autocorrelation over `window` pixels a side.

    The wall filter leaves an offset in a short ensemble of a slow echo, which would make it read
    too fast. So the earlier and the later pulses are each taken about their own mean.
    """
    earlier, later = iq[..., :-1], iq[..., 1:]
    lag = np.vecdot(earlier, later)
    if iq.shape[-1] > 2:
        lag -= earlier.sum(-1).conj() * later.mean(-1)
    lag = ndimage.uniform_filter(lag, window)
    return np.angle(lag) * rate * wavelength / (4 * np.pi)
