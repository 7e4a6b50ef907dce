"""Dehazing whole files, a frame at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import inside
from sonoloop.files.pixels import to_bytes
from sonoloop.files.survey import Survey
from sonoloop.haze.bmode import Window, check_strength, dehaze_frames, load_estimator
from sonoloop.haze.rf import PEAK, RFPriors, dehaze_rf, log_envelope


class Split(NamedTuple):
    """One frame."""

    tissue: np.ndarray
    haze: np.ndarray
    #: uint8 B-mode of the original, the tissue, and the haze if that is not their difference.
    pictures: tuple[np.ndarray, ...]
    seconds: float


def split_bmode(
    recording: Survey, strength: float = 1.0, model: Path | None = None, device: str = "cpu"
) -> Iterator[Split]:
    """Gives what `dehaze` would for the whole recording, blanked outside the imaged region."""
    window = Window(inside(recording.geometry, recording.usable.shape))
    usable, reading = recording.usable.astype(np.uint8), 0.0

    def frames() -> Iterator[np.ndarray]:
        nonlocal reading
        start = perf_counter()
        for frame in recording.cine.frames():
            blanked = frame * usable
            reading += perf_counter() - start
            yield blanked
            start = perf_counter()

    pairs = dehaze_frames(frames(), window, load_estimator(model, device), check_strength(strength))
    start = perf_counter()
    for original, tissue in pairs:
        seconds, reading = perf_counter() - start - reading, 0.0
        yield Split(tissue, original - tissue, (original, tissue), seconds)
        start = perf_counter()


def dehazed(recording: Survey, device: str = "cpu") -> Survey:
    """The same recording, with its frames dehazed as they are read."""
    cine = replace(
        recording.cine, frames=lambda: (s.tissue for s in split_bmode(recording, device=device))
    )
    return replace(recording, cine=cine)


def split_rf(
    rf: np.ndarray,
    strength: float = 1.0,
    model: Path | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> Iterator[Split]:
    """Every frame of `rf` (time, sample, line) gets the same noise, so that none flickers."""
    priors = RFPriors.load(model, device)
    peak = float(np.percentile(abs(rf[0].astype(float)), PEAK))
    for frame in rf:
        start = perf_counter()
        tissue, haze = dehaze_rf(frame, strength, model=priors, seed=seed)
        seconds = perf_counter() - start
        pictures = (to_bytes(log_envelope(x, peak), 0, 1) for x in (frame, tissue, haze))
        yield Split(tissue, haze, tuple(pictures), seconds)
