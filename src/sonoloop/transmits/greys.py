"""From echo power with noise in it to grey levels with a variance, as the line filter takes them.

Log compression is not linear: noise lifts a faint echo to its own level, and hides a fainter one.
So, as in an iterated extended Kalman filter, the compression is linearised at the likeliest echo.
That is the forecast, moved as far as the neighbouring samples demand.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from scipy import ndimage, special

from sonoloop.acoustics.beams import band_deviation
from sonoloop.acoustics.compression import log_expand
from sonoloop.transmits.setup import Setup

# These were chosen on simulations of training loops.
POOL = 3, 3  # lines and rows that vouch for a sample's level
DOUBT = 0.45  # by which their mean log power may miss it, in deviations of one sample's
LEAST_VARIANCE = 0.03  # of the log power: from interpolation, and beams that are not ideal
MISMATCH = 1.0  # times the variance that the beam patterns predict
WIDEST = 0.2  # the largest deviation that the filter is given
FAINT = 1e-3  # of the noise: the weakest echo at which to linearise


@dataclass(frozen=True)
class Greys:
    """The statistics of a sample that averages `looks` independent values of speckle."""

    looks: float
    dynamic_range: float

    @classmethod
    def of(cls, setup: Setup, dynamic_range: float) -> "Greys":
        apart = np.subtract.outer(*[np.arange(setup.looks)] * 2) * setup.field.row_spacing
        seconds = 2 * apart / setup.looks / setup.probe.speed
        correlation = np.exp(-2 * (np.pi * band_deviation(setup.probe) * seconds) ** 2)
        return cls(float(1 / correlation.mean()), dynamic_range)

    @cached_property
    def _log_bias(self) -> float:
        """By how much the logarithm of noise falls short of the logarithm of its mean."""
        return log(self.looks) - float(special.digamma(self.looks))

    @cached_property
    def _log_variance(self) -> float:
        return float(special.polygamma(1, self.looks))

    @property
    def _grey_a_neper(self) -> float:
        return 10 / log(10) / self.dynamic_range

    def variance(self, echo_share: np.ndarray, mismatch: np.ndarray) -> np.ndarray:
        """Of a grey level, where `echo_share` of the power is echo and the rest is noise."""
        squared = echo_share**2
        foreign = 1 - squared + 2 * MISMATCH * mismatch * squared
        return self._grey_a_neper**2 * (self._log_variance * foreign + LEAST_VARIANCE) / squared

    def measure(
        self, power: np.ndarray, noise: np.ndarray, mismatch: np.ndarray, forecast: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grey levels and their variances. All are (run, line, row); a power of 1 is white.

        A run is some neighbouring lines. `forecast` is the grey level that was expected.
        """
        black = 10 ** (-self.dynamic_range / 10)
        noise = np.maximum(noise, np.float32(FAINT * black))
        above = np.log(power / noise + np.float32(FAINT))
        pooled = ndimage.uniform_filter(above, POOL, axes=(1, 2)) + self._log_bias
        doubt = DOUBT * self._log_variance**0.5
        expected = np.log1p(log_expand(forecast, self.dynamic_range) / noise)
        snr = np.expm1(np.minimum(np.maximum(expected, pooled - doubt), pooled + doubt))
        snr = np.maximum(snr, np.maximum(black / noise, np.float32(FAINT)))
        share = snr / (1 + snr)
        innovation = above - np.log1p(snr) + self._log_bias * (1 - share**2)
        anchor = 1 + self._grey_a_neper * np.log(snr * noise)
        variance = self.variance(share, mismatch)
        # A sample that says next to nothing keeps its pull on the belief, within a usable range.
        shrink = np.minimum(WIDEST**2 / variance, 1)
        grey = anchor + self._grey_a_neper * innovation / share * shrink
        return grey.clip(0, 1), variance * shrink
