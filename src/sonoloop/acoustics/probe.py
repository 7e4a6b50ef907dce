"""An array of elements. x runs along it from its centre, z into the body; units are SI."""

from dataclasses import dataclass

import numpy as np

from sonoloop.errors import InputError

MOST_ELEMENTS, MOST_SAMPLES = 1024, 65535


@dataclass(frozen=True)
class Probe:
    """A phased, linear or convex array.

    Args:
        elements: How many there are, in one row.
        pitch: Metres between the centres of neighbouring elements.
        frequency: The centre of the received band, in Hz.
        speed: Of sound, as the scanner assumes it, in metres a second.
        radius: Of a convex array's face, in metres. A flat array's is infinite.
        bandwidth: The probe's pulse-echo band at -6 dB, as a share of `frequency`.
    """

    elements: int = 80
    pitch: float = 0.254e-3
    frequency: float = 3.125e6
    speed: float = 1540.0
    radius: float = np.inf
    bandwidth: float = 0.75  # MUST's default

    def check(self) -> None:
        """Refuses numbers that no probe has, which are mostly in the wrong unit."""
        if not 2 <= self.elements <= MOST_ELEMENTS:
            raise InputError(f"a probe must have from 2 to {MOST_ELEMENTS} elements")
        sound = 1e4 <= self.frequency <= 1e9 and 200 <= self.speed <= 2e4
        if not (sound and 0.05 <= self.pitch / self.wavelength <= 20):
            raise InputError("the pitch, frequency and speed of sound must be in m, Hz and m/s")
        if not self.radius > self.pitch * self.elements / np.pi or 2 < self.radius < np.inf:
            raise InputError(
                "the probe's radius must be in metres, and leave room for its elements"
            )
        if not 0.02 <= self.bandwidth < 2:
            raise InputError("the probe's bandwidth must be between 2% and 200% of its frequency")

    @property
    def convex(self) -> bool:
        return bool(np.isfinite(self.radius))

    @property
    def normals(self) -> np.ndarray:
        """The angle (element,) from the z axis in which each element faces, in radians."""
        return self._from_centre * 2 * np.arcsin(self.pitch / (2 * self.radius))

    @property
    def positions(self) -> np.ndarray:
        """Each element's x."""
        return self.radius * np.sin(self.normals) if self.convex else self._from_centre * self.pitch

    @property
    def depths(self) -> np.ndarray:
        """Each element's z: 0 on a flat array, and negative towards the ends of a convex one."""
        return self.radius * (np.cos(self.normals) - 1) if self.convex else np.zeros(self.elements)

    @property
    def _from_centre(self) -> np.ndarray:
        return np.arange(self.elements) - (self.elements - 1) / 2

    @property
    def wavelength(self) -> float:
        return self.speed / self.frequency

    def distances(self, x: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
        """From each point to each element, (..., element)."""
        across = np.asarray(x)[..., None] - self.positions
        down = np.asarray(z)[..., None] - self.depths
        return np.sqrt(across * across + down * down)

    def focus(self, angle: float, distance: float) -> np.ndarray:
        """Transmit delays (element,) that focus there. The array's centre fires at time 0."""
        paths = self.distances(distance * np.sin(angle), distance * np.cos(angle))
        return (distance - paths) / self.speed

    def array_factor(
        self, target: np.ndarray, steering: np.ndarray | float, speed: float | None = None
    ) -> np.ndarray:
        """The far-field amplitude towards `target`, 1 on the beam, for a true `speed` of sound."""
        slowness = np.sin(target) / (speed or self.speed) - np.sin(steering) / self.speed
        cycles = self.frequency * self.pitch * slowness
        return np.sinc(self.elements * cycles) / np.sinc(cycles)


@dataclass(frozen=True)
class Sampling:
    """The time axis of channel data: `count` samples at `rate` Hz, the first at `start` seconds.

    Time 0 is when an element whose delay is 0 fires.
    """

    rate: float
    start: float
    count: int

    def check(self) -> None:
        """Refuses a clock that no scanner has."""
        if not (1e3 <= self.rate <= 1e10 and abs(self.start) < 1e-2):
            raise InputError("the sampling rate must be in Hz, and the first sample in seconds")
        if not 2 <= self.count <= MOST_SAMPLES:
            raise InputError(f"a transmit must have from 2 to {MOST_SAMPLES:,} samples")

    @property
    def times(self) -> np.ndarray:
        return self.start + np.arange(self.count) / self.rate
