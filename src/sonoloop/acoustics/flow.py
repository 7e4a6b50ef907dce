"""Doppler processing of beamformed ensembles (..., pulse)."""

import numpy as np
from scipy import fft, ndimage


def passband(pulses: int, rate: float, cutoff: float) -> np.ndarray:
    """Which DFT bins the wall filter keeps."""
    return abs(fft.fftfreq(pulses, 1 / rate)) >= cutoff


def wall_filter(iq: np.ndarray, rate: float, cutoff: float) -> np.ndarray:
    """Removes slow and still echoes: every DFT bin below `cutoff` Hz."""
    spectrum = fft.fft(iq)
    spectrum[..., ~passband(iq.shape[-1], rate, cutoff)] = 0
    return fft.ifft(spectrum, overwrite_x=True)


def power_doppler(iq: np.ndarray) -> np.ndarray:
    parts = np.ascontiguousarray(iq).view(iq.real.dtype)
    return np.einsum("...p,...p->...", parts, parts) / iq.shape[-1]


def colour_doppler(iq: np.ndarray, rate: float, wavelength: float, window: int = 1) -> np.ndarray:
    """Velocity towards the probe, from the lag-one autocorrelation over `window` pixels a side."""
    lag = ndimage.uniform_filter(np.vecdot(iq[..., :-1], iq[..., 1:]), window)
    return np.angle(lag) * rate * wavelength / (4 * np.pi)
