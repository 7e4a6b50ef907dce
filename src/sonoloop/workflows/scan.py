"""Reconstructing recordings from a few chosen transmits a frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from sonoloop.files.cine import bundled_loop, kind_of
from sonoloop.lines.specification import AgentSpec
from sonoloop.settings import checked
from sonoloop.workflows import Progress, silently
from sonoloop.workflows.loops import EXPORTS, VIDEO, scan_loop
from sonoloop.workflows.reconstruction import RUN, ScanOptions
from sonoloop.workflows.several import Files, as_paths, for_each

OUTPUTS = (VIDEO, RUN, *EXPORTS.values())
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
    progress: Progress = silently,
    **agent: Any,
) -> dict[str, Any]:
    """Replays recordings through an agent, as `sonoloop scan` does, and returns the figures.

    Args:
        files: One recording or several; by default, the echo loop that pydicom ships.
        out: The folder for the report, the video, the run file and any exports.
        overwrite: Whether to replace an earlier result there.
        geometry: The imaged region, in place of the one that is found.
        axes: The axis order of an array file, such as "tyx".
        depth: The length of a scan line in millimetres, where the file states no scale.
        show: The live picture: the belief's mean, a sample, or diffusion's likeliest sample.
        dehaze: Whether to remove haze from the reconstruction.
        lag: How many later frames the review may use; by default, all that help.
        export: Formats for the reviewed result: "dicom" or "zea".
        metrics: Further figures, each a function of (belief, truth) named as "module:object".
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

    def work(file: Path, folder: Path) -> dict[str, Any]:
        if kind_of(file) == "run":
            from sonoloop.workflows.review import review_into

            return review_into(
                file, folder, agent.get("model"), agent.get("device", "cpu"), options
            )
        return scan_loop(file, folder, checked(AgentSpec, agent), options)

    return for_each(
        as_paths(files) or [bundled_loop()], work, Path(out), overwrite, OUTPUTS, LISTED
    )
