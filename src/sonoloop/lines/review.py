"""Hindsight: each frame of a stored loop, given the lines of later frames too."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import prod
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError
from sonoloop.lines.measurement import Measurement, measurement_of
from sonoloop.lines.models import LineModel, update
from sonoloop.lines.models.calibration import inflate_variance, innovation_ratio
from sonoloop.lines.models.catalogue import load_model
from sonoloop.lines.specification import AgentSpec
from sonoloop.settings import checked

Images = tuple[np.ndarray, np.ndarray]  # a mean and a standard deviation

LOOK_AHEAD = 16  # frames; later ones add under 0.01 dB at 7 of 112 lines
BLOCK = 3  # times the look-ahead: the frames that are finished together
WINDOW_SAMPLES = 2**24  # in the frames that are held at once, unless a lag asks for more
SHARED_ERROR = 0.6  # the correlation between the errors of a forward and a backward pass


class Review(NamedTuple):
    """`mean` and `std`, float32 in [0, 1]: images (*shape), or a loop of them (time, *shape)."""

    mean: np.ndarray
    std: np.ndarray


@runtime_checkable
class Merging(Protocol):
    """A line model that merges a forward and a backward pass better than their precisions do."""

    def merge(self, forward: Sequence[Images], backward: Sequence[Images]) -> Images:
        """One frame, from each pass's mean and std in the frame before, this one and the next."""


@runtime_checkable
class StreamSmoothing(Protocol):
    """A line model whose hindsight needs no live pass, only the measurements."""

    def smooth_stream(
        self, measurements: Iterable[Measurement], shape: tuple[int, ...], lag: int | None
    ) -> Iterator[Images]:
        """The mean and std of each frame in turn, given `lag` later ones, or all that matter."""


def review(
    measured: Iterable[Sequence[ArrayLike]],
    shape: tuple[int, ...] = (112, 112),
    *,
    noise: float = 0.0,
    model: str | Path | LineModel | None = None,
    lag: int | None = None,
) -> Review:
    """Reconstructs a stored loop, each frame from the lines before and after it.

    Args:
        measured: For each frame, `(lines, columns)` as `LineAgent.perceive` takes them, or
            `(lines, columns, noise)` where that frame has a noise of its own.
        shape: (depth, line) of a frame, or (depth, azimuth, elevation) of a volume.
        noise: The standard deviation of a measured sample, on the [0, 1] scale.
        model: A name, the path of trained weights, or a `LineModel`.
        lag: How many later frames each frame may use. By default, all that matter.

    Returns:
        `mean` and `std`, each (time, *shape). `review_stream` gives them a frame at a time.
    """
    spec = checked(AgentSpec, {"shape": shape, "noise": noise})

    def checked_frame(frame: Sequence[ArrayLike]) -> Measurement:
        if isinstance(frame, Measurement):
            return frame
        if not isinstance(frame, tuple | list) or len(frame) not in (2, 3):
            raise InputError("each frame must be (lines, columns) or (lines, columns, noise)")
        return measurement_of(spec.shape, *(*frame, spec.noise)[:3])

    frames = list(review_stream(map(checked_frame, measured), spec.shape, model, lag))
    past = Review(*np.empty((2, len(frames), *spec.shape), np.float32))
    while frames:  # each is let go as it is copied
        last = frames.pop()
        past.mean[len(frames)], past.std[len(frames)] = last
    return past


def review_stream(
    measurements: Iterable[Measurement],
    shape: tuple[int, ...],
    model: str | Path | LineModel | None = None,
    lag: int | None = None,
    live: Iterable[Review] | None = None,
) -> Iterator[Review]:
    """`review` in bounded memory: one image (*shape) for each of `measurements`, in order.

    With a `lag`, a frame is given as soon as that many later ones have been read. `live` are
    the agent's own beliefs, if they are at hand; each is read straight after its measurement.
    """
    if lag is not None and (not isinstance(lag, int | np.integer) or lag < 0):
        raise InputError(f"lag must be a whole number of frames from 0, not {lag!r}")
    if model is None or isinstance(model, str | Path):
        spec = checked(AgentSpec, {"shape": shape, "model": model and str(model)})
        model = load_model(spec.model_name, shape=shape)
    if isinstance(model, StreamSmoothing):
        return (Review(*images) for images in model.smooth_stream(measurements, shape, lag))
    room = max(WINDOW_SAMPLES // prod(shape), 4)
    ahead = min(LOOK_AHEAD, room // 2) if lag is None else int(lag)
    block = min(BLOCK * ahead, room - ahead) if lag is None else 1
    known = None if live is None else zip(measurements, live, strict=False)
    return _in_windows(known or _beliefs(measurements, shape, model), model, block, ahead)


def _beliefs(
    measurements: Iterable[Measurement], shape: tuple[int, ...], model: LineModel
) -> Iterator[tuple[Measurement, Review]]:
    """What an agent would believe after each measurement."""
    state, forecast = model.start(shape, np.random.default_rng(0))
    surprise = 1.0
    for measurement in measurements:
        surprise = innovation_ratio(surprise, forecast, measurement)
        state, belief = update(model, state, measurement)
        forecast = belief.forecast
        yield measurement, Review(belief.mean, inflate_variance(belief, surprise).std)


def _in_windows(
    live: Iterator[tuple[Measurement, Review]], model: LineModel, block: int, ahead: int
) -> Iterator[Review]:
    """Finishes `block` frames at a time, with a backward pass that starts `ahead` frames on."""
    merge = model.merge if isinstance(model, Merging) else by_precision
    window: list[tuple[Measurement, Review]] = []
    first = 0  # 1 once the window starts with the last frame that was finished
    while len(window := [*window, *islice(live, first + block + ahead - len(window))]) > first:
        measurements, forward = zip(*window, strict=True)
        backward = (
            [images for _, images in _beliefs(measurements[::-1], forward[0].mean.shape, model)][
                ::-1
            ]
            if len(window) > first + 1
            else []
        )
        end = first + block if len(window) == first + block + ahead else len(window)
        for time in range(first, end):
            if time == len(window) - 1:  # nothing comes after it
                yield Review(*np.array(forward[time]))
            else:
                around = max(time - 1, 0), time, time + 1
                yield Review(*merge([forward[n] for n in around], [backward[n] for n in around]))
        window, first = window[end - 1 :], 1


def by_precision(forward: Sequence[Images], backward: Sequence[Images]) -> Images:
    """`Merging.merge` for any model: each pixel leans to the pass that is surer of it."""
    (mean, std), (later_mean, later_std) = forward[1], backward[1]
    share = std**2 / (std**2 + later_std**2 + 1e-12)  # of the backward pass
    one, other = (1 - share) * std, share * later_std
    merged_std = np.sqrt(one**2 + other**2 + 2 * SHARED_ERROR * one * other)
    return mean + share * (later_mean - mean), np.minimum(merged_std, std)
