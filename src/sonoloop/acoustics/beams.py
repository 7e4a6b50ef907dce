"""Beam patterns over a probe's band, by summing each element's wave in two dimensions."""

import numpy as np

from sonoloop.acoustics.probe import Probe

FILL = 0.85  # an element's width over the pitch, as in common probes
ONE_CYCLE = 3**0.5 / np.pi  # the deviation of the Gaussian that has the curvature of its sinc
# These stand for the band, in its deviations. The highest are faint, but make the grating lobes.
TONES = np.array([-1.5, -0.75, 0, 0.75, 1.5, 2.25])
TONE_SHARES = (np.exp(-(TONES**2)) / np.exp(-(TONES**2)).sum()).astype(np.float32)  # of the power
CENTRE_TONE = 2


def band_deviation(probe: Probe) -> float:
    """In Hz, of the Gaussian that an echo's amplitude spectrum is taken to be.

    It is the probe's band, narrowed by that of the one cycle which drives it.
    """
    own = probe.bandwidth / np.sqrt(8 * np.log(2))
    return float(probe.frequency / np.hypot(1 / own, 1 / ONE_CYCLE))


def tones(probe: Probe) -> np.ndarray:
    return np.maximum(probe.frequency + band_deviation(probe) * TONES, probe.frequency / 10)


def phasors(frequencies: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """exp(2 pi i f t) as complex64, (tone, ...). Single precision makes it ten times faster."""
    phase = np.multiply.outer(2 * np.pi * frequencies, seconds, dtype=np.float32)
    result = np.empty(phase.shape, np.complex64)
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


def bearings(probe: Probe, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The angle (..., element) between where each element faces and each point."""
    return np.arctan2(x[..., None] - probe.positions, z[..., None] - probe.depths) - probe.normals


def transfer(probe: Probe, x: np.ndarray, z: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """One way between each point and each element, (tone, ..., element).

    An element is a strip in a soft baffle, and its wave spreads as a cylinder.
    """
    distance, angle = probe.distances(x, z), bearings(probe, x, z).astype(np.float32)
    spreading = np.sqrt(probe.wavelength / (distance + probe.wavelength)).astype(np.float32)
    widths = (FILL * probe.pitch * frequencies / probe.speed).astype(np.float32)
    directivity = np.sinc(np.multiply.outer(widths, np.sin(angle))) * np.cos(angle).clip(0)
    return spreading * directivity * phasors(frequencies, -distance / probe.speed)


class Transmitter:
    """What any transmit makes at the points (x, z), each of one axis.

    A `harmonic` transmit is at half the probe's frequency, and its echo goes with its square.
    """

    def __init__(self, probe: Probe, x: np.ndarray, z: np.ndarray, harmonic: bool) -> None:
        self._power = 2 if harmonic else 1
        self._frequencies = tones(probe) / self._power
        self.transfer = transfer(probe, x, z, self._frequencies)

    def drive(self, delays: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """(tone, transmit, element), for `delays` and `gains` of (transmit, element)."""
        weights = np.where(np.isnan(delays), 0, gains / delays.shape[1]).astype(np.float32)
        return weights * phasors(self._frequencies, -np.nan_to_num(delays))

    def field(self, drive: np.ndarray) -> np.ndarray:
        """The complex amplitude (tone, transmit, point) that the scatterers send back."""
        return (drive @ self.transfer.mT) ** self._power


def band_power(amplitude: np.ndarray) -> np.ndarray:
    """The power of `amplitude` (tone, ...) over the whole band."""
    return np.tensordot(TONE_SHARES, amplitude.real**2 + amplitude.imag**2, 1)
