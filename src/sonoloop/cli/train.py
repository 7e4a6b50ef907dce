"""`sonoloop train`."""

import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from sonoloop.cli.common import Axes, Device, GeometryText, Json, Overwrite, Seed, finish, tracked
from sonoloop.errors import InputError
from sonoloop.files.atomic import refuse_existing, write_bytes

if TYPE_CHECKING:
    from sonoloop.training.fit import Job, Progress

app = Typer(help="Fit a model to your own data.", no_args_is_help=True, rich_markup_mode=None)

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Recordings, or folders of them.")]
Folder = Annotated[Path, Option(metavar="DIR", help="Where the weights and the checkpoint go.")]
Validate = Annotated[
    list[Path] | None,
    Option(help="Held-out data; by default a tenth of the patients is set aside."),
]
Stills = Annotated[list[Path] | None, Option(help="A folder of single pictures, set in motion.")]
Minutes = Annotated[float, Option(min=0.001, help="Time limit, counted across resumptions.")]
Steps = Annotated[int | None, Option(min=1, help="Step limit; it makes a run repeatable.")]
Batches = Annotated[int | None, Option(min=1, help="Batches a step; by default one a process.")]
Start = Annotated[
    str | None, Option("--from", help="Weights to fine-tune: a file, or 'default' for ours.")
]

MODELS_FOLDER = Path("sonoloop-models")
REPORT_SECONDS = 20.0


@dataclass(frozen=True)
class Session:
    """The options that every kind of training takes."""

    kind: str
    out: Path
    minutes: float
    steps: int | None
    batches: int | None
    seed: int
    device: str
    overwrite: bool
    as_json: bool

    def target(self) -> Path:
        path = self.out / f"{self.kind}.safetensors"
        if not self.overwrite:
            refuse_existing(path)
        return path

    def run(self, build: Callable[[], "Job[Any]"], files: list[Path]) -> None:
        """Trains the job that `build` makes from `files`."""
        path = self.target()
        import torch

        from sonoloop.networks.weights import resolve_device
        from sonoloop.training.fit import Plan, fit

        device = resolve_device(self.device)
        torch.manual_seed(self.seed)
        job = build()
        job.network.place(device)
        plan = Plan(self.minutes, self.steps, self.seed, self.batches)
        sizes = str([file.stat().st_size for file in files])
        progress = fit(job, path, plan, sizes, _reporter())
        if os.environ.get("RANK", "0") == "0":
            figures = {"model": str(path), **asdict(progress)}
            finish(self.as_json, figures, _describe(progress), f"Wrote {path}")


def _describe(progress: "Progress") -> str:
    scores = "".join(f", validation {k} {v:.4g}" for k, v in (progress.validation or {}).items())
    done = f"{progress.share:4.0%} step {progress.steps}, {progress.seconds / 60:.1f} min"
    return f"{done}, loss {progress.loss:.4f}{scores}"


def _reporter() -> Callable[["Progress"], None]:
    shown = -REPORT_SECONDS

    def watch(progress: "Progress") -> None:
        nonlocal shown
        if progress.seconds - shown >= REPORT_SECONDS:
            shown = progress.seconds
            print(_describe(progress), file=sys.stderr, flush=True)

    return watch


def _line_command(kind: str, summary: str, default_minutes: float) -> None:
    @app.command(kind, help=summary)
    def command(
        data: Data,
        out: Folder = MODELS_FOLDER,
        validate: Validate = None,
        stills: Stills = None,
        geometry: GeometryText = None,
        start: Start = None,
        frames: Annotated[
            int, Option(min=1, max=16, hidden=kind != "diffusion", help="Frames that it spans.")
        ] = 4,
        minutes: Minutes = default_minutes,
        steps: Steps = None,
        batches: Batches = None,
        seed: Seed = 0,
        device: Device = "cpu",
        overwrite: Overwrite = False,
        as_json: Json = False,
    ) -> None:
        from sonoloop.files.collection import list_stills, load_recording, split

        files, held_out = split(data, validate)
        pictures = list_stills(stills or [])

        def build() -> "Job[Any]":
            from sonoloop.lines.jobs import line_job

            train = [load_recording(path, geometry) for path in tracked(files, "Reading loops")]
            train += [load_recording(path) for path in tracked(pictures, "Reading stills")]
            unseen = [load_recording(path, geometry) for path in held_out]
            return line_job(kind, start, train, unseen, frames)

        session = Session(kind, out, minutes, steps, batches, seed, device, overwrite, as_json)
        session.run(build, files + pictures)


_line_command("neural", "The default line model, trained in the closed loop.", 40)
_line_command("diffusion", "The paper's prior over consecutive frames.", 15)
_line_command("sampler", "The network behind the default model's samples.", 5)
_line_command("kalman", "The covariances of the Kalman line model.", 1)


@app.command("haze")
def _haze(
    data: Data,
    out: Folder = MODELS_FOLDER,
    validate: Validate = None,
    geometry: GeometryText = None,
    start: Start = None,
    minutes: Minutes = 5,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The B-mode dehazer, from clean loops and hazy ones with a NAME-regions.npz each."""
    from sonoloop.files.collection import split

    files, held_out = split(data, validate)

    def build() -> "Job[Any]":
        from sonoloop.haze.estimator import HazeEstimator
        from sonoloop.haze.lessons import bmode_job, load_lessons

        lessons = (load_lessons(paths, geometry) for paths in (files, held_out))
        return bmode_job(HazeEstimator.for_training(start), *lessons)

    Session("haze", out, minutes, steps, batches, seed, device, overwrite, as_json).run(
        build, files
    )


@app.command("haze-rf")
def _haze_rf(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Haze-free RF, or B-mode to simulate it from.")
    ],
    haze: Annotated[
        list[Path] | None, Option(help="RF of haze alone; by default it is simulated.")
    ] = None,
    out: Folder = MODELS_FOLDER,
    validate: Validate = None,
    geometry: GeometryText = None,
    axes: Axes = None,
    start: Start = None,
    minutes: Minutes = 5,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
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

    session = Session("haze-rf", out, minutes, steps, batches, seed, device, overwrite, as_json)
    session.run(build, files + hazes)


@app.command("fovea")
def _fovea(
    data: Annotated[
        Path, Argument(help="idx files, an .npz, a folder for each class, or 'mnist'.")
    ],
    model: Annotated[
        Literal["learned", "cnn", "gaussian"], Option(help="What to fit.")
    ] = "learned",
    out: Folder = MODELS_FOLDER,
    minutes: Minutes = 10,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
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
    session = Session(
        f"fovea-{model}", out, minutes, steps, batches, seed, device, overwrite, as_json
    )
    if model == "gaussian":
        write_bytes(path := session.target(), fit_gaussian(train).dumps())
        finish(as_json, {"model": str(path)}, f"Wrote {path}")
    else:
        session.run(lambda: network_job(model, train, held_out), [data] if data.exists() else [])


@app.command("ventricle")
def _ventricle(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Stills, each with a mask NAME_gt.png.")
    ],
    out: Folder = MODELS_FOLDER,
    validate: Validate = None,
    start: Start = None,
    minutes: Minutes = 4,
    steps: Steps = None,
    batches: Batches = None,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The left ventricle's segmenter. In a mask, the ventricle has the value 1."""
    from sonoloop.files.collection import list_stills, split

    files, held_out = split(data, validate, list_stills)

    def build() -> "Job[Any]":
        from sonoloop.lines.outlines import load_outlined, segmenter_job
        from sonoloop.lines.ventricle import Segmenter

        seen, unseen = (load_outlined(tracked(paths, "Reading")) for paths in (files, held_out))
        return segmenter_job(Segmenter.for_training(start), seen, unseen)

    session = Session("ventricle", out, minutes, steps, batches, seed, device, overwrite, as_json)
    session.run(build, files)
