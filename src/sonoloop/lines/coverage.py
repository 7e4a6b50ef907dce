"""Keeps an adaptive policy from starving any region, so that something new cannot go unseen.

Every run of neighbouring lines as wide as `SPAN` is visited at least once in the time that it
takes to fire half of all lines: at 7 of 112, any 5 lines within 8 frames.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SPAN = 5 / 112  # share of the width
NARROWEST = 5  # lines: a narrower span would leave the policy no choice
HORIZON = 4  # frames over which visits that fall due together are spread


def _visits(waited: np.ndarray, limit: float, span: int) -> list[int]:
    """The fewest lines that touch each run that has `waited` at least `limit`."""
    lines = [-1]
    for start in np.flatnonzero(waited >= limit).tolist():
        if start > lines[-1]:
            lines.append(start + span - 1)
    return lines[1:]


def cover(picks: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Replaces as few of the last `picks` as it must. `age` counts lines fired since each was."""
    budget, width = len(picks), len(age)
    span = max(NARROWEST, round(SPAN * width))
    limits = [max(width / 2 - ahead * budget, 1) for ahead in range(1, HORIZON + 1)]
    if width < span or age.max() < limits[-1]:
        return picks
    for kept in range(budget, -1, -1):
        waited = age.copy()
        waited[picks[:kept]] = 0
        waited = sliding_window_view(waited, span).min(1)
        due = [_visits(waited, limit, span) for limit in limits]
        backlog = max(len(lines) - later * budget for later, lines in enumerate(due))
        if backlog <= budget - kept:
            break
    if kept == budget:
        return picks
    chosen = dict.fromkeys(
        [*picks[:kept].tolist(), *(line for lines in due for line in lines), *picks.tolist()]
    )
    return np.array(list(chosen)[:budget])
