"""The training command of the foveal models."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sonoloop.cli.common import Device, Json, Overwrite, Seed
from sonoloop.cli.train.common import (
    Batches,
    Minutes,
    Out,
    Start,
    Steps,
    announce,
    app,
    progress_printer,
)
from sonoloop.workflows.train import USUAL_FOLDER, Training


@app.command("fovea")
def fovea(
    data: Annotated[
        Path, Argument(help="idx files, an .npz, a folder for each class, or 'mnist'.")
    ],
    model: Annotated[
        Literal["learned", "cnn", "gaussian"], Option(help="What to fit.")
    ] = "learned",
    start: Start = None,
    extra: Annotated[
        Path | None,
        Option(help="A second set. Its classes that DATA lacks teach the answer 'none of these'."),
    ] = None,
    batch_size: Annotated[int, Option(min=2, max=65536, help="Images in a batch.")] = 384,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 10,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """A foveal model, from a labelled set. A twelfth of it is held out."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.fovea import train_fovea

    announce(as_json, train_fovea(training, data, model, start, extra, batch_size))
