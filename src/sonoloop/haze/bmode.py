"""Dehazing of scan-converted B-mode: a still, a loop, or a live stream."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F

from sonoloop.acoustics.geometry import Geometry, inside
from sonoloop.acoustics.region import find_region
from sonoloop.errors import InputError
from sonoloop.files.pixels import check_size
from sonoloop.haze.estimator import SIDE, HazeEstimator, blur

MAX_STRENGTH = 2.0
SMOOTHING = 1.5  # frames: the deviation of the blur in time that keeps a loop from flickering
REACH = 4  # frames, of that blur
MEMORY = 0.6  # of the last estimate, which does the same for a stream
SHARPNESS = 2.0  # of the log-odds, so that clear tissue is left alone and clear haze goes whole
BOLDNESS = 1.0  # added to the log-odds
SPECKLE = 0.06  # grey level: whatever rises further above the floor is a structure
AT_ONCE = 8
REGION_FRAMES = 8  # that a region is found from


def check_strength(strength: float) -> float:
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"strength must be from 0 to {MAX_STRENGTH:g}, not {strength}")
    return strength


def _checked(frames: ArrayLike, dimensions: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(frames)
    if values.ndim not in dimensions or values.dtype.kind not in "fiub":
        raise InputError(f"frames must be grey, ([time,] row, column), not {values.shape}")
    check_size(*(1, *values.shape)[-3:])
    if not (values.min() >= -1e-5 and values.max() <= 1 + 1e-5):
        raise InputError("frames must lie in [0, 1], without NaN; divide 8-bit values by 255")
    return values if values.dtype.kind == "f" else values.astype(np.float32)


@cache
def _shipped(device: str) -> HazeEstimator:
    return HazeEstimator.load(device=device)


def load_estimator(model: str | Path | HazeEstimator | None, device: str) -> HazeEstimator:
    if isinstance(model, HazeEstimator):
        return model
    return _shipped(device) if model is None else HazeEstimator.load(model, device)


class Window:
    """The imaged region, and the way between it and the estimator's square."""

    def __init__(self, region: np.ndarray) -> None:
        if not region.any():
            raise InputError("the geometry lies outside the picture")
        rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
        self.box = ..., slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        self.region = region[self.box]

    @classmethod
    def find(cls, frames: np.ndarray, geometry: Geometry | None) -> "Window | None":
        """None where `frames` show no echoes."""
        if geometry is None:
            spread = frames[:: max(1, len(frames) // REGION_FRAMES)]
            try:
                geometry = find_region(np.rint(spread * 255).astype(np.uint8))
            except InputError:
                return None
        return cls(inside(geometry, (frames.shape[1], frames.shape[2])))

    def square(self, frames: Iterable[np.ndarray]) -> Tensor:
        """(time, SIDE, SIDE) in [0, 1], from frames in [0, 1] or of bytes."""
        squares = []
        for frame in frames:
            cropped = torch.from_numpy(
                (frame[self.box] * self.region).astype(np.float32, copy=False)
            )
            small = F.interpolate(
                cropped[None, None], (SIDE, SIDE), mode="bilinear", antialias=True
            )
            squares.append(small[0, 0] / _white(frame))
        return torch.stack(squares)

    def subtract(self, frame: np.ndarray, haze: np.ndarray) -> np.ndarray:
        """`frame` less `haze` (SIDE, SIDE), and never below black."""
        rounding = 0.5 if frame.dtype == np.uint8 else 0
        small = torch.from_numpy(haze * _white(frame) + rounding)[None, None]
        full = F.interpolate(small, self.region.shape, mode="bilinear")[0, 0].clamp_(
            max=_white(frame)
        )
        removed = np.minimum(full.numpy().astype(frame.dtype, copy=False), frame[self.box].clip(0))
        removed *= self.region
        result = frame.copy()
        result[self.box] -= removed
        return result


def _white(frame: np.ndarray) -> int:
    return 255 if frame.dtype == np.uint8 else 1


@torch.inference_mode()
def _estimate(estimator: HazeEstimator, squares: Tensor) -> np.ndarray:
    """The floor, and the share of it that is haze: (time, 2, SIDE, SIDE)."""
    level, odds = estimator(squares.to(estimator.device))
    # The floor runs along the bottom of the haze's speckle, whose mean is a little higher.
    level = level + blur((squares.to(level) - level).clamp(0, SPECKLE), 3.0)
    return torch.stack([level, (SHARPNESS * odds + BOLDNESS).sigmoid()], 1).numpy(force=True)


def dehaze_frames(
    frames: Iterable[np.ndarray], window: Window, estimator: HazeEstimator, strength: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame and its dehazed form. Only the few frames that the smoothing spans are held."""
    source, waiting = iter(frames), deque[np.ndarray]()
    estimates = np.empty((0, 2, SIDE, SIDE), np.float32)  # of some frames done, then the waiting
    while (batch := list(islice(source, AT_ONCE))) or waiting:
        if batch:
            waiting.extend(batch)
            fresh = _estimate(estimator, window.square(batch))
            estimates = np.concatenate([estimates[-2 * REACH :], fresh])
        smoothing = gaussian_filter1d(
            np.eye(len(estimates), dtype=np.float32), SMOOTHING, 0, radius=REACH
        )
        while len(waiting) > (REACH if batch else 0):
            level, share = np.einsum("t,tcij->cij", smoothing[-len(waiting)], estimates)
            frame = waiting.popleft()
            yield frame, window.subtract(frame, np.float32(strength) * level * share)


def dehaze(
    frames: ArrayLike,
    strength: float = 1.0,
    *,
    geometry: Geometry | None = None,
    model: str | Path | HazeEstimator | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Removes haze from `frames`, (time, row, column) or (row, column), in [0, 1].

    Pixels outside the imaged region stay as they were, as does a picture that has no such
    region. The region is found, unless `geometry` gives it. `strength` 0 changes nothing.
    """
    values = _checked(frames, (2, 3))
    loop = values.reshape(-1, *values.shape[-2:])
    if not check_strength(strength) or (window := Window.find(loop, geometry)) is None:
        return values.copy()
    result = np.empty_like(loop)
    for time, (_, clear) in enumerate(
        dehaze_frames(loop, window, load_estimator(model, device), strength)
    ):
        result[time] = clear
    return result.reshape(values.shape)


class Dehazer:
    """The causal form of `dehaze`: call it with each frame (row, column) as it comes.

    Without `geometry`, the region is found at the first frame with echoes, and again when eight
    have been seen. Those two calls are slow.
    """

    def __init__(
        self,
        strength: float = 1.0,
        *,
        geometry: Geometry | None = None,
        model: str | Path | HazeEstimator | None = None,
        device: str = "cpu",
    ) -> None:
        self.strength, self.geometry = check_strength(strength), geometry
        self.estimator = load_estimator(model, device)
        self.reset()

    def reset(self) -> None:
        """Starts a new exam."""
        self._opening: list[np.ndarray] = []
        self._window: Window | None = None
        self._estimate: np.ndarray | None = None

    def __call__(self, frame: ArrayLike) -> np.ndarray:
        values = _checked(frame, (2,))
        if self._opening and values.shape != self._opening[0].shape:
            raise InputError(f"frames were {self._opening[0].shape} until now: reset() first")
        if len(self._opening) < REGION_FRAMES:
            self._opening.append(values.copy())
            if len(self._opening) in (1, REGION_FRAMES):
                self._window = Window.find(np.stack(self._opening), self.geometry) or self._window
        if self._window is None:
            self._opening.clear()
            return values.copy()
        estimate = _estimate(self.estimator, self._window.square(values[None]))
        if self._estimate is not None:
            estimate = MEMORY * self._estimate + (1 - MEMORY) * estimate
        self._estimate = estimate
        return self._window.subtract(values, np.float32(self.strength) * estimate[0].prod(0))
