"""Reconstructing recordings from a few chosen transmits a frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from sonoloop.errors import InputError, lookup
from sonoloop.files.atomic import results_folder
from sonoloop.files.blame import FileError
from sonoloop.files.cine import bundled_loop, kind_of
from sonoloop.lines.specification import AgentSpec
from sonoloop.settings import checked
from sonoloop.workflows import Progress, silently
from sonoloop.workflows.loops import EXPORTS, VIDEO, scan_loop
from sonoloop.workflows.reconstruction import RUN, ScanOptions
from sonoloop.workflows.several import Files, as_paths, for_each

OUTPUTS = (VIDEO, RUN, *EXPORTS.values())
SCANNERS = ("lines", "channels")
LISTED = ("frames", "lines_per_frame", "psnr", "ssim", "ms_per_frame")


def scan(
    files: Files = (),
    out: str | Path = "sonoloop-scan",
    *,
    overwrite: bool = False,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
    show: Literal["mean", "sample", "likeliest"] | None = None,
    dehaze: bool = False,
    lag: int | None = None,
    export: Sequence[str] = (),
    metrics: Sequence[str] = (),
    volume: bool = False,
    scanner: str = "lines",
    waves: str | int | None = None,
    probe: str | Path | None = None,
    snr: float | None = None,
    harmonic: bool = False,
    progress: Progress = silently,
    **agent: Any,
) -> dict[str, Any]:
    """Replays recordings through an agent, as `sonoloop scan` does, and returns the figures.

    Args:
        files: Loops, volumes, channel data or runs; by default, the loop that pydicom ships.
        out: The folder for the report, the video, the run file and any exports.
        overwrite: Whether to replace an earlier result there.
        geometry: The imaged region, in place of the one that is found.
        axes: The axis order of an array file, such as "tyx".
        depth: The length of a scan line in millimetres, where the file states no scale.
        show: The live picture: the belief's mean, a sample, or diffusion's likeliest sample.
        dehaze: Whether to remove haze from the reconstruction.
        lag: How many later frames the review may use; by default, all that help.
        export: Formats for the reviewed result: "dicom" or "zea"; for volumes, "nifti" or "nrrd".
        metrics: Further figures, each a function of (belief, truth) named as "module:object".
        volume: Whether the files hold volumes. Without files, a generated heart is scanned.
        scanner: "channels" turns a loop into simulated channel data.
        waves: For channel data, the transmits to use: "mixed", "focused", "wide", or a number
            of wide waves.
        probe: For the simulator, a probe file.
        snr: The simulator's signal-to-noise ratio in dB.
        harmonic: Whether the simulator images the second harmonic.
        progress: Wraps each long loop, to show how far it has come.
        agent: `LineAgent`'s arguments as plain data, such as `budget=7`. A model, policy or task
            may be named as "module:object".
    """
    options = ScanOptions(
        geometry=geometry,
        axes=axes,
        depth=depth,
        show=show,
        dehaze=dehaze,
        lag=lag,
        export=tuple(export),
        metrics=tuple(metrics),
        progress=progress,
    )

    channels: dict[str, Any] = {
        "waves": waves,
        "probe": probe and Path(probe),
        "snr": snr,
        "harmonic": harmonic,
    }
    channels = {name: x for name, x in channels.items() if x is not None and x is not False}
    lookup("scanner", scanner, dict.fromkeys(SCANNERS))
    volume = volume or len(agent.get("shape", ())) == 3

    def work(file: Path | None, folder: Path) -> dict[str, Any]:
        kind = "volumes" if volume or file is None else kind_of(file)
        if file and (kind == "channels" or (kind, scanner) == ("loop", "channels")):
            from sonoloop.workflows.channels import ChannelOptions, scan_channels

            return scan_channels(file, folder, agent, options, ChannelOptions(**channels))
        if channels or scanner != "lines":
            raise InputError(
                "--waves, --probe, --snr and --harmonic need channel data, "
                "or a 2D loop with --scanner channels"
            )
        if file is None or kind == "volumes":
            from sonoloop.workflows.volume import scan_volumes

            return scan_volumes(file, folder, agent, options)
        if kind == "run":
            return _review(file, folder, agent, options)
        return scan_loop(file, folder, checked(AgentSpec, agent), options)

    if volume and not files:
        with results_folder(Path(out), overwrite, (), OUTPUTS) as stage:
            return work(None, stage) | {"out": str(out)}
    paths = as_paths(files) or [bundled_loop()]
    return for_each(paths, work, Path(out), overwrite, OUTPUTS, LISTED)


def _review(
    file: Path, folder: Path, agent: dict[str, Any], options: ScanOptions
) -> dict[str, Any]:
    from sonoloop.workflows.review import review_into

    if (
        agent.keys() - {"model", "device", "seed"}
        or options.show
        or options.dehaze
        or options.metrics
    ):
        raise FileError(
            file, "a run's lines have been fired, so it takes only the options of `review`"
        )
    return review_into(file, folder, agent.get("model"), agent.get("device", "cpu"), options)
