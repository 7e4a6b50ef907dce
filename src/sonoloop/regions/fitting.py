"""Fits a fan or a rectangle to what the region network saw.

Positions are in the pixels of a view, measured from its top left corner.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import Geometry, Linear, Sector
from sonoloop.regions.sizes import VIEW_CELL

PARALLEL = np.radians(3.5)  # scan lines whose directions deviate by less are a linear array's
SQUARE = 0.08  # a fitted aspect whose logarithm is smaller is taken to be 1
# Weights in the fit, against an error of one in a cell's coverage. A clear edge outweighs both.
DIRECTION_WEIGHT = 0.05  # of a direction that is off by its expected error
ASPECT_WEIGHT = 7.0  # of the logarithm of the aspect
ITERATIONS = 12


class Evidence(NamedTuple):
    """What the network says of each cell (row, column) of a view."""

    inside: np.ndarray  # the probability that it lies in the image
    direction: np.ndarray  # of its scan line on the screen, in radians from straight down
    error: np.ndarray  # that direction's, as expected, in radians
    log_aspect: np.ndarray


class Fit(NamedTuple):
    geometry: Geometry
    window: Linear  # the smallest rectangle around the image
    agreement: float  # the overlap (intersection over union) with the cells that were seen inside
    error: float  # radians by which the scan lines may be off, on average


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _extent(profile: np.ndarray) -> tuple[float, float]:
    """Where a row of cells' coverage begins and ends, to a fraction of a cell."""
    first, last = np.flatnonzero(profile > 0.5 * profile.max())[[0, -1]]
    padded = np.pad(profile / profile.max(), 1)
    start = first + 1 - padded[first : first + 2].sum()
    stop = last + padded[last + 1 : last + 3].sum()
    # An edge this near the picture's own is that edge.
    start, stop = (
        (0 if start < 0.3 else start),
        (len(profile) if stop > len(profile) - 0.3 else stop),
    )
    return float(VIEW_CELL * start), float(VIEW_CELL * stop)


def _rectangle(inside: np.ndarray, reduce: Callable[..., np.ndarray]) -> Linear:
    return Linear(*_extent(reduce(inside, 0)), *_extent(reduce(inside, 1)))


def _coverage(distance: np.ndarray) -> np.ndarray:
    """The share of a cell that is inside, where its centre is `distance` pixels within an edge."""
    return 0.5 + 0.5 * np.tanh(distance * (2.4 / VIEW_CELL))


def _least_squares(residuals: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """Levenberg and Marquardt's method, for values in pixels and degrees.

    Importing scipy.optimize would take longer than all the rest of finding a region.
    """
    values, errors, damping, step = start, residuals(start), 0.02, 0.02
    identity = np.eye(len(start))
    for _ in range(ITERATIONS):
        slopes = np.stack([residuals(values + step * unit) - errors for unit in identity]) / step
        curvature, gradient = slopes @ slopes.T, slopes @ errors
        for _ in range(6):
            trial = values - np.linalg.solve(curvature + damping * identity, gradient)
            if (trial_errors := residuals(trial)) @ trial_errors < errors @ errors:
                break
            damping *= 6
        else:
            break
        moved = abs(trial - values).max()
        values, errors, damping = trial, trial_errors, max(damping / 4, 0.005)
        if moved < step:
            break
    return values


class _Fan:
    """The fit of a fan. Its values are x, y, near, far, left, right and 100 log aspect."""

    def __init__(self, seen: Evidence, window: Linear) -> None:
        rows, columns = (np.indices(seen.inside.shape) + 0.5) * VIEW_CELL
        # A screen may clip its fan, so nothing beyond the window counts.
        margin = VIEW_CELL / 4
        counted = (rows > window.top + margin) & (rows < window.bottom - margin)
        counted &= (columns > window.left + margin) & (columns < window.right - margin)
        self.rows, self.columns = rows[counted], columns[counted]
        self.seen = Evidence(*(values[counted] for values in seen))
        self.weight = (self.seen.inside > 0.5) / np.maximum(self.seen.error, 0.015)
        self.log_aspect = float(np.median(self.seen.log_aspect[self.weight > 0]))

    def _polar(self, x: float, y: float, log_aspect: float) -> tuple[np.ndarray, np.ndarray]:
        down, across = self.rows - y, (self.columns - x) * np.exp(log_aspect)
        return np.hypot(down, across), np.arctan2(across, down)

    def first_guess(self, log_aspect: float) -> np.ndarray:
        """The apex is where the scan lines meet, and the edges enclose the cells inside."""
        normals = np.stack([np.cos(self.seen.direction), -np.sin(self.seen.direction)], 1)
        offsets = normals[:, 0] * self.columns + normals[:, 1] * self.rows
        x, y = np.linalg.lstsq(normals * self.weight[:, None], offsets * self.weight)[0]
        radius, angle = (values[self.weight > 0] for values in self._polar(x, y, log_aspect))
        middle = np.angle(np.exp(1j * angle).sum())
        near, far = np.quantile(radius, [0.001, 0.999]) + np.array([-0.75, 0.75]) * VIEW_CELL
        left, right = np.degrees(middle + np.quantile(_wrapped(angle - middle), [0.002, 0.998]))
        return np.array([x, y, near, far, left - 0.5, right + 0.5, 100 * log_aspect])

    def compare(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's coverage by this fan, and the angle from its seen direction to the fan's."""
        x, y, near, far, left, right, stretch = values
        radius, angle = self._polar(x, y, stretch / 100)
        turn = abs(_wrapped(angle - np.radians(left + right) / 2))
        aside = (np.radians(right - left) / 2 - turn) * radius
        distance = np.minimum(np.minimum(radius - near, far - radius), aside)
        direction = np.arctan2(self.columns - x, self.rows - y)
        return _coverage(distance), _wrapped(direction - self.seen.direction)

    def solve(self, log_aspect: float, aspect_weight: float) -> np.ndarray:
        def residuals(values: np.ndarray) -> np.ndarray:
            covered, turn = self.compare(values)
            misdirection = DIRECTION_WEIGHT * np.tanh(self.weight * turn / 3) * 3
            stretch = aspect_weight * (values[-1] / 100 - log_aspect)
            return np.concatenate([covered - self.seen.inside, misdirection, [stretch]])

        return _least_squares(residuals, self.first_guess(log_aspect))


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.minimum(first, second).sum() / np.maximum(first, second).sum())


def fit_region(seen: Evidence, square: bool = False) -> Fit | None:
    """The region of the one image in `seen`, or None if it is neither a fan nor a rectangle.

    `square` says that the view's pixels are known to be square.
    """
    inside = seen.inside > 0.5
    window = _rectangle(seen.inside, np.max)
    doubt = float(np.median(seen.error[inside]))
    slant = abs(seen.direction[inside])
    if np.sqrt(np.mean(slant**2)) < PARALLEL:
        box = _rectangle(seen.inside, np.mean)
        depth, line = box.to_lines(*(np.indices(inside.shape) + 0.5) * VIEW_CELL)
        covered = np.maximum(abs(depth - 0.5), abs(line - 0.5)) < 0.5
        return Fit(box, box, _overlap(covered, seen.inside), max(doubt, float(slant.mean())))
    fan = _Fan(seen, window)
    if not square:
        values = fan.solve(fan.log_aspect, ASPECT_WEIGHT)
        square = abs(values[-1] / 100) < SQUARE
    if square:
        values = fan.solve(0, 300 * ASPECT_WEIGHT)
    covered, turn = fan.compare(values)
    x, y, near, far, left, right, stretch = map(float, values)
    if not (max(near, 0) < far and 0 < right - left < 360 and abs(stretch) < 150):
        return None
    if left + right < -180:  # so that a fan whose apex is at the bottom is always near +180
        left, right = left + 360, right + 360
    aspect = 1.0 if square else float(np.exp(stretch / 100))
    error = max(doubt, float(abs(turn[fan.weight > 0]).mean()))
    sector = Sector(x, y, max(near, 0), far, left, right, aspect)
    return Fit(sector, window, _overlap(covered, fan.seen.inside), error)
