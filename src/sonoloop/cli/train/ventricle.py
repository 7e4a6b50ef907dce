"""The training commands of the ventricle's segmenter and view check."""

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

Loops = Annotated[
    list[Path] | None, Option(help="Apical loops, without masks. --geometry is theirs.")
]
BatchSize = Annotated[int, Option(min=1, max=4096, help="Pictures in a batch.")]


@app.command("ventricle")
def ventricle(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Stills, each with a mask NAME_gt.png.")
    ],
    validate: Validate = None,
    start: Start = None,
    loops: Loops = None,
    geometry: GeometryText = None,
    batch_size: BatchSize = 10,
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

    announce(as_json, train_ventricle(training, data, validate, start, loops, geometry, batch_size))


@app.command("view")
def view(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Apical four-chamber stills.")],
    views: Annotated[
        Path, Option(help='Other views, as JSON: {"a.mp4": {"view": "lung", "geometry": "..."}}.')
    ],
    validate: Validate = None,
    start: Start = None,
    loops: Loops = None,
    geometry: GeometryText = None,
    batch_size: BatchSize = 32,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 4,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The ventricle task's check that the view is apical."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.ventricle import train_view

    figures = train_view(training, data, views, validate, start, loops, geometry, batch_size)
    announce(as_json, figures)
