"""Simulated beamformed RF (sample, line), with `CARRIER` cycles a sample."""

import numpy as np
from scipy import fft

from sonoloop.acoustics.compression import log_expand
from sonoloop.acoustics.geometry import Geometry
from sonoloop.files.collection import Recording
from sonoloop.haze.rf import CARRIER, PEAK

ECHO_RANGE = 50.0  # dB that the grey scale of an echogenicity map spans
WALL = 0.15  # share of the depth that the chest wall takes
PATHS = 60


def echogenicity(frames: np.ndarray, geometry: Geometry, shape: tuple[int, int]) -> np.ndarray:
    """Scattering amplitude, from real uint8 B-mode `frames` (time, row, column)."""
    grey = Recording(frames, geometry).lines(shape)
    return np.sqrt(log_expand(grey, ECHO_RANGE))


def _image(scatterers: np.ndarray, centre: float, bandwidth: float, beam: float) -> np.ndarray:
    """Convolves with a pulse, and with a beam whose deviation is `beam` lines."""
    axial, lateral = fft.rfftfreq(len(scatterers))[:, None], fft.fftfreq(scatterers.shape[1])
    response = np.exp(
        -0.5 * ((axial - centre) / bandwidth) ** 2 - 2 * (np.pi * beam * lateral) ** 2
    )
    spectrum = fft.rfftn(scatterers.astype(np.float32), axes=(1, 0)) * response.astype(np.float32)
    return fft.irfftn(spectrum, scatterers.shape[::-1], axes=(1, 0))


def tissue(amplitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fully developed speckle of that amplitude, scaled so that its peak is 1."""
    pulse = CARRIER * rng.uniform(0.85, 1.15), rng.uniform(0.03, 0.055), rng.uniform(0.3, 1.0)
    rf = _image(amplitude * rng.standard_normal(amplitude.shape, np.float32), *pulse)
    return rf / np.percentile(abs(rf), PEAK)


def rough_tissue(amplitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`tissue` as less ideal scanners see other organs, so that a prior does not take it for haze.

    It has less contrast, uneven gain, a pulse with skirts, out-of-focus echoes and noise.
    """
    depth = np.linspace(0, 1, len(amplitude))[:, None]
    amplitude = amplitude ** rng.uniform(0.1, 1) * 10 ** (-rng.uniform(-0.2, 1.5) * depth)
    scatterers = amplitude * rng.standard_normal(amplitude.shape, np.float32)
    centre, bandwidth, beam = (
        CARRIER * rng.uniform(0.8, 1.15),
        rng.uniform(0.02, 0.05),
        rng.uniform(0.3, 1),
    )
    rf = (
        _image(scatterers, centre, bandwidth, beam)
        + rng.uniform(0, 0.6) * _image(scatterers, centre, rng.uniform(0.08, 0.2), beam)
        + rng.uniform(0, 2) * _image(scatterers, centre, bandwidth, rng.uniform(1.5, 8))
    )
    noise = 10 ** rng.uniform(-3.5, -2.2) * rng.standard_normal(rf.shape)
    return (rf / np.percentile(abs(rf), PEAK) + noise).astype(np.float32)


def haze(shape: tuple[int, int], decibels: float, rng: np.random.Generator) -> np.ndarray:
    """Multipath clutter whose root mean square is `decibels` relative to 1.

    Echoes of the chest wall's layers come back again along many longer paths, each weaker, later
    and shifted sideways. They are out of focus at the depth where they land, so they are wide,
    and the extra passes through the wall take away their higher frequencies.
    """
    samples, lines = shape
    thickness = max(2, int(WALL * samples))
    layers = np.repeat(rng.lognormal(0, 0.6, thickness // 8 + 1), 8)[:thickness, None]
    across = np.interp(np.arange(lines), np.linspace(0, lines, 4), rng.lognormal(0, 0.35, 4))
    wall = layers * across * rng.standard_normal((thickness, lines))
    clutter, reach = np.zeros((samples + thickness, lines)), rng.uniform(0.35, 0.9) * samples
    for delay in ((np.arange(PATHS) + rng.random(PATHS)) * samples / PATHS).astype(int):
        gain = rng.choice([-1, 1]) * np.exp(-delay / reach)
        clutter[delay : delay + thickness] += gain * np.roll(wall, rng.integers(-8, 9), 1)
    pulse = CARRIER * rng.uniform(0.65, 0.95), rng.uniform(0.02, 0.04), rng.uniform(1.2, 2.5)
    rf = _image(clutter[:samples], *pulse)
    return rf * (10 ** (decibels / 20) / rf.std())
