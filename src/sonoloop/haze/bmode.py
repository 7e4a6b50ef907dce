"""Dehazing of scan-converted B-mode: a still, a loop, or a live stream."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.acoustics.geometry import Geometry, inside
from sonoloop.errors import InputError
from sonoloop.files.pixels import check_size
from sonoloop.haze.estimator import NO_REGION, Estimator, Verdict
from sonoloop.haze.window import Window
from sonoloop.regions.finder import find_regions

REGION_FRAMES = 8  # that a region is found from


@dataclass(frozen=True)
class DehazedFrame:
    """One frame after dehazing. `reason` says why nothing was removed, and is otherwise None."""

    tissue: np.ndarray = field(repr=False)
    reason: str | None
    _confidence: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def confidence(self) -> np.ndarray:
        """Float32 of the frame's shape, as in `HazeSplit`. It is computed when first read."""
        return self._confidence()


class HazeSplit(NamedTuple):
    """What `split_haze` gives. The arrays have the shape of the frames.

    Attributes:
        tissue: The dehazed frames.
        haze: What was removed. With `tissue` it sums to the frames.
        confidence: Float32 from 0 to 1: how sure it is that a pixel of `tissue` neither keeps haze
            nor has lost an echo. Under 0.5 the pixel is unresolved. It is 0 outside the imaged
            region, and in frames that were not recognised as an apical heart.
        reason: Why nothing was removed from any frame, or None if something was.
    """

    tissue: np.ndarray
    haze: np.ndarray
    confidence: np.ndarray
    reason: str | None


def checked_frames(frames: ArrayLike, dimensions: tuple[int, ...]) -> np.ndarray:
    """`frames` as floats in [0, 1], with one of these numbers of axes."""
    values = np.asarray(frames)
    if values.ndim not in dimensions or values.dtype.kind not in "fiub":
        raise InputError(f"frames must be grey, ([time,] row, column), not {values.shape}")
    check_size(*(1, *values.shape)[-3:])
    if not (values.min() >= -1e-5 and values.max() <= 1 + 1e-5):
        raise InputError("frames must lie in [0, 1], without NaN; divide 8-bit values by 255")
    return values if values.dtype.kind == "f" else values.astype(np.float32)


def common_reason(reasons: Iterable[str | None]) -> str | None:
    """None if any frame was dehazed, and otherwise the commonest reason why not."""
    counts = Counter(reasons)
    return None if None in counts else counts.most_common(1)[0][0]


def _find_window(frames: np.ndarray, geometry: Geometry | None) -> Window | None:
    """None where `frames` show no echoes."""
    if geometry is None:
        spread = frames[:: max(1, len(frames) // REGION_FRAMES)]
        try:
            geometry = find_regions(list(np.rint(spread * 255).astype(np.uint8)))[0].geometry
        except InputError:
            return None
    return Window(inside(geometry, (frames.shape[1], frames.shape[2])))


def _applied(frame: np.ndarray, verdict: Verdict, window: Window) -> DehazedFrame:
    tissue = frame.copy() if verdict.reason else window.subtract(frame, verdict.haze)
    return DehazedFrame(tissue, verdict.reason, partial(window.spread, verdict.confidence))


def _unjudged(frame: np.ndarray) -> DehazedFrame:
    return DehazedFrame(frame.copy(), NO_REGION, partial(np.zeros, frame.shape, np.float32))


def _dehazed_frames(
    values: np.ndarray, estimator: Estimator, geometry: Geometry | None
) -> Iterator[DehazedFrame]:
    loop = values.reshape(-1, *values.shape[-2:])
    if (window := _find_window(loop, geometry)) is None:
        return map(_unjudged, loop)
    return (_applied(frame, verdict, window) for frame, verdict in estimator.loop(loop, window))


def dehaze(
    frames: ArrayLike,
    strength: float = 1.0,
    *,
    geometry: Geometry | None = None,
    model: str | Path | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Removes haze from an apical view of a heart. Anything else comes back unchanged.

    Args:
        frames: Scan-converted B-mode, (time, row, column) or (row, column), in [0, 1].
        strength: From 0, which changes nothing, to 2.
        geometry: The imaged region, outside which nothing changes. By default it is found.
        model: A file from `sonoloop train haze`. By default, the shipped model.

    Returns:
        The dehazed frames, in the same shape. `split_haze` also says how sure they are.
    """
    values = checked_frames(frames, (2, 3))
    result = np.empty(values.shape, values.dtype)
    dehazed = _dehazed_frames(values, Estimator(strength, model, device), geometry)
    for place, frame in zip(result.reshape(-1, *values.shape[-2:]), dehazed, strict=True):
        place[:] = frame.tissue
    return result


def split_haze(
    frames: ArrayLike,
    strength: float = 1.0,
    *,
    geometry: Geometry | None = None,
    model: str | Path | None = None,
    device: str = "cpu",
) -> HazeSplit:
    """`dehaze`, together with the haze, a map of how sure it is, and why if it removed nothing."""
    values = checked_frames(frames, (2, 3))
    dehazed = list(_dehazed_frames(values, Estimator(strength, model, device), geometry))
    tissue = np.reshape([frame.tissue for frame in dehazed], values.shape)
    confidence = np.reshape([frame.confidence for frame in dehazed], values.shape)
    return HazeSplit(tissue, values - tissue, confidence, common_reason(f.reason for f in dehazed))


class Dehazer:
    """The causal form of `dehaze`: call it with each frame (row, column) in [0, 1] as it comes.

    It returns the dehazed frame. `last` then holds that frame's `confidence` and `reason` too.
    Without `geometry`, the region is found at the first frame with echoes, and again when eight
    have been seen. Those two calls are slow.
    """

    def __init__(
        self,
        strength: float = 1.0,
        *,
        geometry: Geometry | None = None,
        model: str | Path | None = None,
        device: str = "cpu",
    ) -> None:
        self.geometry, self.estimator = geometry, Estimator(strength, model, device)
        self.reset()

    def reset(self) -> None:
        """Starts a new exam."""
        self.estimator.reset()
        self.last: DehazedFrame | None = None
        self._opening: list[np.ndarray] = []
        self._window: Window | None = None

    def __call__(self, frame: ArrayLike) -> np.ndarray:
        values = checked_frames(frame, (2,))
        if self._opening and values.shape != self._opening[0].shape:
            raise InputError(f"frames were {self._opening[0].shape} until now: reset() first")
        if len(self._opening) < REGION_FRAMES:
            self._opening.append(values.copy())
            if len(self._opening) in (1, REGION_FRAMES):
                self._window = _find_window(np.stack(self._opening), self.geometry) or self._window
        if self._window is None:
            self._opening.clear()
            self.last = _unjudged(values)
        else:
            verdict = self.estimator.step(self._window.square(values))
            self.last = _applied(values, verdict, self._window)
        return self.last.tissue
