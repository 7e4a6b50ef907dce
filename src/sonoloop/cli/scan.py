"""`sonoloop scan`."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from sonoloop.files.survey import Survey
    from sonoloop.lines.record import Record

VIDEO, REPORT, RUN = OUTPUTS = "scan.mp4", "report.html", "run.h5"
BASELINES = ("golden", "random", "equispaced")
BASELINE_FRAMES, SLOW_BASELINE_FRAMES = 200, 8  # the second for diffusion
LABELS = {"mean": "Reconstruction", "sample": "Sample", "likeliest": "Likeliest sample"}
BLOCK = 64  # frames that the agent runs through at a stretch, so that drawing does not slow it
SMALLEST_SIDE = 8


def scan(
    file: Annotated[
        Path | None, Argument(help="A cine loop; by default, the echo loop that pydicom ships.")
    ] = None,
    budget: Annotated[int, Option(help="Lines to fire a frame.")] = 7,
    shape: Annotated[tuple[int, int], Option(help="Depth samples, and lines.")] = (112, 112),
    model: Annotated[
        str, Option(help="neural, kalman, interpolate, diffusion, or a file from `sonoloop train`.")
    ] = "neural",
    policy: Annotated[
        str,
        Option(
            help="information; the baselines golden, random, equispaced and reweighting; "
            "or the entropy models logdet, "
            "pixelwise and mixture."
        ),
    ] = "information",
    show: Annotated[
        Literal["mean", "sample", "likeliest"] | None,
        Option(help="What the video shows: by default the mean, or diffusion's likeliest sample."),
    ] = None,
    samples: Annotated[int | None, Option(help="Samples that a diffusion model keeps.")] = None,
    dehaze: Annotated[
        bool, Option("--dehaze", help="Remove haze from the recording first.")
    ] = False,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Reconstruct a recording from a few chosen lines a frame."""
    from sonoloop.acoustics.geometry import describe
    from sonoloop.files.cine import bundled_loop
    from sonoloop.files.survey import survey

    if min(shape) < SMALLEST_SIDE:
        raise InputError(f"--shape needs at least {SMALLEST_SIDE} depth samples and lines")
    out, stage = common.results_folder(out, "scan", OUTPUTS, overwrite)
    recording = survey(file or bundled_loop(), geometry, axes)
    if dehaze:
        from sonoloop.haze.recordings import dehazed

        recording = dehazed(recording, device)
    options: dict[str, Any] = {"shape": shape, "budget": budget, "model": model, "policy": policy}
    options |= {"seed": seed, "device": device, "samples": samples, "show": show, "dehaze": dehaze}
    with stage as folder:
        records = _replay(recording, options, folder)
    figures = records.pop(policy).summary()
    details = {
        "baselines": {name: record.summary() for name, record in records.items()},
        "geometry": describe(recording.geometry),
        "out": str(out),
    }
    common.finish(
        as_json,
        figures | details,
        f"{figures['frames']} frames from {figures['lines_per_frame']:.3g} of {shape[1]} lines: "
        f"PSNR {figures['psnr']:.1f} dB, SSIM {figures['ssim']:.3f}, "
        f"{figures['ms_per_frame']:.1f} ms a frame",
        f"Open {out / REPORT}",
    )


def _replay(recording: "Survey", options: dict[str, Any], folder: Path) -> dict[str, "Record"]:
    """Runs the agent and its baselines, and writes every output into `folder`."""
    from sonoloop.acoustics.geometry import describe
    from sonoloop.files.runs import RunWriter
    from sonoloop.files.video import write_video
    from sonoloop.lines.agent import LineAgent
    from sonoloop.lines.diffusion import DiffusionModel
    from sonoloop.lines.record import Record
    from sonoloop.lines.replay import replay, resample
    from sonoloop.report.panels import LinePanels
    from sonoloop.report.scan import write_report

    settings = {name: value for name, value in options.items() if value is not None}
    settings |= {"model": Path(options["model"]).name, "frame_rate": recording.cine.rate}
    show, samples, dehaze = (options.pop(name) for name in ("show", "samples", "dehaze"))
    if samples is not None:
        weights = None if options["model"] == "diffusion" else options["model"]
        options["model"] = DiffusionModel(weights, samples=samples, device=options["device"])
    agent = LineAgent(**options)
    keeps_samples = isinstance(agent.model, DiffusionModel)
    if show == "likeliest" and not keeps_samples:
        raise InputError("--show likeliest needs --model diffusion")
    show = show or ("likeliest" if keeps_samples else "mean")
    frames, valid = resample(recording, agent.shape)
    panels = LinePanels(recording.geometry, valid, LABELS[show], dehaze)
    records = {options["policy"]: (record := Record(valid))}
    opening: list[np.ndarray] = []

    def pictures(run: RunWriter) -> Iterator["np.ndarray"]:
        steps = common.tracked(replay(agent, frames), "Scanning", recording.length)
        while block := list(islice(steps, BLOCK)):
            for step, truth in block:
                belief = step.belief
                record.add(step, truth)
                images = belief.mean * valid, belief.std * valid
                run.append(step.action, step.measurement, *images, step.seconds)
                if len(opening) < (SLOW_BASELINE_FRAMES if keeps_samples else BASELINE_FRAMES):
                    opening.append(truth)
                shown = (
                    belief.sample(1, agent.seed)[0] if show == "sample" else getattr(belief, show)
                )
                yield panels.draw(belief, shown, truth)

    with closing(
        RunWriter(folder / RUN, agent.shape, describe(recording.geometry), settings)
    ) as run:
        write_video(folder / VIDEO, pictures(run), recording.playback_rate)
    for name in common.tracked([name for name in BASELINES if name not in records], "Baselines"):
        records[name] = Record(valid)
        for pair in replay(LineAgent(**options | {"policy": name, "model": agent.model}), opening):
            records[name].add(*pair)
    write_report(folder / REPORT, folder / VIDEO, recording, records, settings)
    return records
