"""Fitting the dehazers to recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoloop.files.collection import list_files, list_stills, split
from sonoloop.haze.network import HazeEstimator
from sonoloop.haze.rf_priors import RFPriors
from sonoloop.haze.training.bmode import bmode_job
from sonoloop.haze.training.examples import read_examples
from sonoloop.haze.training.rf import haze_frames, rf_job, tissue_frames
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training


def train_haze(
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    geometry: str | None = None,
    start: str | None = None,
    stills: Sequence[Path] | None = None,
    others: Sequence[Path] | None = None,
    batch: int = 12,
) -> dict[str, Any]:
    """Fits the B-mode dehazer to the apical loops in `data`, with `batch` scenes a step.

    `stills` are apical pictures, each with a mask NAME_gt.png. `others` are recordings of other
    organs and views, which the dehazer learns to leave alone. A tenth of each is held out.
    """
    loops = split(data, validate)
    pictures = split(stills, None, list_stills) if stills else ([], [])
    unlike = split(others, None) if others else ([], [])

    def build() -> Job[Any]:
        seen, unseen = (
            read_examples(*paths, geometry) for paths in zip(loops, pictures, unlike, strict=True)
        )
        return bmode_job(HazeEstimator.for_training(start), seen, unseen, batch)

    return training.run("haze", build, loops[0] + pictures[0] + unlike[0])


def train_haze_rf(
    training: Training,
    data: Sequence[Path],
    haze: Sequence[Path] | None = None,
    validate: Sequence[Path] | None = None,
    geometry: str | None = None,
    axes: str | None = None,
    start: str | None = None,
    batch: int = 8,
) -> dict[str, Any]:
    """Fits the tissue and haze priors for RF, with `batch` patches of each a step."""
    files, held_out = split(data, validate)
    hazes = list_files(haze or [])

    def build() -> Job[Any]:
        seen, unseen = (tissue_frames(paths, geometry, axes) for paths in (files, held_out))
        return rf_job(RFPriors.for_training(start), seen, haze_frames(hazes, axes), unseen, batch)

    return training.run("haze-rf", build, files + hazes)
