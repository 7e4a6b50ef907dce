"""Rules that choose which lines of a volume to fire, and the guarantee of coverage.

They work on cells: the grid of places at which a group of lines fits without overlapping another.
With single lines a cell is a line, and with `group=(azimuth, 1)` it is a plane.
"""

from functools import lru_cache
from math import gcd, prod

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, minimum_filter

from sonoloop.lines.actions import Actions
from sonoloop.lines.belief import Forecast
from sonoloop.lines.choosing import Policy

GOLDEN_STEP = (3 - 5**0.5) / 2
PLASTIC = 1.324717957244746  # its powers do in a plane what the golden ratio does on a line
MOST_GENERATORS = 256  # of lattices, that are compared
BLOCK = 3  # lines a side, of which one must be visited in time
LINE_PATIENCE = 4  # times all lines; the lattice alone reaches each of them in about 3
CROWDED = 3.0  # cells between points, below which moving them spoils more than it gains
# If a line's error falls as the density to the power a, the best density is the variance to the
# power 1 / (1 + a). For smooth echoes a is about 1.5.
TEMPERING = 0.4
RELAXATIONS = 2  # more would undo the lattice's shift
PULL = 0.25  # squared spacings by which a point will move to a line with e times the variance


@lru_cache(8)
def _cells(actions: Actions) -> np.ndarray:
    """(cell along azimuth, cell along elevation): the line at which to aim for each."""
    along = [
        np.minimum(np.arange(0, side, size), side - size) + size // 2
        for side, size in zip(actions.lateral, actions.group, strict=True)
    ]
    return along[0][:, None] * actions.lateral[1] + along[1]


def _in_cells(values: np.ndarray, actions: Actions) -> np.ndarray:
    """The mean over each cell, of a value for each line."""
    cells = _cells(actions)
    return values.ravel()[actions.blocks[cells]].mean(-1)


@lru_cache(256)
def _lattice_basis(counts: tuple[int, int], budget: int) -> tuple[int, np.ndarray]:
    """The g for which the points (i, i g) / budget lie furthest apart, and two least steps."""
    best = 0.0, 1, np.eye(2)
    for g in range(1, min(budget, MOST_GENERATORS) + 1):
        if gcd(g, budget) > 1:
            continue
        short, long = complex(counts[0], g * counts[1]) / budget, complex(0, counts[1])
        while abs(long := long - round((long / short).real) * short) < abs(short) - 1e-9:
            short, long = long, short  # Gauss's reduction
        if abs(short) > best[0]:
            best = abs(short), g, np.array([[v.real, v.imag] for v in (short, long)]) / counts
    return best[1:]


def _lattice(counts: tuple[int, int], budget: int, frame: int) -> np.ndarray:
    """(budget, 2) even points in the unit square. Each frame's fall into the earlier ones' gaps."""
    number = np.arange(budget)[:, None]
    if min(counts) == 1:
        return (number + np.full(2, (0.5 + frame * GOLDEN_STEP) % 1)) / budget
    g, steps = _lattice_basis(counts, budget)
    return (number * [1, g] / budget + (0.5 + frame / PLASTIC ** np.arange(1, 3)) % 1 @ steps) % 1


def _aims(points: np.ndarray, forecast: Forecast, first: tuple[int, ...] = ()) -> np.ndarray:
    """A distinct aim for each of `points`, in cells. Each of `first` displaces the nearest."""
    cells, actions = _cells(forecast.actions), forecast.actions
    places = points.astype(int).clip(0, np.subtract(cells.shape, 1))
    free = np.ones(len(points), bool)
    for line in first:
        gap = np.square(places - np.divide(divmod(line, actions.lateral[1]), actions.group)).sum(1)
        free[np.where(free, gap, np.inf).argmin()] = False
    aims = dict.fromkeys([*first, *cells[*places[free].T].tolist()])
    if len(aims) < len(points):  # points fell together: the stalest cells take their place
        stalest = np.argsort(-_in_cells(forecast.age, actions), axis=None, stable=True)
        aims |= dict.fromkeys(cells.ravel()[stalest[: len(points)]].tolist())
    return np.array(list(aims)[: len(points)])


def golden(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """An even lattice that shifts every frame. For planes it is the comb of 2D's `golden`."""
    counts = _cells(forecast.actions).shape
    return _aims(_lattice(counts, budget, forecast.frame) * counts, forecast)


def information(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """The lattice, drawn towards the lines whose next values are least certain.

    Picking the most uncertain lines one by one leaves uneven gaps, which cost more than the picks
    gain. So the lattice is stretched to be denser where the variance is, and evened out again.
    Each point then takes the best line close to it, which is seldom one that was fired lately.
    """
    worth = _in_cells(forecast.variance.mean(0), forecast.actions).astype(float) + 1e-20
    counts, planes = worth.shape, min(worth.shape) == 1
    spacing = (worth.size / budget) ** (1 if planes else 0.5)
    points = _lattice(counts, budget, forecast.frame)
    if spacing < CROWDED:
        return _aims(points * counts, forecast, forecast.overdue)
    broad = gaussian_filter(worth, spacing, mode="nearest", truncate=2.5)
    points = _stretched(points, broad**TEMPERING)
    if not planes:
        # Evening out draws points inwards, and the outermost lines would never be seen.
        start, on_edge = points, (points < 1) | (points > np.subtract(counts, 1))
        for _ in range(RELAXATIONS):
            centres = _centroids(points, worth * broad ** (2 * TEMPERING - 1))
            points = np.where(on_edge, start, centres)
    points = _best_nearby(points, PULL * spacing**2 * np.log(worth / broad), int(spacing / 2))
    return _aims(points, forecast, forecast.overdue)


def _stretched(points: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Even `points` of the unit square, in cells, spread like `density`: by row, then within it."""
    rows, columns = density.shape
    share = np.cumsum([0, *density.sum(1)])
    x = np.interp(points[:, 0], share / share[-1], np.arange(rows + 1))
    row = x.astype(int).clip(max=rows - 1)
    share = np.cumsum([0, *(density / density.sum(1, keepdims=True)).ravel()])
    y = np.interp(row + points[:, 1], share, np.arange(len(share))) - row * columns
    return np.column_stack([x, y])


def _centroids(points: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Lloyd's step: each point moves to the centre of the `weight` that is nearest to it."""
    number = np.full(weight.shape, -1)
    number[*points.astype(int).clip(0, np.subtract(weight.shape, 1)).T] = np.arange(len(points))
    nearest = distance_transform_edt(number < 0, return_distances=False, return_indices=True)
    total, *moments = (
        np.bincount(number[*nearest].ravel(), (weight * factor).ravel(), len(points))
        for factor in (1, *(np.indices(weight.shape) + 0.5))
    )
    return np.divide(moments, total, out=points.T.copy(), where=total > 0).T


def _best_nearby(points: np.ndarray, gain: np.ndarray, reach: int) -> np.ndarray:
    """For each point, the cell whose `gain` most exceeds its squared distance."""
    last = np.subtract(gain.shape, 1)
    steps = np.indices(2 * np.minimum(reach, last) + 1).reshape(2, -1).T - np.minimum(reach, last)
    nearby = (points.astype(int)[:, None] + steps).clip(0, last)
    best = (gain[*nearby.T].T - np.square(nearby + 0.5 - points[:, None]).sum(2)).argmax(1)
    return nearby[np.arange(len(points)), best]


def random(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform, without replacement."""
    return rng.choice(_cells(forecast.actions).ravel(), budget, replace=False)


def equispaced(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """The lattice, rolled by one cell a frame, row by row."""
    counts = _cells(forecast.actions).shape
    roll = divmod(forecast.frame, counts[1])
    return _aims((_lattice(counts, budget, 0) * counts + roll) % counts, forecast)


def sweep(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """A conventional scanner's order: plane after plane, going on where the last frame ended."""
    aims = _cells(forecast.actions).T.ravel()
    newest = forecast.age[aims] == forecast.age[aims].min()
    ends = np.flatnonzero(newest & ~np.roll(newest, -1))
    return np.roll(aims, -1 - ends[0] if len(ends) else 0)[:budget]


def overdue(forecast: Forecast, budget: int) -> tuple[int, ...]:
    """Aims at the blocks of 3 by 3 lines that have waited too long, the longest wait first.

    With single lines a block falls due once half of all lines could have been fired. No two aims
    lie side by side, so the queue is served within a further quarter. Groups wait twice as long.
    After them come single cells that have waited far longer, so that a still scene is completed.
    """
    actions = forecast.actions
    limit = prod(actions.lateral) / (2 if actions.lines_each == 1 else 1)
    waited = minimum_filter(forecast.age.reshape(actions.lateral), BLOCK, mode="nearest")
    for axis, side in enumerate(actions.lateral):
        if side >= BLOCK:  # a block that would reach past the edge is none
            np.moveaxis(waited, axis, 0)[[0, -1]] = 0
    due = np.argwhere(waited >= limit)
    aims: list[int] = []
    for x, y in due[np.argsort(-waited[*due.T], stable=True)].tolist():
        if waited[x, y] and len(aims) < budget:
            aims.append(int(_cells(actions)[x // actions.group[0], y // actions.group[1]]))
            (top, bottom), (left, right) = divmod(
                actions.blocks[aims[-1], [0, -1]], actions.lateral[1]
            )
            waited[max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2] = 0
    cells = _cells(actions).ravel()
    age = _in_cells(forecast.age, actions).ravel()
    late = np.flatnonzero(age >= LINE_PATIENCE * prod(actions.lateral))
    aims += cells[late[np.argsort(-age[late], stable=True)]].tolist()
    return tuple(dict.fromkeys(aims))[:budget]


POLICIES: dict[str, Policy] = {
    "information": information,
    "random": random,
    "equispaced": equispaced,
    "golden": golden,
    "sweep": sweep,
}
