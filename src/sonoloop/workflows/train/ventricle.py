"""Fitting the ventricle's segmenter to stills with masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.collection import list_files, list_stills, load_recording, split
from sonoloop.lines.tasks.ventricle import Segmenter
from sonoloop.lines.training.outlines import label_loop, load_outlined, segmenter_job
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training


def train_ventricle(
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    start: str | None = None,
    loops: Sequence[Path] | None = None,
    geometry: str | None = None,
) -> dict[str, Any]:
    """Fits the segmenter. `loops` have no masks: the model `start` labels them."""
    files, held_out = split(data, validate, list_stills)
    if (unmarked := list_files(loops or [])) and start is None:
        raise InputError("--loops needs --from: a trained segmenter must label them")

    def build() -> Job[Any]:
        seen, unseen = (load_outlined(paths) for paths in (files, held_out))
        segmenter = Segmenter.for_training(start)
        labelled = [label_loop(segmenter, load_recording(path, geometry)) for path in unmarked]
        return segmenter_job(segmenter, seen, unseen, labelled)

    return training.run("ventricle", build, files + unmarked)
