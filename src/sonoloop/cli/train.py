"""`sonoloop train`: one command for each kind of model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli.common import Axes, GeometryText, finish, tracked
from sonoloop.cli.training import Session, trains
from sonoloop.cli.training import app as app
from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes

if TYPE_CHECKING:
    from sonoloop.training.fit import Job

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Recordings, or folders of them.")]
Validate = Annotated[
    list[Path] | None,
    Option(help="Held-out data; by default a tenth of the patients is set aside."),
]
Stills = Annotated[list[Path] | None, Option(help="A folder of single pictures, set in motion.")]
Start = Annotated[
    str | None, Option("--from", help="Weights to fine-tune: a file, or 'default' for ours.")
]


def _line_command(kind: str, summary: str, default_minutes: float) -> None:
    @trains(kind, default_minutes, summary)
    def command(
        session: Session,
        data: Data,
        validate: Validate = None,
        stills: Stills = None,
        geometry: GeometryText = None,
        start: Start = None,
        frames: Annotated[
            int, Option(min=1, max=16, hidden=kind != "diffusion", help="Frames that it spans.")
        ] = 4,
    ) -> None:
        from sonoloop.files.collection import list_stills, load_recording, split

        files, held_out = split(data, validate)
        pictures = list_stills(stills or [])

        def build() -> "Job[Any]":
            from sonoloop.lines.training.jobs import line_job

            train = [load_recording(path, geometry) for path in tracked(files, "Reading loops")]
            train += [load_recording(path) for path in tracked(pictures, "Reading stills")]
            unseen = [load_recording(path, geometry) for path in held_out]
            return line_job(kind, start, train, unseen, frames)

        session.run(kind, build, files + pictures)


_line_command("neural", "The default line model, trained in the closed loop.", 40)
_line_command("diffusion", "The paper's prior over consecutive frames.", 15)
_line_command("sampler", "The network behind the default model's samples.", 5)
_line_command("kalman", "The covariances of the Kalman line model.", 1)


@trains("haze", 4)
def _haze(
    session: Session,
    data: Data,
    validate: Validate = None,
    geometry: GeometryText = None,
    start: Start = None,
) -> None:
    """The B-mode dehazer, from clean loops and hazy ones with a NAME-regions.npz each."""
    from sonoloop.files.collection import split

    files, held_out = split(data, validate)

    def build() -> "Job[Any]":
        from sonoloop.haze.estimator import HazeEstimator
        from sonoloop.haze.lessons import bmode_job, load_lessons

        lessons = (load_lessons(paths, geometry) for paths in (files, held_out))
        return bmode_job(HazeEstimator.for_training(start), *lessons)

    session.run("haze", build, files)


@trains("haze-rf", 5)
def _haze_rf(
    session: Session,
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
) -> None:
    """The tissue and haze priors for RF."""
    from sonoloop.files.collection import list_files, split

    files, held_out = split(data, validate)
    hazes = list_files(haze or [])

    def build() -> "Job[Any]":
        from sonoloop.haze.priors import haze_frames, rf_job, tissue_frames
        from sonoloop.haze.rf import RFPriors

        seen, unseen = (tissue_frames(paths, geometry, axes) for paths in (files, held_out))
        return rf_job(RFPriors.for_training(start), seen, haze_frames(hazes, axes), unseen)

    session.run("haze-rf", build, files + hazes)


@trains("fovea", 10)
def _fovea(
    session: Session,
    data: Annotated[
        Path, Argument(help="idx files, an .npz, a folder for each class, or 'mnist'.")
    ],
    model: Annotated[
        Literal["learned", "cnn", "gaussian"], Option(help="What to fit.")
    ] = "learned",
    start: Start = None,
) -> None:
    """A foveal model, from a labelled set. A twelfth of it is held out."""
    import numpy as np

    from sonoloop.files.labelled import read_labelled
    from sonoloop.fovea.jobs import fit_gaussian, hold_out, network_job

    labelled = read_labelled(data, "train")
    if len(labelled.classes) < 2:
        raise InputError(f"{data} needs at least two classes")
    if (np.diff(labelled.labels) >= 0).all():  # in class order, the first twelfth is no sample
        labelled = labelled.part(np.random.default_rng(0).permutation(len(labelled.labels)))
    train, held_out = hold_out(labelled)
    if model == "gaussian":
        write_bytes(path := session.target(f"fovea-{model}"), fit_gaussian(train).dumps())
        finish(session.as_json, {"model": str(path)}, f"Wrote {path}")
    else:
        session.run(
            f"fovea-{model}",
            lambda: network_job(model, train, held_out, start),
            [data] if data.exists() else [],
        )


@trains("ventricle", 4)
def _ventricle(
    session: Session,
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Stills, each with a mask NAME_gt.png.")
    ],
    validate: Validate = None,
    start: Start = None,
    loops: Annotated[
        list[Path] | None, Option(help="Loops without masks, for the --from model to label.")
    ] = None,
    geometry: GeometryText = None,
) -> None:
    """The left ventricle's segmenter. In a mask, the ventricle has the value 1."""
    from sonoloop.files.collection import list_files, list_stills, load_recording, split

    files, held_out = split(data, validate, list_stills)
    if (unmarked := list_files(loops or [])) and start is None:
        raise InputError("--loops needs --from: a trained segmenter must label them")

    def build() -> "Job[Any]":
        from sonoloop.lines.tasks.ventricle import Segmenter
        from sonoloop.lines.training.outlines import label_loop, load_outlined, segmenter_job

        seen, unseen = (load_outlined(tracked(paths, "Reading")) for paths in (files, held_out))
        segmenter = Segmenter.for_training(start)
        labelled = [
            label_loop(segmenter, load_recording(path, geometry))
            for path in tracked(unmarked, "Labelling")
        ]
        return segmenter_job(segmenter, seen, unseen, labelled)

    session.run("ventricle", build, files + unmarked)
