"""Dehazing of a stream that is still on its scan lines, such as a line agent's reconstruction."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import Geometry
from sonoloop.errors import InputError
from sonoloop.haze.bmode import DehazedFrame, checked_frames
from sonoloop.haze.estimator import Estimator
from sonoloop.haze.window import SIDE


class LineDehazer:
    """`Dehazer` for frames (depth, line) of `shape`, in [0, 1], whose lines lie as in `geometry`.

    Only the geometry's form matters, not its size or its place. Each call returns the dehazed
    frame as float32 (depth, line), and `last` then holds its `confidence` and `reason` too.
    """

    def __init__(
        self,
        geometry: Geometry,
        shape: tuple[int, int],
        strength: float = 1.0,
        *,
        model: str | Path | None = None,
        device: str = "cpu",
    ) -> None:
        self.geometry, self.shape = geometry, (shape[0], shape[1])
        self.estimator = Estimator(strength, model, device)
        depth, line = (np.linspace(0, 1, size) for size in self.shape)
        places = np.array(geometry.to_picture(depth[:, None], line[None]))
        first, span = places.min((1, 2), keepdims=True), np.ptp(places, (1, 2), keepdims=True)
        self._places = (places - first) / np.maximum(span, 1e-9)  # in the square, from 0 to 1
        rows, columns = first[:, 0] + span[:, 0] * (np.arange(SIDE) + 0.5) / SIDE
        self._to_square = to_picture(geometry, self.shape, rows, columns)
        self.reset()

    def reset(self) -> None:
        """Starts a new exam."""
        self.estimator.reset()
        self.last: DehazedFrame | None = None

    def __call__(self, frame: ArrayLike) -> np.ndarray:
        values = checked_frames(frame, (2,)).astype(np.float32)
        if values.shape != self.shape:
            raise InputError(f"frames must be (depth, line) {self.shape}, not {values.shape}")
        verdict = self.estimator.step(self._to_square(values))
        if not verdict.reason:
            values -= np.minimum(self._on_lines(verdict.haze), values.clip(0))
        confidence = partial(self._on_lines, verdict.confidence)
        self.last = DehazedFrame(values, verdict.reason, confidence)
        return values

    def _on_lines(self, square: np.ndarray) -> np.ndarray:
        return map_coordinates(square, self._places * len(square) - 0.5, order=1, mode="nearest")
