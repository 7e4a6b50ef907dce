"""Dehazing whole files, a stretch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sonoloop.files.pixels import to_bytes
from sonoloop.files.survey import Survey
from sonoloop.haze.bmode import REACH, dehaze, load_estimator
from sonoloop.haze.rf import PEAK, RFPriors, dehaze_rf, log_envelope

STRETCH = 32  # frames


class Split(NamedTuple):
    """One frame."""

    tissue: np.ndarray
    haze: np.ndarray
    pictures: tuple[np.ndarray, ...]  # uint8 B-mode of the original, the tissue and the haze
    seconds: float


def split_bmode(
    recording: Survey, strength: float = 1.0, model: Path | None = None, device: str = "cpu"
) -> Iterator[Split]:
    """Gives what `dehaze` would for the whole recording, blanked outside the imaged region."""
    estimator = load_estimator(model, device)
    frames = (frame * recording.usable for frame in recording.cine.frames())
    held: list[np.ndarray] = []
    for first in range(0, recording.length, STRETCH):
        # REACH frames on either side make the smoothing in time the same as over the whole.
        before = min(first, REACH)
        held += islice(frames, before + STRETCH + REACH - len(held))
        start = perf_counter()
        clear = dehaze(
            np.stack(held) / np.float32(255), strength, geometry=recording.geometry, model=estimator
        )
        seconds = (perf_counter() - start) / len(held)
        for original, result in islice(zip(held, clear, strict=True), before, before + STRETCH):
            tissue = to_bytes(result, 0, 1)
            haze = original - tissue
            yield Split(tissue, haze, (original, tissue, haze), seconds)
        del clear
        held = held[before + STRETCH - REACH :]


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
