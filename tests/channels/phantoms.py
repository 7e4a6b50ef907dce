"""PyMUST as a scanner, the real captures, and what is measured on pictures of them."""

import numpy as np
import pymust
from scipy import ndimage, signal

from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.files.formats.matlab import load_variables

PHASED = Probe(32, 0.3e-3, 2.72e6)
CONVEX = Probe(40, 0.508e-3, 3.57e6, radius=0.04957)
LINEAR = Probe(48, 0.3e-3, 5e6)


def sampling_to(depth, probe):
    """RF at four samples a cycle, from every element, to `depth` millimetres."""
    path = 2e-3 * depth + probe.elements * probe.pitch
    return Sampling(4 * probe.frequency, 0.0, int(4 * path / probe.wavelength))


def must_param(probe, **more):
    param = pymust.utils.Param()
    param.update(fc=probe.frequency, pitch=probe.pitch, width=0.85 * probe.pitch, c=probe.speed)
    param.update(Nelements=probe.elements, radius=probe.radius, fs=4 * probe.frequency)
    param.update(bandwidth=100 * probe.bandwidth, **more)
    return param


def must_z(probe, z):
    """MUST measures z from the chord of a convex array, and not from its middle."""
    return z - probe.depths[0]


def must_delays(transmits):
    return np.where(transmits.gains > 0, transmits.delays, np.nan)


class PyMUSTScanner:
    """Still scatterers (x, z, amplitude). Each transmit is simulated only once."""

    def __init__(self, probe, sampling, x, z, amplitude):
        self.probe, self.sampling, self.scene = probe, sampling, (x, must_z(probe, z), amplitude)
        self._heard = {}

    def fire(self, delays, gains):
        if (key := delays.tobytes() + gains.tobytes()) not in self._heard:
            param = must_param(self.probe, TXapodization=gains[None].copy())
            options = pymust.utils.Options()
            options.dBThresh, options.ElementSplitting = -40, 1
            rf = pymust.simus(*self.scene, delays[None].copy(), param, options)[0]
            self._heard[key] = np.pad(rf, ((0, self.sampling.count), (0, 0)))[: self.sampling.count]
        return self._heard[key]

    def acquire(self, transmits):
        shots = zip(must_delays(transmits), transmits.gains, strict=True)
        return np.stack([self.fire(*shot) for shot in shots], 2)


def speckle_in(field, count, rng):
    """Scatterers (x, z, amplitude), evenly spread over `field` and a little beyond it."""
    rows, lines = field.shape
    row = rng.uniform(-2, rows + 1, 4 * count)
    spacing = field.line_spacing(row)
    row = row[rng.random(len(row)) * spacing.max() < spacing][:count]
    return (*field.points(row, rng.uniform(-3, lines + 2, len(row))), rng.normal(size=len(row)))


def pixels_of(agent):
    """(x, z) of an agent's picture, in metres."""
    return agent.setup.field.points(*np.indices(agent.shape))


def locate(picture, x, z, near, reach, dynamic_range=60):
    """The middle of the brightest spot within `reach` of `near`: of all within 3 dB of it."""
    around = np.where(np.hypot(x - near[0], z - near[1]) < reach, picture, 0)
    spots = ndimage.label(around > around.max() - 3 / dynamic_range)[0]
    weight = (spots == spots.flat[around.argmax()]) * (around - around.max() + 3 / dynamic_range)
    return np.array([np.average(x, weights=weight), np.average(z, weights=weight)])


def gcnr(inside, outside):
    """One minus the overlap of two regions' histograms."""
    a, b = (np.histogram(part, 32, (0, 1))[0] / part.size for part in (inside, outside))
    return 1 - np.minimum(a, b).sum()


def half_width(profile):
    """The full width, in samples, at half of the peak of `profile`."""
    peak = int(profile.argmax())
    width = signal.peak_widths(np.r_[0, profile, 0], [peak + 1], 0.5)
    return float(width[0][0])


def read_capture(data, name):
    """A real full-matrix capture: RF (sample, receiver, transmitter), its probe and sampling."""
    variables = load_variables(data / f"channels/{name}.mat")
    if name == "pins":
        rf = np.stack(variables["data"], 2).astype(float)
        return rf, Probe(32, 1e-3, 3.5e6, 1480), Sampling(50e6, 40e-6, len(rf))
    given = variables["exp_data"]
    rf = np.zeros((len(given["time"]), 64, 64))
    sent, heard = given["tx"] - 1, given["rx"] - 1
    rf[:, sent, heard] = rf[:, heard, sent] = given["time_data"]
    return rf, Probe(64, 0.3e-3, 5e6, 6300), Sampling(25e6, 0.0, len(rf))


def total_focusing(rf, probe, sampling, x, z, widest_angle=np.pi / 2):
    """The envelope at (x, z) with every pair of elements focused there, in plain NumPy."""
    analytic = signal.hilbert(rf - rf.mean(0), axis=0)
    across = x[..., None] - probe.positions
    times, image = np.hypot(across, z[..., None]) / probe.speed, np.zeros(x.shape, complex)
    facing = np.arctan2(abs(across), z[..., None]) < widest_angle
    for sent, heard in np.ndindex(rf.shape[1:]):
        echo = np.interp(
            times[..., sent] + times[..., heard], sampling.times, analytic[:, heard, sent]
        )
        image += echo * (facing[..., sent] & facing[..., heard])
    return abs(image)
