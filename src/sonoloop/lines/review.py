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

LOOK_AHEAD = 16  # frames; later ones add under 0.01 dB at 7 of 112 lines
BLOCK = 3  # times the look-ahead: the frames that are finished together
WINDOW_SAMPLES = 2**25  # in the frames that are held at once, unless a lag asks for more
SHARED_ERROR = 0.6  # the correlation between the errors of a forward and a backward pass


class Review(NamedTuple):
    """`mean` and `std`, float32 in [0, 1]: images (*shape), or a loop of them (time, *shape)."""

    mean: np.ndarray
    std: np.ndarray


class Filtered(NamedTuple):
    """One frame as it was seen live, and the measurement that it was made from."""

    mean: np.ndarray
    std: np.ndarray
    measurement: Measurement


@runtime_checkable
class Smoothing(Protocol):
    """A line model with hindsight of its own. Any other is run backwards in time."""

    def smooth(self, frames: Sequence[Filtered]) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """The mean and std of each of some consecutive `frames`, given the later ones of them."""


@runtime_checkable
class StreamSmoothing(Protocol):
    """A line model whose hindsight needs no live pass, only the measurements."""

    def smooth_stream(
        self, measurements: Iterable[Measurement], shape: tuple[int, ...], lag: int | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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
) -> Iterator[Review]:
    """`review` in bounded memory: one image (*shape) for each of `measurements`, in order.

    With a `lag`, a frame is given as soon as that many later ones have been read.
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
    return _windows(_filtered(measurements, shape, model), model, block, ahead)


def _windows(
    live: Iterator[Filtered], model: LineModel, block: int, ahead: int
) -> Iterator[Review]:
    smooth = model.smooth if isinstance(model, Smoothing) else lambda x: both_ways(model, x)
    window: list[Filtered] = []
    while window := [*window, *islice(live, block + ahead - len(window))]:
        done = block if len(window) == block + ahead else len(window)
        images = smooth(window) if len(window) > 1 else [window[0][:2]]
        yield from (Review(*image) for image in images[:done])
        window = window[done:]


def _filtered(
    measurements: Iterable[Measurement], shape: tuple[int, ...], model: LineModel
) -> Iterator[Filtered]:
    """What an agent believed of each frame."""
    state, forecast = model.start(shape, np.random.default_rng(0))
    surprise = 1.0
    for measurement in measurements:
        surprise = innovation_ratio(surprise, forecast, measurement)
        state, belief = update(model, state, measurement)
        forecast = belief.forecast
        yield Filtered(belief.mean, inflate_variance(belief, surprise).std, measurement)


def both_ways(model: LineModel, frames: Sequence[Filtered]) -> list[Review]:
    """Runs `model` backwards over `frames`, and weighs the two passes by their precision."""
    shape, merged = frames[0].mean.shape, []
    backward = _filtered((frame.measurement for frame in reversed(frames)), shape, model)
    for live, later in zip(reversed(frames), backward, strict=True):
        share = live.std**2 / (live.std**2 + later.std**2 + 1e-12)  # of the backward pass
        one, other = (1 - share) * live.std, share * later.std
        std = np.minimum(np.sqrt(one**2 + other**2 + 2 * SHARED_ERROR * one * other), live.std)
        merged.append(Review(live.mean + share * (later.mean - live.mean), std))
    merged[0] = Review(frames[-1].mean, frames[-1].std)  # nothing comes after the last
    return merged[::-1]
