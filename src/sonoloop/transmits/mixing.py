"""How many of a frame's transmits are wide waves, and how many are focused.

Wide waves show every line, but with more noise and clutter. For each way to split the budget, the
variance that would be left is worked out from the forecast and the measured noise, and the least
wins.
"""

import numpy as np

from sonoloop.acoustics.compression import log_expand
from sonoloop.errors import InputError
from sonoloop.lines.belief import Forecast
from sonoloop.transmits.greys import Greys
from sonoloop.transmits.profiles import Profiles

SAMPLED_ROWS, SAMPLED_LINES = 28, 14  # of the forecast, which is enough for its mean
# These were fitted to closed loops on simulations of training loops.
WIDE_NOISE = 1.0  # times its variance: the filter pools neighbours, but their errors are alike
REACH = 2.0  # lines beyond its group, over both sides, that a focused transmit explains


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
            return min(options, key=lambda count: abs(count - budget // 2))
        left = self.variance_left(budget, forecast, noise)
        return min(options, key=dict(zip(self._counts, left, strict=True)).__getitem__)

    def variance_left(self, budget: int, forecast: Forecast, noise: np.ndarray) -> np.ndarray:
        """For each count of wide waves, with the rest of the `budget` focused."""
        mean, prior = (a[self._rows][:, self._lines].T for a in (forecast.mean, forecast.variance))
        echo = log_expand(mean + np.sqrt(prior), self._greys.dynamic_range)
        floor = self._noise * noise[self._rows] + self._clutter * echo.mean(0)
        variance = self._greys.variance(echo / (echo + floor), self._mismatch)
        after_wide = prior / (1 + prior / (WIDE_NOISE * variance))
        after_wide[0] = prior
        focused = np.maximum(budget - np.array(self._counts), 0)
        covered = -np.expm1(-focused * (self._group + REACH) / self._width)
        explained = covered[:, None, None] * after_wide / (after_wide + variance[0])
        return (after_wide * (1 - explained)).mean((1, 2))
