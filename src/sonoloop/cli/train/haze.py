"""The training commands of the dehazers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli.common import Axes, Device, GeometryText, Json, Overwrite, Seed
from sonoloop.cli.train.common import (
    Batches,
    Data,
    Minutes,
    Out,
    Start,
    Steps,
    Validate,
    announce,
    app,
    progress_printer,
)
from sonoloop.workflows.train import USUAL_FOLDER, Training


@app.command("haze")
def haze(
    data: Data,
    validate: Validate = None,
    geometry: GeometryText = None,
    start: Start = None,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 4,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The B-mode dehazer, from clean loops and hazy ones with a NAME-regions.npz each."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.haze import train_haze

    announce(as_json, train_haze(training, data, validate, geometry, start))


@app.command("haze-rf")
def haze_rf(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Haze-free RF, or B-mode to simulate it from.")
    ],
    haze: Annotated[
        list[Path] | None, Option(help="RF of haze alone; by default it is simulated.")
    ] = None,
    validate: Validate = None,
    geometry: GeometryText = None,
    axes: Axes = None,
    start: Start = None,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 5,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The tissue and haze priors for RF."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.haze import train_haze_rf

    announce(as_json, train_haze_rf(training, data, haze, validate, geometry, axes, start))
