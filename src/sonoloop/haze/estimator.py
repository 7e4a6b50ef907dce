"""Runs the B-mode haze estimator without PyTorch, and steadies it over time."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonoloop.errors import InputError
from sonoloop.haze.window import Window
from sonoloop.networks.runtime import load_network

if TYPE_CHECKING:
    from sonoloop.haze.network import HazeEstimator

MAX_STRENGTH = 2.0
SMOOTHING = 1.5  # frames: the deviation of the blur in time that keeps a loop from flickering
REACH = 4  # frames, of that blur
MEMORY = 0.6  # of the last estimate, which does the same for a stream
AT_ONCE = 8  # frames in one call of the network
FAINTEST = 0.5 / 255  # grey level: less haze than this changes no displayed pixel
UNRESOLVED = 0.5  # the confidence below which a pixel is marked

NO_STRENGTH = "the strength is 0"
NO_REGION = "no imaged region was found"
NO_HEART = (
    "it does not look like an apical view of a heart, where alone haze can be told from tissue"
)
NO_HAZE = "no haze could be told from tissue"


class Verdict(NamedTuple):
    """What the estimator made of one frame. The maps are squares that span the imaged region."""

    haze: np.ndarray  # the grey level to subtract
    confidence: np.ndarray  # from 0 to 1; all 0 if the frame was not judged
    reason: str | None  # why nothing is subtracted, if so


def check_strength(strength: float) -> float:
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"strength must be from 0 to {MAX_STRENGTH:g}, not {strength}")
    return strength


def _definition() -> "type[HazeEstimator]":
    from sonoloop.haze.network import HazeEstimator

    return HazeEstimator


class Estimator:
    """The model in the file `model`, or the shipped one. `haze.network` defines its two stages."""

    def __init__(self, strength: float, model: str | Path | None, device: str) -> None:
        self.strength = check_strength(strength)
        self.network = load_network("haze", model, _definition)
        # The network of format 1, which had no view classifier, lives on as graphs for a CPU alone.
        if device != "cpu" and any(name.startswith("view.") for name in self.network.file.weights):
            self.network = load_network("haze", model, _definition, device)
        self.reset()

    def reset(self) -> None:
        """Forgets the frames that `step` has seen."""
        self._estimate: np.ndarray | None = None

    def step(self, square: np.ndarray) -> Verdict:
        """Judges the next frame of a stream, (SIDE, SIDE), from it and the earlier ones."""
        estimate = self._propose(square[None])
        if self._estimate is not None:
            estimate = MEMORY * self._estimate + (1 - MEMORY) * estimate
        self._estimate = estimate
        return self._resolve(square[None], estimate)[0]

    def loop(
        self, frames: Iterable[np.ndarray], window: Window
    ) -> Iterator[tuple[np.ndarray, Verdict]]:
        """Each frame and its verdict, from the frames on both sides. Only a few are ever held."""
        source, waiting = iter(frames), deque[tuple[np.ndarray, np.ndarray]]()
        estimates: list[np.ndarray] = []  # of some frames that are done, and then of the waiting
        while (batch := list(islice(source, AT_ONCE))) or waiting:
            if batch:
                squares = np.stack([window.square(frame) for frame in batch])
                waiting.extend(zip(batch, squares, strict=True))
                estimates = [*estimates[-2 * REACH :], *self._propose(squares)]
            if (ready := len(waiting) - (REACH if batch else 0)) <= 0:
                continue
            eye = np.eye(len(estimates), dtype=np.float32)
            weights = gaussian_filter1d(eye, SMOOTHING, 0, radius=REACH)[-len(waiting) :][:ready]
            done, squares = zip(*(waiting.popleft() for _ in range(ready)), strict=True)
            steady = np.einsum("nt,tcij->ncij", weights, estimates)
            yield from zip(done, self._resolve(np.stack(squares), steady), strict=True)

    def _propose(self, squares: np.ndarray) -> np.ndarray:
        return self.network.function("estimate")(images=np.ascontiguousarray(squares))["estimate"]

    def _resolve(self, squares: np.ndarray, estimates: np.ndarray) -> list[Verdict]:
        maps = self.network.function("resolve")(
            images=np.ascontiguousarray(squares),
            estimate=estimates,
            strength=np.array([self.strength], np.float32),
        )
        return [
            Verdict(haze, confidence, self._reason(haze, heart))
            for haze, confidence, heart in zip(
                maps["haze"], maps["confidence"], maps["heart"], strict=True
            )
        ]

    def _reason(self, haze: np.ndarray, heart: float) -> str | None:
        if not self.strength:
            return NO_STRENGTH
        if not heart:
            return NO_HEART
        return NO_HAZE if haze.max() < FAINTEST else None
