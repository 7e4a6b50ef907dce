"""The shape of a transmitted wave: from a focus to element delays, and back."""

from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import first_arrival
from sonoloop.acoustics.probe import Probe

FLAT = 1 / 8  # wavelengths: a front that bows less than this over the aperture is a plane wave
MISFIT = 1 / 4  # wavelengths, rms: delays further than this from one front are some other pattern
RAYLEIGH = 1.2  # a focal zone's half-length, in wavelengths times the f-number squared
FIT_STEPS = 6


class Wavefront(NamedTuple):
    """A circular front that passes (x, z), the middle of its aperture, at `time`."""

    x: float
    z: float
    time: float
    angle: float  # of its axis, in radians from z towards x
    curvature: float  # 1 / the distance to its focus; negative if it diverges, 0 if it is plane
    width: float  # of its aperture, in metres

    @property
    def focus(self) -> tuple[float, float]:
        """(x, z) of the focus, or of the point behind the array that the wave seems to leave."""
        distance = 1 / self.curvature
        return self.x + distance * np.sin(self.angle), self.z + distance * np.cos(self.angle)

    def direction(self, x: np.ndarray, z: np.ndarray) -> float:
        """The angle in which a plane or diverging wave travels through one point."""
        along, aside = self._axes(x, z)
        return float(self.angle + np.arctan2(-self.curvature * aside, 1 - self.curvature * along))

    def arrival(self, probe: Probe, delays: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """When the wave that `delays` make, whose front this is, reaches each pixel."""
        if self.kind(probe) == "focused":
            return self._focused_arrival(probe, x, z)
        return first_arrival(probe, delays, x, z)

    def kind(self, probe: Probe) -> str:
        """Whether it is "focused", "plane" or "diverging"."""
        if abs(self.curvature) * self.width**2 / 8 < FLAT * probe.wavelength:
            return "plane"
        return "focused" if self.curvature > 0 else "diverging"

    def delays(self, probe: Probe) -> np.ndarray:
        """When each element must fire to make this front, in seconds."""
        along, aside = self._axes(probe.positions, probe.depths)
        squared, bend = along**2 + aside**2, self.curvature
        root = np.sqrt(1 - 2 * bend * along + bend**2 * squared)  # so that a plane is no exception
        return self.time + (2 * along - bend * squared) / (1 + root) / probe.speed

    def _focused_arrival(self, probe: Probe, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """When a focused wave reaches each pixel: it shrinks to its focus, then spreads from it.

        This virtual source is given an imaginary depth, as in a Gaussian beam. That flattens the
        front through the focal zone, where a point source's would jump beside the axis.
        """
        along, aside = self._axes(x, z)
        zone = RAYLEIGH * probe.wavelength / (self.curvature * self.width) ** 2
        past = along - 1 / self.curvature
        path = np.copysign(np.sqrt(aside**2 + (past - 1j * zone) ** 2).real, past)
        return self.time + (1 / self.curvature + path) / probe.speed

    def _axes(self, x: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances along the axis and to its side."""
        across, down, sine, cosine = x - self.x, z - self.z, np.sin(self.angle), np.cos(self.angle)
        return across * sine + down * cosine, across * cosine - down * sine


def fit_wavefront(probe: Probe, delays: np.ndarray) -> Wavefront | None:
    """The front that `delays` (element,) make, or None if they make no single one.

    An element whose delay is NaN does not fire.
    """
    firing = ~np.isnan(delays)
    x, z, lead = probe.positions[firing], probe.depths[firing], delays[firing] * probe.speed
    width = float(np.hypot(x[-1] - x[0], z[-1] - z[0])) + probe.pitch
    across, down = x - x.mean(), z - z.mean()
    start, angle, bend = lead.mean(), probe.normals[firing].mean(), 0.0
    # Gauss-Newton on the circle's equation, which has no singularity at a plane wave.
    for _ in range(FIT_STEPS if len(x) >= 3 else 0):
        bow = (across**2 + down**2 - (lead - start) ** 2) / 2
        misfit = lead - start - across * np.sin(angle) - down * np.cos(angle) + bend * bow
        slopes = [1 - bend * (lead - start), across * np.cos(angle) - down * np.sin(angle), -bow]
        step = np.linalg.lstsq(np.stack(slopes, 1), misfit)[0]
        start, angle, bend = start + step[0], angle + step[1], bend + step[2]
    front = Wavefront(*map(float, (x.mean(), z.mean(), start / probe.speed, angle, bend, width)))
    error = (front.delays(probe) - delays)[firing] * probe.frequency
    return front if np.sqrt(np.mean(error**2)) < MISFIT else None
