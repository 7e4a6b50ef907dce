"""Keeps an adaptive policy from starving any region, so that something new cannot go unseen.

Any 3 neighbouring lines are visited within as many transmits as the frame has lines, rounded up to
whole frames: at 7 of 112, within 16 frames. Every third line is a sentinel, and firing it visits
all the runs of 3 that hold it. Sentinels are served by the earliest deadline, and early enough
that they need no more than half of any frame.
"""

from functools import lru_cache

import numpy as np

from sonoloop.inference.arrays import Array, least, library_of, take
from sonoloop.lines.belief import Forecast

SPAN = 3
SHARE = 0.5  # of a frame's transmits; all the sentinels together need a third


@lru_cache(8)
def sentinel_runs(width: int) -> np.ndarray:
    """(SPAN, SPAN, sentinel): the lines of each run that holds each sentinel.

    The entry [-1, 0] is the sentinel itself.
    """
    sentinels = np.arange(SPAN - 1, max(width, SPAN), SPAN)
    starts = (sentinels - np.arange(SPAN)[::-1, None]).clip(0, max(width - SPAN, 0))
    return np.minimum(starts + np.arange(SPAN)[:, None, None], width - 1)


def overdue_sentinels(waited: Array, budget: int, runs: Array) -> tuple[Array, Array]:
    """The most urgent sentinels (batch, budget or fewer), and whether each must be fired now.

    `waited` (batch, line) counts the transmits since each line was fired.
    """
    xp = library_of(waited)
    frames = -(-waited.shape[1] // budget)
    spare = least(frames - 1 - least(take(waited, runs), 1) / budget, 1) // 1  # frames it can wait
    order = spare.argsort(stable=True)
    each, rank = (xp.arange(n, device=waited.device) for n in spare.shape)
    room = (SHARE * budget) * spare[each[:, None], order].clip(min=0)  # in the frames until then
    backlog = -least(room - (rank + 1), 1)
    return runs[-1, 0][order[:, :budget]], rank[:budget] < backlog[:, None]


def overdue(forecast: Forecast, budget: int) -> tuple[int, ...]:
    """The lines that must be fired now."""
    waited = forecast.age[None] / forecast.actions.lines_each
    lines, due = overdue_sentinels(waited, budget, sentinel_runs(len(forecast.age)))
    return tuple(lines[due].tolist())
