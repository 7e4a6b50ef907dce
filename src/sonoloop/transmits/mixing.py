"""How many of a frame's transmits are wide waves, and how many are focused.

Wide waves show every line, but with more noise and clutter. For each way to split the budget, the
squared error that would be left is worked out from the forecast and the measured noise, and the
least wins.
"""

import numpy as np

from sonoloop.acoustics.compression import log_expand
from sonoloop.errors import InputError
from sonoloop.lines.belief import Forecast
from sonoloop.transmits.greys import DARK, DETAIL, Greys
from sonoloop.transmits.profiles import Profiles

SAMPLED_ROWS, SAMPLED_LINES = 28, 14  # of the forecast, which is enough for its mean
# These were fitted to closed loops on simulations of training loops.
FAINT_TISSUE = 0.1  # the mean grey level of what noise may have hidden where the forecast is dark
POOLED = 0.1  # the share of a lone sample's variance that is left once its neighbours are used
STALE, STALE_SHARE = 0.042**2, 0.3  # an unfired line is off by this, plus a share of its forecast's
STALEST = 0.06**2  # more passes within a few frames, as after the first, and is not worth a switch
HELD = 1.5  # frames for which a focused line outweighs wide waves

# An exponential distribution's quantiles, one for each sampled line, in a scattered order.
_SHARES = (np.arange(SAMPLED_LINES)[:, None] * 5 % SAMPLED_LINES + 0.5) / SAMPLED_LINES
_FAINT_LEVELS = -FAINT_TISSUE * np.log(_SHARES)


class Mixer:
    """`wish` is "mixed", "focused", "wide" or the number of wide waves."""

    def __init__(self, profiles: Profiles, greys: Greys, wish: str | int) -> None:
        self._greys, self._wish = greys, wish
        (rows, self._width), self._group = profiles.field.shape, profiles.setup.group
        self._most_focused = min(len(profiles.catalogue.focused), self._width // self._group)
        self._counts = [0, *profiles.compounds]
        self._rows, self._lines = (
            ((np.arange(count) + 0.5) * side / count).astype(int)
            for count, side in ((SAMPLED_ROWS, rows), (SAMPLED_LINES, self._width))
        )
        # Each table is (count of waves or 0 for focused, 1, row), averaged over the lines.
        self._noise, self._mismatch, self._clutter = np.zeros(
            (3, len(self._counts), 1, SAMPLED_ROWS)
        )
        for n, table in enumerate([profiles.focused, *profiles.compounds.values()]):
            if table is not None:
                _, self._noise[n], self._mismatch[n] = np.take(
                    table.response.usual(), self._rows, 1
                )
        for n, compound in enumerate(profiles.compounds.values(), 1):
            self._clutter[n] = compound.clutter_of(np.ones((self._width, rows))).mean(0)[self._rows]

    @property
    def most(self) -> int:
        """The largest budget."""
        waves = {"focused": 0}.get(str(self._wish), self._counts[-1])
        return waves + self._most_focused * (self._wish != "wide")

    def options(self, budget: int) -> list[int]:
        """The counts of wide waves that can be fired within `budget`, or an error."""
        wished = {"mixed": self._counts, "focused": [0], "wide": [budget]}.get(str(self._wish))
        counts = [n for n in wished or [int(self._wish)] if n in self._counts]
        if (
            not (options := [n for n in counts if 0 <= budget - n <= self._most_focused])
            or not budget
        ):
            raise InputError(
                f"a budget of {budget} with waves={self._wish} cannot be fired: a frame holds up "
                f"to {self._most_focused} focused transmits, and wide waves in sets of "
                f"{', '.join(map(str, self._counts))}"
            )
        return options

    def waves(self, budget: int, forecast: Forecast, noise: np.ndarray | None, faulty: bool) -> int:
        """`noise` (row,) is the channels', after the display's gain; None before it is known.

        `faulty` says whether any element is.
        """
        options = self.options(budget)
        if len(options) == 1 or faulty:  # a gap in the array lets in clutter, most for wide waves
            return options[0]
        if noise is None:  # some of each: only a focused transmit measures the noise for certain
            return min(options, key=lambda count: abs(count - budget / 3))
        left = self.variance_left(budget, forecast, noise)
        return min(options, key=dict(zip(self._counts, left, strict=True)).__getitem__)

    def variance_left(self, budget: int, forecast: Forecast, noise: np.ndarray) -> np.ndarray:
        """For each count of wide waves, with the rest of the `budget` focused."""
        mean, prior = (a[self._rows][:, self._lines].T for a in (forecast.mean, forecast.variance))
        level = np.maximum(mean, _FAINT_LEVELS)
        echo = log_expand(level, self._greys.dynamic_range)
        floor = self._noise * noise[self._rows] + self._clutter * echo.mean(0)
        alone = POOLED * self._greys.variance(echo / (echo + floor), self._mismatch)
        hidden = (level - DARK) ** 2 + DETAIL**2
        measured = alone / (1 + alone / hidden)
        # Where no focused line is fired: the wide waves' error, or without them, the forecast's.
        elsewhere = measured.copy()
        elsewhere[0] += (STALE + STALE_SHARE * prior.clip(max=STALEST)) * (1 - measured[0] / hidden) ** 2
        fired = np.maximum(budget - np.array(self._counts), 0) * self._group / self._width
        gained = (elsewhere - measured[0]).clip(0).mean((1, 2))
        held = np.where(self._counts, HELD, 1)
        return elsewhere.mean((1, 2)) - np.minimum(held * fired, 1) * gained
