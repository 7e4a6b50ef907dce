"""A linear or phased array. x runs along it from its centre, z into the body; units are SI."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Probe:
    elements: int = 80
    pitch: float = 0.254e-3
    frequency: float = 3.125e6
    speed: float = 1540.0  # of sound, as the scanner assumes it

    @property
    def positions(self) -> np.ndarray:
        return (np.arange(self.elements) - (self.elements - 1) / 2) * self.pitch

    @property
    def wavelength(self) -> float:
        return self.speed / self.frequency

    def distances(self, x: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
        """From each point to each element, (..., element)."""
        return np.hypot(np.asarray(x)[..., None] - self.positions, np.asarray(z)[..., None])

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
    """The fast-time axis of channel data."""

    rate: float
    start: float  # time of the first sample
    count: int

    @property
    def times(self) -> np.ndarray:
        return self.start + np.arange(self.count) / self.rate
