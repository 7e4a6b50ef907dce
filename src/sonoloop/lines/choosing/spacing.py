"""The best places for a frame's transmits, by dynamic programming.

An unfired line keeps a share of its uncertainty, which grows with its distance from the fired line
on either side. The sum over a gap depends on the gap's two ends alone, so the transmits that leave
the least are a shortest path from edge to edge. Groups of lines never overlap on such a path.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

from sonoloop.inference.arrays import Array, entries, least, library_of, stack, take

# Fitted to closed-loop runs on the training loops. Lengths are shares of the frame's width.
TEMPERING = 0.7  # the exponent of a line's variance
SPECKLE_SHARE, SPECKLE_LENGTH, TISSUE_LENGTH = 0.8, 0.011, 0.07  # of what a line explains
FRESH_FOR = 0.12  # times the width: the lines fired, over which a visit is forgotten
FRESH_DISCOUNT, FRESH_LENGTH = 1.0, 0.012  # how far it lowers log-worth, and how far sideways
WIDEST_GAP = 2.5  # times the even spacing; wider ones are never best, and cost time to weigh
FORCED = 1e4  # the worth of an overdue line, where that of all the others sums to 1
IMPOSSIBLE = 1e12


class Gaps(NamedTuple):
    """Tables for one width, group and budget. A place is the first line of a transmit's group."""

    inside: Array  # (n, place): the lines that lie 1, 2, ... before each place
    kept: Array  # (size, n): the share that the n-th of those keeps, in a gap of that size
    before: Array  # (size, place): the place on the gap's other side
    outside: Array  # (size, place): IMPOSSIBLE where that lies outside the frame
    edges: Array  # (line, 2 * place): the shares kept before a first place, and after a last
    freshening: Array  # (line, line): how a visit lowers the log-worth of the lines around it


@lru_cache(64)
def gaps_for(width: int, group: int, budget: int) -> Gaps:
    """The tables for `budget` transmits or more. A budget of 1 allows gaps of any size."""

    def keeps(distance: np.ndarray) -> np.ndarray:
        apart = distance.clip(0) / width
        speckle, tissue = np.exp(-apart / SPECKLE_LENGTH), np.exp(-apart / TISSUE_LENGTH)
        return (SPECKLE_SHARE * (1 - speckle) + (1 - SPECKLE_SHARE) * (1 - tissue)).astype("f")

    line, place = np.arange(width)[:, None], np.arange(width - group + 1)
    size = np.arange(min(ceil(WIDEST_GAP * width / budget), width - group + 1))
    nth, before = size[1:], place - group - size[:, None]
    apart = np.minimum(abs(line - line.T) / (FRESH_LENGTH * width), 30)
    return Gaps(
        inside=(place - nth[:, None]).clip(0),
        kept=keeps(nth) * keeps(size[:, None] + 1 - nth),
        before=before.clip(0),
        outside=(IMPOSSIBLE * (before < 0)).astype("f"),
        edges=np.hstack([keeps(place - line), keeps(line - place - group + 1)]),
        freshening=(FRESH_DISCOUNT * np.exp(-apart)).astype("f"),
    )


def line_worth(variance: Array, noise: Array | None, age: Array, gaps: Gaps) -> Array:
    """What knowing each line is worth, (batch, line), from the forecast's `variance`.

    `variance` is (batch, depth, line), `noise` is the variance of a measurement, and `age` counts
    the lines fired since each. Plain variance is short-sighted: it returns to busy lines, whose
    speckle is new again a frame later. So it is tempered, and lines lately visited count for less.
    """
    xp = library_of(variance)
    if noise is not None:
        variance = variance * variance / (variance + noise + 1e-12)  # what a measurement removes
    fresh = xp.exp(-(age / (FRESH_FOR * age.shape[1])).clip(max=30))
    return (variance.sum(1) + 1e-12) ** TEMPERING * xp.exp(-(fresh @ gaps.freshening))


def best_places(worth: Array, overdue: Array, budget: int, gaps: Gaps) -> Array:
    """The ascending places (batch, budget) that leave least `worth` (batch, line) unexplained.

    They cover the lines where `overdue` (batch, line) is 1 and not 0.
    """
    worth = worth / worth.sum(1)[:, None] + FORCED * overdue
    cost = gaps.kept @ take(worth, gaps.inside) + gaps.outside
    edges = (worth @ gaps.edges).reshape(len(worth), 2, -1)
    left, paths = edges[:, 0], []  # `left` is by the place of the latest transmit
    for _ in range(budget - 1):
        paths.append(take(left, gaps.before) + cost)
        left = least(paths[-1], 1)
    each = entries(worth)
    places = [(left + edges[:, 1])[each].argmin(-1)]
    for path in reversed(paths):
        places.append(gaps.before[path[each, :, places[-1]].argmin(-1), places[-1]])
    return stack(places[::-1]).reshape(budget, -1).T
