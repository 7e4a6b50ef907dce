"""`sonoloop scan`."""

import sys
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from sonoloop.acoustics.geometry import Geometry
    from sonoloop.files.survey import Survey
    from sonoloop.lines.agent import LineAgent
    from sonoloop.link.view import View

VIDEO, REPORT, RUN = OUTPUTS = "scan.mp4", "report.html", "run.h5"
EXPORTS = {"dicom": "reconstruction.dcm", "zea": "reconstruction.hdf5"}
SMALLEST_SIDE = 8


class Export(StrEnum):
    DICOM = "dicom"
    ZEA = "zea"


File = Annotated[
    Path | None, Argument(help="A cine loop; by default, the echo loop that pydicom ships.")
]
Shape = Annotated[tuple[int, int], Option(help="Depth samples, and lines.")]
Budget = Annotated[int | None, Option(help="Lines to fire a frame.  [default: 7]")]
MeanBudget = Annotated[float | None, Option(help="In its place: lines a frame, on average.")]
TargetError = Annotated[float | None, Option(help="In its place: the mean absolute error to hold.")]
Model = Annotated[
    str, Option(help="neural, kalman, interpolate, diffusion, or a file from `sonoloop train`.")
]
ViewPort = Annotated[int, Option(min=0, max=65535, help="The live page's port.")]


def scan(
    file: File = None,
    budget: Budget = None,
    mean_budget: MeanBudget = None,
    target_error: TargetError = None,
    shape: Shape = (112, 112),
    model: Model = "neural",
    policy: Annotated[
        str,
        Option(
            help="information; the baselines golden, random, equispaced and reweighting; "
            "or the entropy models logdet, pixelwise and mixture."
        ),
    ] = "information",
    task: Annotated[
        Literal["ventricle"] | None,
        Option(help="Scan for the left ventricle's area, in an apical view."),
    ] = None,
    show: Annotated[
        Literal["mean", "sample", "likeliest"] | None,
        Option(help="What the video shows: by default the mean, or diffusion's likeliest sample."),
    ] = None,
    samples: Annotated[int | None, Option(help="Samples that a diffusion model keeps.")] = None,
    dehaze: Annotated[
        bool, Option("--dehaze", help="Remove haze from the recording first.")
    ] = False,
    export: Annotated[list[Export] | None, Option(help="Also write the reconstruction so.")] = None,
    live: Annotated[
        bool, Option("--live", help="Write nothing: play on a live page, until Ctrl-C.")
    ] = False,
    view_port: ViewPort = 18945,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Reconstruct a recording from a few chosen lines a frame."""
    from sonoloop.files.cine import bundled_loop
    from sonoloop.files.survey import survey

    if min(shape) < SMALLEST_SIDE:
        raise InputError(f"--shape needs at least {SMALLEST_SIDE} depth samples and lines")
    if live and (out or export or as_json):
        raise InputError("--live writes nothing, so it takes no --out, --export or --json")
    exports = list(dict.fromkeys(EXPORTS[name] for name in export or []))
    out, stage = common.results_folder(out, "scan", [*OUTPUTS, *exports], overwrite)
    recording = survey(file or bundled_loop(), geometry, axes)
    if dehaze:
        from sonoloop.haze.recordings import dehazed

        recording = dehazed(recording, device)
    options: dict[str, Any] = {
        "budget": budget,
        "mean_budget": mean_budget,
        "target_error": target_error,
    }
    options |= {
        "shape": shape,
        "model": model,
        "policy": policy,
        "task": task,
        "seed": seed,
        "device": device,
    }
    agent, show_default = _agent(options, samples, recording.geometry)
    if show == "likeliest" != show_default:
        raise InputError("--show likeliest needs --model diffusion")
    if live:
        return _play(agent, recording, view_port)
    settings = options | vars(agent.spending) | {"model": Path(model).name, "samples": samples}
    settings |= {"show": show or show_default, "dehaze": dehaze, "frame_rate": recording.cine.rate}
    with stage as folder:
        figures = _write(
            recording, agent, {k: v for k, v in settings.items() if v is not None}, folder, exports
        )
    common.finish(
        as_json,
        figures | {"out": str(out)},
        f"{figures['frames']} frames from {figures['lines_per_frame']:.3g} of {shape[1]} lines: "
        f"PSNR {figures['psnr']:.1f} dB, SSIM {figures['ssim']:.3f}, "
        f"{figures['ms_per_frame']:.1f} ms a frame",
        f"Open {out / REPORT}",
    )


def _agent(
    options: dict[str, Any], samples: int | None, geometry: "Geometry"
) -> tuple["LineAgent", str]:
    """The agent, and what its video shows by default."""
    from sonoloop.lines.agent import LineAgent
    from sonoloop.lines.models.diffusion import DiffusionModel
    from sonoloop.lines.tasks.ventricle import Segmenter, VentricleArea

    built: dict[str, Any] = {}
    if samples is not None:
        if options["model"] in ("neural", "kalman", "interpolate"):
            raise InputError("--samples needs --model diffusion")
        weights = None if options["model"] == "diffusion" else options["model"]
        built["model"] = DiffusionModel(weights, samples=samples, device=options["device"])
    if options["task"]:
        built["task"] = VentricleArea(Segmenter.load(device=options["device"]), geometry)
    agent = LineAgent(**options | built)
    return agent, "likeliest" if isinstance(agent.model, DiffusionModel) else "mean"


def _write(
    recording: "Survey",
    agent: "LineAgent",
    settings: dict[str, Any],
    folder: Path,
    exports: list[str],
) -> dict[str, Any]:
    from sonoloop.acoustics.geometry import describe
    from sonoloop.lines.evaluation.replay import replay, resample
    from sonoloop.report.replay import BASELINES, Scan, export
    from sonoloop.report.scan import write_report

    frames, valid = resample(recording, agent.shape)
    work = Scan(recording, agent, settings)
    steps = common.tracked(replay(agent, frames), "Scanning", recording.length)
    record = work.run(steps, valid, folder / VIDEO, folder / RUN)
    others = [name for name in BASELINES if name != settings["policy"]]
    baselines = {name: work.baseline(name, valid) for name in common.tracked(others, "Baselines")}
    write_report(
        folder / REPORT,
        folder / VIDEO,
        recording,
        {settings["policy"]: record} | baselines,
        settings,
    )
    if exports:
        export(recording, folder / RUN, valid, [folder / name for name in exports])
    return (
        record.summary()
        | record.ventricle()
        | {
            "baselines": {name: other.summary() for name, other in baselines.items()},
            "geometry": describe(recording.geometry),
        }
    )


def open_view(agent: "LineAgent", geometry: "Geometry", valid: "np.ndarray", port: int) -> "View":
    from sonoloop.link.view import View
    from sonoloop.report.panels import LinePanels

    panels = LinePanels(geometry, valid)
    view = View(agent, lambda belief: panels.draw(belief, belief.mean), port)
    print(f"Open {view.url}", file=sys.stderr, flush=True)
    return view


def _play(agent: "LineAgent", recording: "Survey", port: int) -> None:
    from sonoloop.lines.evaluation.replay import at_rate, replay, resample

    valid = resample(recording, agent.shape).valid
    with (
        closing(open_view(agent, recording.geometry, valid, port)) as view,
        suppress(KeyboardInterrupt),
    ):
        while True:
            frames = at_rate(resample(recording, agent.shape).frames, recording.playback_rate)
            for step, _ in replay(agent, frames):
                view.show(step.belief, step.seconds)
