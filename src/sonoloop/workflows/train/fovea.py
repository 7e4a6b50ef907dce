"""Fitting a foveal model to a labelled set."""

from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes
from sonoloop.files.labelled import read_labelled
from sonoloop.fovea.gaussian import fit_gaussian
from sonoloop.fovea.training.jobs import network_job
from sonoloop.workflows.train import Training


def train_fovea(
    training: Training,
    data: Path,
    model: str = "learned",
    start: str | None = None,
    extra: Path | None = None,
    batch_size: int = 384,
) -> dict[str, Any]:
    """Fits `model` to the set `data`, of which a twelfth is held out.

    `extra` is a second set. Its images of a class that `data` lacks teach "none of these".
    """
    labelled = read_labelled(data, "train")
    if len(labelled.classes) < 2:
        raise InputError(f"{data} needs at least two classes")
    if extra is not None and model != "learned":
        raise InputError("--extra is for the learned model, the only one that can decline an image")
    train, held_out = labelled.hold_out()
    if model == "gaussian":
        write_bytes(path := training.target(f"fovea-{model}"), fit_gaussian(*train).file.dumps())
        return {"model": str(path)}
    rows, columns = train.images.shape[1:]
    more = None if extra is None else read_labelled(extra, "train", (rows, columns))
    return training.run(
        f"fovea-{model}",
        lambda: network_job(model, train, held_out, start, more, batch_size),
        [path for path in (data, extra) if path and path.exists()],
    )
