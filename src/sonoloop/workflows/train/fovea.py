"""Fitting a foveal model to a labelled set."""

from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes
from sonoloop.files.labelled import read_labelled
from sonoloop.fovea.jobs import fit_gaussian, hold_out, network_job
from sonoloop.workflows.train import Training


def train_fovea(
    training: Training, data: Path, model: str = "learned", start: str | None = None
) -> dict[str, Any]:
    """Fits `model` to the set `data`, of which a twelfth is held out."""
    labelled = read_labelled(data, "train")
    if len(labelled.classes) < 2:
        raise InputError(f"{data} needs at least two classes")
    if (np.diff(labelled.labels) >= 0).all():  # in class order, the first twelfth is no sample
        labelled = labelled.part(np.random.default_rng(0).permutation(len(labelled.labels)))
    train, held_out = hold_out(labelled)
    if model == "gaussian":
        write_bytes(path := training.target(f"fovea-{model}"), fit_gaussian(train).dumps())
        return {"model": str(path)}
    files = [data] if data.exists() else []
    return training.run(f"fovea-{model}", lambda: network_job(model, train, held_out, start), files)
