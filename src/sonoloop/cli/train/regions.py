"""The training command of the region finder and the text finder."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sonoloop.cli.common import Device, Json, Overwrite, Seed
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
from sonoloop.errors import InputError
from sonoloop.workflows.train import USUAL_FOLDER, Training


@app.command("regions")
def regions(
    data: Data,
    text: Annotated[bool, Option("--text", help="Train the text finder instead.")] = False,
    known: Annotated[
        list[str] | None,
        Option(metavar="PATH@GEOMETRY", help="The geometry of a file or folder of DATA."),
    ] = None,
    fonts: Annotated[list[Path] | None, Option(help="More fonts, or folders of them.")] = None,
    screens: Annotated[int, Option(min=1, max=512, help="Screens in a batch.")] = 64,
    validate: Validate = None,
    start: Start = None,
    out: Out = USUAL_FOLDER,
    minutes: Minutes = 10,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The finder of imaged regions, or of text. It learns from made-up screens, without labels."""
    training = Training(out, minutes, steps, batches, seed, device, overwrite, progress_printer())
    from sonoloop.workflows.train.regions import train_finder

    if any("@" not in item for item in known or []):
        raise InputError("write --known as PATH@GEOMETRY")
    given = {Path(path): form for path, _, form in (item.rpartition("@") for item in known or [])}
    kind = "text" if text else "regions"
    announce(
        as_json, train_finder(training, kind, data, validate, start, given, fonts or [], screens)
    )
