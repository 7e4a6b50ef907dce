"""Keeps an adaptive policy from starving any region, so that something new cannot go unseen.

Every run of neighbouring lines as wide as `SPAN` is visited at least once in the time that it
takes to fire half of all lines: at 7 of 112, any 5 lines within 8 frames.
"""

from functools import lru_cache

import numpy as np

from sonoloop.lines.belief import Forecast

SPAN = 5 / 112  # share of the width
NARROWEST = 5  # lines: a narrower span would leave the policy no choice
HORIZON = 4  # frames over which visits that fall due together are spread


@lru_cache(8)
def _runs(width: int) -> np.ndarray:
    """(span, run): the lines in each run."""
    span = max(NARROWEST, round(SPAN * width))
    return np.arange(span)[:, None] + np.arange(width - span + 1)


def _visits(waited: list[int], limit: float, span: int) -> list[int]:
    """The fewest lines that touch each run that has `waited` at least `limit`."""
    lines = [-1]
    for start, wait in enumerate(waited):
        if wait >= limit and start > lines[-1]:
            lines.append(start + span - 1)
    return lines[1:]


def overdue(forecast: Forecast, budget: int) -> tuple[int, ...]:
    """The lines that must be fired now."""
    age = forecast.age
    width = len(age)
    runs = age[_runs(width)]
    span, waited = len(runs), runs.min(0).tolist()
    longest = max(waited, default=0)
    limits = (width / 2 - ahead * budget for ahead in range(1, HORIZON + 1))
    due = [
        _visits(waited, limit, span) if limit <= longest else [] for limit in limits if limit > 0
    ]
    backlog = max((len(lines) - later * budget for later, lines in enumerate(due)), default=0)
    return tuple(dict.fromkeys(line for lines in due for line in lines))[: min(backlog, budget)]
