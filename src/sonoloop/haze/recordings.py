"""Dehazing whole files, a frame at a time."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import inside
from sonoloop.files.pixels import to_bytes
from sonoloop.files.survey import Survey
from sonoloop.haze.estimator import NO_HAZE, NO_STRENGTH, Estimator
from sonoloop.haze.window import Window


class Split(NamedTuple):
    """One frame of a file.

    Attributes:
        arrays: The results by name: `dehazed`, `haze` and, for B-mode, `confidence`.
        pictures: Uint8 B-mode of the original, the tissue and the haze.
        confidence: A small map in [0, 1] that spans the imaged region, if the frame was judged.
        reason: Why nothing was removed, if so.
        seconds: The time that dehazing took, without reading the file.
    """

    arrays: dict[str, np.ndarray]
    pictures: tuple[np.ndarray, np.ndarray, np.ndarray]
    confidence: np.ndarray | None
    reason: str | None
    seconds: float


def window_of(recording: Survey) -> Window:
    return Window(inside(recording.geometry, recording.usable.shape))


def split_bmode(recording: Survey, estimator: Estimator) -> Iterator[Split]:
    """Gives what `split_haze` would for the whole recording, in bytes, and blanked."""
    window, reading = window_of(recording), 0.0

    def frames() -> Iterator[np.ndarray]:
        nonlocal reading
        start = perf_counter()
        for frame in recording.frames():
            reading += perf_counter() - start
            yield frame
            start = perf_counter()

    usable, start = recording.usable.view(np.uint8), perf_counter()
    for original, verdict in estimator.loop(frames(), window):
        tissue = original if verdict.reason else window.subtract(original, verdict.haze)
        seconds, reading = perf_counter() - start - reading, 0.0
        haze = original - tissue
        confidence = window.spread(255 * verdict.confidence + 0.5, np.uint8)
        confidence *= usable
        arrays = {"dehazed": tissue, "haze": haze, "confidence": confidence}
        judged = verdict.confidence if verdict.confidence.any() else None
        yield Split(arrays, (original, tissue, haze), judged, verdict.reason, seconds)
        start = perf_counter()


def split_rf(
    rf: np.ndarray, strength: float, model: str | Path | None, seed: int, device: str
) -> Iterator[Split]:
    """Every frame of `rf` (time, sample, line) gets the same noise, so that none flickers."""
    from sonoloop.haze.rf import PEAK, dehaze_rf, load_priors, log_envelope

    priors = load_priors(model, device)
    peak = float(np.percentile(abs(rf[0].astype(float)), PEAK))
    for frame in rf:
        start = perf_counter()
        tissue, haze = dehaze_rf(frame, strength, model=priors, seed=seed)
        seconds = perf_counter() - start
        before, after, removed = (
            to_bytes(log_envelope(x, peak), 0, 1) for x in (frame, tissue, haze)
        )
        reason = None if haze.any() else NO_HAZE if strength else NO_STRENGTH
        arrays = {"dehazed": tissue, "haze": haze}
        yield Split(arrays, (before, after, removed), None, reason, seconds)
