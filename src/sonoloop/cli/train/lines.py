"""The training commands of the line models."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from sonoloop.cli.common import Device, GeometryText, Json, Overwrite, Seed
from sonoloop.cli.train.common import (
    Batches,
    Data,
    Out,
    Start,
    Steps,
    Validate,
    announce,
    app,
    progress_printer,
)
from sonoloop.workflows.train import USUAL_FOLDER, Training

MINUTES = {"neural": 40, "diffusion": 15, "sampler": 5, "smoother": 20, "kalman": 1}


@app.command("neural", help="The default line model, trained in the closed loop.")
@app.command("diffusion", help="The paper's prior over consecutive frames.")
@app.command("sampler", help="The network behind the default model's samples.")
@app.command("smoother", help="The network behind the default model's hindsight.")
@app.command("kalman", help="The covariances of the Kalman line model.")
def line_model(
    context: Context,
    data: Data,
    validate: Validate = None,
    stills: Annotated[
        list[Path] | None, Option(help="A folder of single pictures, set in motion.")
    ] = None,
    others: Annotated[
        Path | None,
        Option(help="Recordings of other views: a folder, or a JSON list of their geometries."),
    ] = None,
    geometry: GeometryText = None,
    start: Start = None,
    frames: Annotated[int, Option(min=1, max=16, help="Frames that a diffusion prior spans.")] = 4,
    line_filter: Annotated[
        Path | None,
        Option("--filter", help="The filter that a sampler or smoother serves; by default ours."),
    ] = None,
    out: Out = USUAL_FOLDER,
    minutes: Annotated[
        float | None, Option(min=0.001, help="Time limit; by default, one that suits the kind.")
    ] = None,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """One function serves the five kinds, since they take the same options."""
    kind = str(context.info_name)
    minutes = minutes or MINUTES[kind]
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.lines import train_line_model

    announce(
        as_json,
        train_line_model(
            kind, training, data, validate, stills, geometry, start, frames, others, line_filter
        ),
    )
