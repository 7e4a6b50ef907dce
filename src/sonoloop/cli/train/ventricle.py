"""The training command of the ventricle's segmenter."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli.common import Device, GeometryText, Json, Overwrite, Seed
from sonoloop.cli.train.common import (
    Batches,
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


@app.command("ventricle")
def ventricle(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Stills, each with a mask NAME_gt.png.")
    ],
    validate: Validate = None,
    start: Start = None,
    loops: Annotated[
        list[Path] | None, Option(help="Loops without masks, for the --from model to label.")
    ] = None,
    geometry: GeometryText = None,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 4,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The left ventricle's segmenter. In a mask, the ventricle has the value 1."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.ventricle import train_ventricle

    announce(as_json, train_ventricle(training, data, validate, start, loops, geometry))
