"""Depth gain and compression: the settings that an operator would turn."""

from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct, structs

from sonoloop.acoustics.compression import decibels
from sonoloop.transmits.setup import Setup

CLEAR = 4.0  # times the noise: a row whose median power is less says nothing of attenuation
ATTENUATIONS = -1.0, 1.5  # that are believed; a scanner's own depth gain can make it negative
HEADROOM = 3.0  # dB past white at which an echo turns the gain down
LEAST_WHITE = 1e3  # times the usual noise, so that noise alone is never shown bright

Attenuation = Annotated[float, Meta(ge=-3, le=3)]
DynamicRange = Annotated[float, Meta(ge=10, le=120)]


def attenuation_loss(setup: Setup, depth: np.ndarray | float, attenuation: float) -> np.ndarray:
    """The share of an echo's power that is left after the way to `depth` metres and back."""
    return np.power(10, -0.1 * attenuation * _path(setup, depth)).astype(np.float32)


def _path(setup: Setup, depth: np.ndarray | float) -> np.ndarray:
    """In centimetres x megahertz. A harmonic goes out at half the frequency, but is squared."""
    return np.multiply(depth, 2 * 100 * setup.probe.frequency / 1e6)


class Display(Struct, frozen=True, kw_only=True):
    """How echo power is shown. A setting that is None has yet to be taken from the echoes."""

    gain: Annotated[float, Meta(ge=-600, le=600)] | None = None  # dB
    attenuation: Attenuation | None = None  # dB a centimetre and megahertz, each way
    dynamic_range: DynamicRange = 60.0  # dB from white to black

    def factor(self, setup: Setup) -> np.ndarray:
        """What multiplies the power in each row, so that 1 is white."""
        loss = attenuation_loss(setup, setup.row_depths, self.attenuation or 0)
        return np.float32(10 ** ((self.gain or 0) / 10)) / loss

    def fitted(self, setup: Setup, power: np.ndarray, noise: np.ndarray) -> Self:
        """Settings for lines of `power` and `noise` (line, row).

        Those already set are kept, but the gain is turned down when an echo would pass white.
        """
        display, depths = self, setup.row_depths
        if self.attenuation is None:
            level, clear = np.median(power, 0), np.median(power - CLEAR * noise, 0) > 0
            found = -_slope(_path(setup, depths)[clear], decibels(level[clear])) * (
                clear.mean() > 0.5
            )
            display = structs.replace(self, attenuation=float(np.clip(found, *ATTENUATIONS)))
        loss = attenuation_loss(setup, depths, display.attenuation or 0)
        peak = ((power - CLEAR**2 * noise).max(0) / loss).max()
        if self.gain is None:
            peak = max(peak, LEAST_WHITE * np.median(noise / loss))
        elif decibels(peak) + self.gain < HEADROOM:
            return display
        return structs.replace(display, gain=-float(decibels(peak)))


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    """The median of the slopes between points half the data apart, which few echoes can sway."""
    half = len(x) // 2
    return (
        float(np.median((y[half:][:half] - y[:half]) / (x[half:][:half] - x[:half]))) if half else 0
    )
