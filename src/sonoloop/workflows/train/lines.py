"""Fitting the line models to recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoloop.files.collection import list_stills, load_recording, split
from sonoloop.lines.training.jobs import line_job
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training


def train_line_model(
    kind: str,
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    stills: Sequence[Path] | None = None,
    geometry: str | None = None,
    start: str | None = None,
    frames: int = 4,
) -> dict[str, Any]:
    """Fits a `kind` model to the recordings in `data`, new or from the weights `start`."""
    files, held_out = split(data, validate)
    pictures = list_stills(stills or [])

    def build() -> Job[Any]:
        train = [load_recording(path, geometry) for path in files]
        train += [load_recording(path) for path in pictures]
        unseen = [load_recording(path, geometry) for path in held_out]
        return line_job(kind, start, train, unseen, frames)

    return training.run(kind, build, files + pictures)
