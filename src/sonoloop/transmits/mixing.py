"""How many of a frame's transmits are wide waves, and how many are focused.

Wide waves show every line, but with more noise and clutter. For each way to split the budget, the
squared error that would be left is worked out from the expected picture and the measured noise,
and the least wins.
"""

import numpy as np

from sonoloop.acoustics.compression import log_expand
from sonoloop.errors import InputError
from sonoloop.transmits.greys import DARK, DETAIL, Greys
from sonoloop.transmits.profiles import Profiles

SAMPLED_ROWS, SAMPLED_LINES = 28, 14  # of the picture, which is enough for its mean
# These were fitted to closed loops on simulations of training loops.
FAINT_TISSUE = 0.2  # the mean grey level of what noise may have hidden where the forecast is dark
POOLED = 0.1  # the share of a lone sample's variance that is left once its neighbours are used
STALE, STALE_SHARE = 0.02**2, 0.55  # an unfired line is off by this, plus a share of its forecast's
STALEST = 0.06**2  # more passes within a few frames, as after the first, and is not worth a switch
HELD = 1.5  # frames for which a focused line outweighs wide waves
SWITCH = 0.1  # the share of the error that a change must save, since the filter is slow to follow

# An exponential distribution's quantiles, one for each sampled line, in a scattered order.
_SHARES = (np.arange(SAMPLED_LINES)[:, None] * 5 % SAMPLED_LINES + 0.5) / SAMPLED_LINES
_FAINT_LEVELS = -FAINT_TISSUE * np.log(_SHARES)


class Mixer:
    """`wish` is "mixed", "focused", "wide" or the number of wide waves."""

    def __init__(self, profiles: Profiles, greys: Greys, wish: str | int) -> None:
        self._greys, self._wish = greys, wish
        (rows, self._width), self._group = profiles.field.shape, profiles.setup.group
        self._most_focused = min(len(profiles.catalogue.focused), self._width // self._group)
        self._counts, self._rows = [0, *profiles.compounds], _spread(SAMPLED_ROWS, rows)
        # Each table is (count of waves or 0 for focused, 1, row), of a usual line.
        tables = np.zeros((3, len(self._counts), 1, rows))
        for n, table in enumerate([profiles.focused, *profiles.compounds.values()]):
            if table is not None:
                tables[:2, n, 0] = table.response.usual()[1:]
        for n, compound in enumerate(profiles.compounds.values(), 1):
            tables[2, n] = compound.clutter_of(np.ones((self._width, rows))).mean(0)
        self._noise, self._mismatch, self._clutter = tables[..., self._rows]

    @property
    def most(self) -> int:
        """The largest budget."""
        waves = 0 if self._wish == "focused" else self._counts[-1]
        return waves + self._most_focused * (self._wish != "wide")

    def options(self, budget: int) -> list[int]:
        """The counts of wide waves that can be fired within `budget`, or an error."""
        wished = {"mixed": self._counts, "focused": [0], "wide": [budget]}.get(str(self._wish))
        counts = [n for n in wished or [int(self._wish)] if n in self._counts]
        options = [n for n in counts if 0 <= budget - n <= self._most_focused]
        if not options or not budget:
            sets = ", ".join(map(str, self._counts[1:]))
            raise InputError(
                f"a budget of {budget} with waves={self._wish} cannot be fired: a frame holds up "
                f"to {self._most_focused} focused transmits, and "
                + (f"wide waves in sets of {sets}" if sets else "there are no wide waves")
            )
        return options

    def opening(self, budget: int) -> int:
        """The wide waves of the first frame. It has focused transmits too, to measure the noise."""
        return min(self.options(budget), key=lambda count: abs(count - 0.4 * budget))

    def best(
        self,
        budget: int,
        mean: np.ndarray,
        variance: np.ndarray,
        noise: np.ndarray,
        last: int | None,
    ) -> int:
        """The wide waves of a frame whose grey levels (row, line) have this `mean` and `variance`.

        `noise` (row,) is the channels', after the display's gain. `last` was the choice before.
        """
        if len(options := self.options(budget)) == 1:
            return options[0]
        lines = _spread(SAMPLED_LINES, mean.shape[1])
        mean, variance = (a[self._rows][:, lines].T for a in (mean, variance))
        left = self._error_left(budget, mean, variance, noise[self._rows])
        if last is not None:
            left[np.greater(self._counts, 0) == (last > 0)] *= 1 - SWITCH
        return min(options, key=lambda count: left[self._counts.index(count)])

    def _error_left(
        self, budget: int, mean: np.ndarray, variance: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """For each count of wide waves, with the rest of the `budget` focused."""
        level = np.maximum(mean, _FAINT_LEVELS)
        echo = log_expand(level, self._greys.dynamic_range)
        floor = self._noise * noise + self._clutter * echo.mean(0)
        alone = POOLED * self._greys.variance(echo / (echo + floor), self._mismatch)
        hidden = (level - DARK) ** 2 + DETAIL**2
        measured = alone / (1 + alone / hidden)
        # Where no focused line is fired: the wide waves' error, or without them, the forecast's.
        elsewhere, stale = measured.copy(), STALE + STALE_SHARE * variance.clip(max=STALEST)
        elsewhere[0] += stale * (1 - measured[0] / hidden) ** 2
        fired = np.maximum(budget - np.array(self._counts), 0) * self._group / self._width
        covered = np.minimum(np.where(self._counts, HELD, 1) * fired, 1)
        return elsewhere.mean((1, 2)) - covered * (elsewhere - measured[0]).clip(0).mean((1, 2))


def _spread(count: int, side: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * side / count).astype(int)
