"""Dehazing of scan-converted B-mode: a still, a loop, or a live stream."""

from functools import cache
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

    def square(self, frames: np.ndarray) -> Tensor:
        cropped = torch.from_numpy((frames[self.box] * self.region).astype(np.float32, copy=False))
        return F.interpolate(cropped[None], (SIDE, SIDE), mode="bilinear", antialias=True)[0]

    def subtract(self, frames: np.ndarray, haze: np.ndarray) -> np.ndarray:
        full = F.interpolate(torch.from_numpy(haze)[None], self.region.shape, mode="bilinear")
        result = frames.copy()
        result[self.box] -= np.minimum(full[0].numpy() * self.region, frames[self.box].clip(0))
        return result


@torch.inference_mode()
def _estimate(estimator: HazeEstimator, squares: Tensor) -> np.ndarray:
    """The floor, and the share of it that is haze: (time, 2, SIDE, SIDE)."""
    level, odds = estimator(squares.to(estimator.device))
    # The floor runs along the bottom of the haze's speckle, whose mean is a little higher.
    level = level + blur((squares.to(level) - level).clamp(0, SPECKLE), 3.0)
    return torch.stack([level, (SHARPNESS * odds + BOLDNESS).sigmoid()], 1).numpy(force=True)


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
    estimator = load_estimator(model, device)
    parts = [slice(start, start + AT_ONCE) for start in range(0, len(loop), AT_ONCE)]
    estimates = np.concatenate([_estimate(estimator, window.square(loop[part])) for part in parts])
    haze = np.float32(strength) * gaussian_filter1d(estimates, SMOOTHING, 0, radius=REACH).prod(1)
    result = np.empty_like(loop)
    for part in parts:
        result[part] = window.subtract(loop[part], haze[part])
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
        return self._window.subtract(values[None], np.float32(self.strength) * estimate.prod(1))[0]
