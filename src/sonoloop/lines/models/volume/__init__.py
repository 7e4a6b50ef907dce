"""The model for volumes: a Gaussian process over lines and frames, which learns as it scans.

It has no weights. How far a line's echoes reach sideways, and how fast the scene changes, are
fitted to the exam's own measurements in every frame.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count, islice
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonoloop.errors import require_torch
from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.measurement import Measurement
from sonoloop.lines.models.volume import kernels, neighbours
from sonoloop.lines.models.volume.covariance import Covariance, curves_in_time, first_powers
from sonoloop.lines.models.volume.dense import OnCpu
from sonoloop.lines.models.volume.estimate import Dense, estimate
from sonoloop.lines.models.volume.history import FRAMES, History

PRIOR_MEAN = 0.15  # the grey level that is assumed before any line has arrived
LEARNING_TILES, LEARNING_DEPTHS = 8, 48  # at most, that one step of learning looks at
LEAST_STEPS, MOST_STEPS = 2, 8  # of learning, in a frame
SETTLED = 0.25  # the share of the variance that a step may move, for it to be the last
THUMBNAIL_NEIGHBOURS, THUMBNAIL_DEPTHS = 8, 48
THUMBNAIL_NOISE = 0.05  # share of the variance: the detail that a thumbnail should leave out
HELD_SAMPLES, LEAST_LOOK_AHEAD = 2**24, 4  # a review's caller holds the frames that it looks ahead
SAMPLE_BLUR = (0.8, 1.2, 1.2)  # samples: about the reach of the errors that remain


class VolumeState(NamedTuple):
    frame: int  # the number of the next
    history: History
    powers: np.ndarray  # of the covariance


class VolumeModel:
    """A `LineModel` for shapes (depth, azimuth, elevation). `device` is "cpu" or PyTorch's."""

    def __init__(self, device: str = "cpu") -> None:
        self._dense: Dense = OnCpu
        if str(device) != "cpu":
            require_torch(f"the device {device!r}")
            from sonoloop.lines.models.volume.cuda import OnDevice
            from sonoloop.networks.weights import resolve_device

            self._dense = partial(OnDevice, device=str(resolve_device(device)))

    def start(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[VolumeState, Forecast]:
        trial = VolumeState(0, History.empty((4, 4, 4)), first_powers())
        for line in range(2):  # loads the compiled code, so that the first frame need not wait
            trial, _ = self.update(trial, np.array([line]), np.zeros((4, 1), np.float32))
        state = VolumeState(0, History.empty(shape), first_powers())
        return state, _forecast(0, *_prior(shape))

    def update(
        self,
        state: VolumeState,
        lines: np.ndarray,
        columns: np.ndarray,
        variance: np.ndarray | None = None,
    ) -> tuple[VolumeState, LineBelief]:
        measurement = Measurement(lines, columns, variance)
        history = _extended(state.history, measurement)
        powers, mean, spread, ahead = self._posterior(
            history, history.length - 1, measurement, state.powers, state.frame
        )
        forecast = _forecast(state.frame + 1, mean.copy(), ahead)
        std = np.sqrt(spread, out=spread)
        belief = LineBelief(mean, std, lines, forecast, partial(_draw, mean, std))
        return VolumeState(state.frame + 1, history, powers), belief

    def smooth_stream(
        self, measurements: Iterable[Measurement], shape: tuple[int, ...], lag: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame's mean and deviation, given the `lag` frames after it too (at most 64)."""
        usual = max(HELD_SAMPLES // prod(shape), LEAST_LOOK_AHEAD)
        ahead = min(usual if lag is None else lag, FRAMES)
        history, powers, coming = History.empty(shape), first_powers(), iter(measurements)
        waiting: deque[Measurement] = deque()
        for number in count():
            for measurement in islice(coming, ahead + 1 - len(waiting)):
                waiting.append(measurement)
                history = _extended(history, measurement, len(waiting))
            if not waiting:
                return
            frame = history.length - len(waiting)
            powers, mean, spread, _ = self._posterior(
                history, frame, waiting.popleft(), powers, number
            )
            yield mean, np.sqrt(spread)

    def _posterior(
        self, history: History, frame: int, own: Measurement, powers: np.ndarray, number: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The new powers, and the mean, the variance and the next frame's variance of `frame`."""
        shape = history.columns.shape[1], *history.lateral
        if not len(history.lines):
            return powers, *_prior(shape), _prior(shape)[1]
        covariance = Covariance.of(history.lateral, powers, curves_in_time(history.unlikeness))
        near = neighbours.in_history(history, frame, covariance)
        columns, grey = history.columns, float(history.thumbnails[frame].mean())
        if len(own.lines):
            covariance = _learned(covariance, columns, grey, near, number)
        mean, scale, by_line = estimate(columns, grey, near, frame, covariance, self._dense)
        spread = scale * by_line
        if history.blur:
            spread += history.blur * scale / scale.mean()
        change = (1 - covariance.in_time[frame, frame + 1]) @ covariance.in_space[0, 0]
        scale *= by_line + change
        flat_mean, flat_spread = (x.reshape(len(x), -1) for x in (mean, spread))
        if own.variance is None:
            flat_mean[:, own.lines], flat_spread[:, own.lines] = own.columns, 0
        else:
            exact = own.variance == 0
            flat_mean[:, own.lines] = np.where(exact, own.columns, flat_mean[:, own.lines])
            flat_spread[:, own.lines] = np.minimum(flat_spread[:, own.lines], own.variance)
        return covariance.powers, mean.clip(0, 1, out=mean), spread.clip(0, 0.25, out=spread), scale


def _extended(history: History, measurement: Measurement, waiting: int = 1) -> History:
    """`history` with one more frame, whose thumbnail has a few samples for each tile."""
    lines, columns, _ = measurement
    tiles = neighbours.tiles_of(history.lateral)
    starts = np.unique(np.linspace(0, len(columns), THUMBNAIL_DEPTHS, False).astype(int))
    if not len(lines):
        blank = np.full(len(tiles.corners) * len(starts), PRIOR_MEAN, np.float32)
        return history.extended(measurement, (blank, *history.thumbnails)[-1], waiting)
    coarse = np.add.reduceat(columns, starts).T
    coarse /= np.diff(starts, append=len(columns))
    near = neighbours.in_one_frame(history.lateral, lines, THUMBNAIL_NEIGHBOURS)
    fixed = Covariance.of(history.lateral, first_powers(), np.ones((1, 1, kernels.TERMS), "f4"))
    weights = fixed.between(near.sites, tiles.sites(0)).mean(2, keepdims=True)
    kernels.solve(fixed.among(near.sites, near.noise + THUMBNAIL_NOISE * fixed.variance), weights)
    profile = coarse.mean(0)
    thumbnail = weights.mT.astype(np.float32) @ (coarse - profile)[near.chosen] + profile
    return history.extended(measurement, thumbnail.ravel(), waiting)


def _learned(
    covariance: Covariance,
    columns: np.ndarray,
    grey: float,
    near: neighbours.Neighbours,
    number: int,
) -> Covariance:
    """Refines the covariance on a few tiles at a time, until a step no longer moves it much."""
    rng, stride = np.random.default_rng(number), -(-columns.shape[1] // LEARNING_DEPTHS)
    for step in range(1, MOST_STEPS + 1):
        some = rng.permutation(len(near.chosen))[:LEARNING_TILES]
        values = columns[near.chosen[some], rng.integers(stride) :: stride] - np.float64(grey)
        before = covariance.powers
        covariance = covariance.refined(near.sites[some], near.noise[some], values)
        moved = abs(covariance.powers - before).sum() / min(before.sum(), covariance.variance)
        if step >= max(LEAST_STEPS, MOST_STEPS // (number + 1)) and moved < SETTLED:
            break
    return covariance


def _prior(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.full(shape, PRIOR_MEAN, np.float32), np.full(shape, first_powers().sum(), np.float32)


def _forecast(frame: int, mean: np.ndarray, variance: np.ndarray) -> Forecast:
    # A volume has too many lines for their covariance matrix, and its policies need none.
    return Forecast(frame, mean, variance, np.empty((0, 0)), partial(_draw_ahead, mean, variance))


def _draw_ahead(
    mean: np.ndarray, variance: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    return _draw(mean, np.sqrt(variance), n, rng)


def _draw(mean: np.ndarray, std: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Errors that are smooth over a few samples, and have the deviation `std`."""
    noise = rng.standard_normal((n, *mean.shape), np.float32)
    for axis, width in enumerate(SAMPLE_BLUR, 1):
        impulse = gaussian_filter1d(np.eye(1, noise.shape[axis])[0], width, mode="wrap")
        noise = gaussian_filter1d(noise, width, axis, mode="wrap") / float(np.linalg.norm(impulse))
    return mean + std * noise
