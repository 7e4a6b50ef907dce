"""From channel RF to IQ, and from IQ to pixels."""

import numpy as np
import torch
from scipy import signal
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError

FILTER_ORDER = 5
PULSES_AT_ONCE = 64  # so that their samples stay in the cache


def demodulate(
    rf: np.ndarray, sampling: Sampling, frequency: float, bandwidth: float | None = None
) -> np.ndarray:
    """IQ of `rf` (sample, ...), as complex64. `bandwidth` is in Hz.

    Band-pass sampling, below twice `frequency`, works so long as the band's mirror image does
    not fold onto the band itself. By default all is kept up to half-way to that image.
    """
    image = abs((2 * frequency + sampling.rate / 2) % sampling.rate - sampling.rate / 2)
    if image < 0.9 * (bandwidth or 0.05 * frequency):
        raise InputError(
            "the sampling rate folds the band onto itself, so it cannot be demodulated"
        )
    cutoff = min(bandwidth or image, image) / 2
    low_pass = signal.butter(FILTER_ORDER, cutoff, fs=sampling.rate, output="sos")
    carrier = 2 * np.exp(-2j * np.pi * frequency * sampling.times).astype(np.complex64)
    mixed = np.moveaxis(rf, 0, -1) * carrier
    filtered = signal.sosfiltfilt(low_pass.astype(np.float32), mixed, padlen=min(18, len(rf) - 1))
    return np.ascontiguousarray(np.moveaxis(filtered, -1, 0), np.complex64)


def first_arrival(probe: Probe, delays: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """When the wavefront of a plane or diverging transmit reaches each pixel."""
    return (delays + probe.distances(x, z) / probe.speed).min(-1)


class Beamformer:
    """Delay-and-sum onto pixels (x, z), as one sparse matrix that serves a whole ensemble.

    `arrival` is when the transmit reaches each pixel. Elements beyond the aperture that
    `f_number` allows are left out; 0 keeps all.
    """

    def __init__(
        self,
        probe: Probe,
        sampling: Sampling,
        x: np.ndarray,
        z: np.ndarray,
        arrival: np.ndarray,
        f_number: float = 0.0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.shape, self.channels = x.shape, (sampling.count, probe.elements)
        x, z = x.ravel(), z.ravel()
        delay = arrival.reshape(-1, 1) + probe.distances(x, z) / probe.speed
        place = (delay - sampling.start) * sampling.rate
        used = (place >= 0) & (place < sampling.count - 1)
        used &= 2 * f_number * abs(x[:, None] - probe.positions) <= z[:, None]
        before, share = np.divmod(place[used], 1)
        turn = np.exp(2j * np.pi * probe.frequency * delay[used]) / probe.elements
        weights = np.stack([turn * (1 - share), turn * share], 1).astype(np.complex64)
        pixel, element = np.nonzero(used)
        columns = (before[:, None] + [0, 1]) * probe.elements + element[:, None]
        starts = np.r_[0, 2 * used.sum(1).cumsum()[:-1]]
        #: The noise power at each pixel, for white noise of unit power in the channels.
        self.noise_gain = np.bincount(pixel, (abs(weights) ** 2).sum(1), len(x)).reshape(self.shape)
        self._columns, self._starts, self._weights = (
            torch.from_numpy(np.ascontiguousarray(values, kind)).to(device)
            for values, kind in (
                (columns.ravel(), np.int32),
                (starts, np.int32),
                ([weights.real.ravel(), weights.imag.ravel()], np.float32),
            )
        )

    def __call__(self, iq: np.ndarray) -> np.ndarray:
        """Pixels (..., pulse) from `iq` (sample, element, pulse)."""
        if iq.ndim != 3 or iq.shape[:2] != self.channels:
            raise InputError(f"channel data must be {self.channels} by pulses, not {iq.shape}")
        flat = torch.from_numpy(np.require(iq, np.complex64, ["C", "W"])).flatten(0, 1)
        parts = [self._sum(part) for part in flat.to(self._weights.device).split(PULSES_AT_ONCE, 1)]
        return torch.cat(parts, 1).numpy(force=True).reshape(*self.shape, -1)

    def _sum(self, iq: Tensor) -> Tensor:
        """The matrix product. Embedding bags do it several times faster than sparse tensors."""
        table = iq.contiguous().view(torch.float32)
        real, imaginary = (
            F.embedding_bag(
                self._columns, table, self._starts, mode="sum", per_sample_weights=weights
            ).view(torch.complex64)
            for weights in self._weights
        )
        return real.add_(imaginary, alpha=1j)
