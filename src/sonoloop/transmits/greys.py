"""From echo power with noise in it to grey levels with a variance, as the line filter takes them.

Log compression is not linear: noise lifts a faint echo to its own level, and hides a fainter one.
So each sample's level is first inferred from the power around it, and from the forecast where that
cannot tell. The sample's own power then adds as much detail as it can be trusted with.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from scipy import ndimage, special

from sonoloop.acoustics.beams import band_deviation
from sonoloop.transmits.setup import Setup

# These were chosen by closed loops on simulations of training loops. Deviations are in grey levels.
POOL_LINES, POOL_ROWS = 5, 3  # that vouch for a sample's level
DOUBT = 0.35  # by which their mean log power may miss it, in deviations of one sample's
DARK, MEMORY = 0.05, 0.87  # a hidden level is expected to fade towards dark, keeping this share
CHANGE = 0.11  # the scale of the Laplace distribution by which a level departs from that
DETAIL = 0.04  # of a sample about its level
EDGE = 0.3  # times a sample's squared departure from its level, added to the detail's variance
LEAST_VARIANCE = 0.03  # of the log power: from interpolation, and beams that are not ideal

FAINT = 1e-3  # of the noise, or of black: the least power whose logarithm is taken
# The table of levels: its size, and its reach in nepers (natural logarithms) above the noise.
STEPS, POOLED, EXPECTED = 128, (-1.5, 4.0), (-12.0, 6.0)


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

    @cached_property
    def _levels(self) -> np.ndarray:
        """(mean or variance, pooled x expected): Bayes' rule for the log of echo over noise."""
        pooled, expected = np.linspace(*POOLED, STEPS), np.linspace(*EXPECTED, STEPS)
        level = np.linspace(EXPECTED[0] - 4, EXPECTED[1] + 2, 3 * STEPS)
        share = special.expit(level)
        misfit = pooled[:, None] - np.logaddexp(0, level) - self._log_bias * share**2
        likelihood = np.exp(-0.5 * misfit**2 / (DOUBT**2 * self._log_variance)) + 1e-100
        prior = np.exp(-abs(level[:, None] - expected) * self._grey_a_neper / CHANGE)
        total, first, second = (likelihood * level**n @ prior for n in range(3))
        return np.array([first / total, second / total - (first / total) ** 2], "f").reshape(2, -1)

    def variance(self, echo_share: np.ndarray, mismatch: np.ndarray | float) -> np.ndarray:
        """Of a grey level taken alone, where `echo_share` of the power is echo and not noise."""
        squared = echo_share**2
        foreign = 1 - squared + 2 * mismatch * squared
        return self._grey_a_neper**2 * (self._log_variance * foreign + LEAST_VARIANCE) / squared

    def measure(
        self, power: np.ndarray, noise: np.ndarray, mismatch: np.ndarray, forecast: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grey levels and their variances. All are (run, line, row); a power of 1 is white.

        A run is some neighbouring lines. `forecast` is the grey level that was expected.
        """
        unit = self._grey_a_neper
        noise = np.maximum(noise, np.float32(FAINT * 10 ** (-self.dynamic_range / 10)))
        floor, above = 1 + unit * np.log(noise), np.log(power / noise + np.float32(FAINT))
        pooled = (
            ndimage.uniform_filter(above, (POOL_LINES, POOL_ROWS), axes=(1, 2)) + self._log_bias
        )
        expected = (DARK + MEMORY * (forecast - DARK) - floor) / unit
        level, doubt = self._levels.take(
            _step(pooled, POOLED) * STEPS + _step(expected, EXPECTED), 1
        )
        # Beyond the table, a loud level follows the power, and a hidden one the expectation.
        hidden = np.minimum(expected - EXPECTED[0], 0) * (level < EXPECTED[0] / 2)
        level = level + np.maximum(pooled - POOLED[1], 0) + hidden
        snr = np.exp(np.maximum(level, EXPECTED[0]))
        share = snr / (1 + snr)
        departure = unit * (above - np.log1p(snr) + self._log_bias * (1 - share**2))
        detail = DETAIL**2 + EDGE * departure**2
        trust = detail / (detail + self.variance(share, 0) - self.variance(np.ones(1, "f"), 0))
        grey = floor + unit * level + trust / share * departure
        variance = trust * self.variance(share, mismatch) + (1 - trust) * unit**2 * doubt
        return grey.clip(0, 1), variance * _shown_share(grey, variance)


def _shown_share(grey: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The share of `variance` that shows. A level far below black is black, wherever it lies.

    It fits the variance of a normal variable that is clipped at 0, over that for a mean of 0.
    """
    below = (grey / np.sqrt(variance)).clip(-5, 0)
    return np.exp(below * (1.15 - 0.45 * below))


def _step(values: np.ndarray, reach: tuple[float, float]) -> np.ndarray:
    """The nearest of `STEPS` places that span `reach`."""
    places = (values - reach[0]) * ((STEPS - 1) / (reach[1] - reach[0])) + 0.5
    return places.clip(0, STEPS - 1).astype(np.int32)
