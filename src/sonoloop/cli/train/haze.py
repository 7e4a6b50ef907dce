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

BatchSize = Annotated[int, Option(min=8, max=4096, help="Examples in a batch; a GPU wants more.")]


@app.command("haze")
def haze(
    data: Data,
    validate: Validate = None,
    geometry: GeometryText = None,
    stills: Annotated[
        list[Path] | None, Option(help="Apical stills, each with a mask NAME_gt.png as in CAMUS.")
    ] = None,
    other: Annotated[
        list[Path] | None, Option(help="Recordings of other organs and views, to be left alone.")
    ] = None,
    start: Start = None,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 4,
    steps: Steps = None,
    batch_size: BatchSize = 12,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The B-mode dehazer, from clean loops and hazy ones with a NAME-regions.npz each."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.haze import train_haze

    figures = train_haze(training, data, validate, geometry, start, stills, other, batch_size)
    announce(as_json, figures)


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
    batch_size: BatchSize = 8,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The tissue and haze priors for RF."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.haze import train_haze_rf

    figures = train_haze_rf(training, data, haze, validate, geometry, axes, start, batch_size)
    announce(as_json, figures)
