"""Channel data from moving point scatterers, by linear acoustics in the frequency domain."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from sonoloop.acoustics.probe import Probe, Sampling

TAILS = 4.0  # pulse deviations beyond which an echo has died out
NOISE_AT_ONCE = 2**14  # samples, so that the steps between them stay in the cache


class Scatterers(NamedTuple):
    """Arrays are (group, scatterer). A group moves as one, along the line of sight."""

    x: np.ndarray
    z: np.ndarray
    amplitude: np.ndarray  # complex
    displacement: np.ndarray  # (group, pulse), away from the probe; zero for clutter


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Circular white noise of unit power, complex64.

    This is Box and Muller's transform, which is several times faster than NumPy's normal numbers.
    """
    noise = np.empty(shape, np.complex64)
    flat, bits = noise.reshape(-1), np.random.SFC64(rng.integers(2**63))
    for start in range(0, flat.size, NOISE_AT_ONCE):
        part = flat[start : start + NOISE_AT_ONCE]
        size, phase = bits.random_raw(len(part)).view(np.int32).reshape(2, -1).astype(np.float32)
        phase *= np.float32(np.pi / 2**31)
        size = np.sqrt(-np.log((abs(size) + np.float32(0.5)) * np.float32(2.0**-31)))
        part.real, part.imag = size * np.cos(phase), size * np.sin(phase)
    return noise


def _paths(
    probe: Probe, x: np.ndarray, z: np.ndarray, frequency: float, speed: float
) -> np.ndarray:
    """One-way transfer to each element, with the spreading relative to the array's centre."""
    distance = probe.distances(x, z)
    spreading = np.sqrt(np.hypot(x, z)[..., None] / distance)
    return spreading * np.exp(-2j * np.pi * frequency * distance / speed)


def transmit_field(
    probe: Probe, delays: np.ndarray, x: np.ndarray, z: np.ndarray, frequency: float
) -> np.ndarray:
    """Complex pressure at (x, z) for element `delays`; about 1 in magnitude at a focus."""
    paths = _paths(probe, x, z, frequency, probe.speed)
    return (paths * np.exp(-2j * np.pi * frequency * delays)).mean(-1)


def simulate(
    probe: Probe,
    delays: np.ndarray,
    scatterers: Scatterers,
    sampling: Sampling,
    pulse: float,
    speed: float | None = None,
) -> np.ndarray:
    """Noiseless IQ channel data (sample, element, pulse), complex64.

    The pulse has a Gaussian envelope whose deviation is `pulse` seconds. Elements are points,
    gain makes up for depth, and sound travels at `speed`, if that is not what the probe assumes.
    """
    x, z, amplitude, displacement = scatterers
    speed = speed or probe.speed
    reach = (
        TAILS * pulse
        + abs(delays).max()
        + (probe.positions[-1] + abs(displacement).max()) * 2 / speed
    )
    arrival = 2 * np.hypot(x, z) / speed
    heard = (arrival > sampling.start - reach) & (arrival < sampling.times[-1] + reach)
    # A record longer than the window keeps echoes beyond it from wrapping round into it.
    offsets = fft.fftfreq(sampling.count + int(2 * reach * sampling.rate), 1 / sampling.rate)
    envelope = np.exp(-2 * (np.pi * pulse * offsets) ** 2)
    offsets, envelope = (a[envelope > np.exp(-0.5 * TAILS**2)] for a in (offsets, envelope))
    spectra = np.empty((len(offsets), probe.elements, displacement.shape[1]), np.complex64)
    for index, frequency in enumerate(probe.frequency + offsets):
        back = _paths(probe, x, z, frequency, speed)
        out = (back * np.exp(-2j * np.pi * frequency * delays)).mean(-1)
        groups = np.einsum("gs,gse->eg", amplitude * heard * out, back).astype(np.complex64)
        motion = np.exp(-4j * np.pi * frequency / speed * displacement).astype(np.complex64)
        np.matmul(groups, motion, out=spectra[index])
    synthesis = np.exp(2j * np.pi * np.outer(sampling.times, offsets)) * envelope / envelope.sum()
    return np.tensordot(synthesis.astype(np.complex64), spectra, 1)
