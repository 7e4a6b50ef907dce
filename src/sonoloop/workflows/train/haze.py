"""Fitting the dehazers to recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoloop.files.collection import list_files, split
from sonoloop.haze.estimator import HazeEstimator
from sonoloop.haze.lessons import bmode_job, load_lessons
from sonoloop.haze.priors import haze_frames, rf_job, tissue_frames
from sonoloop.haze.rf import RFPriors
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training


def train_haze(
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    geometry: str | None = None,
    start: str | None = None,
) -> dict[str, Any]:
    """Fits the B-mode dehazer."""
    files, held_out = split(data, validate)

    def build() -> Job[Any]:
        lessons = (load_lessons(paths, geometry) for paths in (files, held_out))
        return bmode_job(HazeEstimator.for_training(start), *lessons)

    return training.run("haze", build, files)


def train_haze_rf(
    training: Training,
    data: Sequence[Path],
    haze: Sequence[Path] | None = None,
    validate: Sequence[Path] | None = None,
    geometry: str | None = None,
    axes: str | None = None,
    start: str | None = None,
) -> dict[str, Any]:
    """Fits the tissue and haze priors for RF."""
    files, held_out = split(data, validate)
    hazes = list_files(haze or [])

    def build() -> Job[Any]:
        seen, unseen = (tissue_frames(paths, geometry, axes) for paths in (files, held_out))
        return rf_job(RFPriors.for_training(start), seen, haze_frames(hazes, axes), unseen)

    return training.run("haze-rf", build, files + hazes)
