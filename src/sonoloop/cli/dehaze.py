"""`sonoloop dehaze`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sonoloop.cli import common


def dehaze(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...", help="B-mode or beamformed RF; by default, pydicom's echo loop."
        ),
    ] = None,
    strength: Annotated[float, Option(help="From 0, which changes nothing, to 2.")] = 1.0,
    model: Annotated[
        Path | None, Option(help="Weights from `sonoloop train haze` or `haze-rf`.")
    ] = None,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    depth: common.Depth = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Remove haze from B-mode pictures or from RF."""
    from sonoloop.report.haze import headline, refusal
    from sonoloop.workflows.dehaze import dehaze_files

    def summary(figures: dict[str, Any]) -> list[str]:
        main = ", ".join(f"{name}: {value}" for name, value in headline(figures).items())
        return [line for line in (main, refusal(figures), *figures["notes"]) if line]

    figures = dehaze_files(
        files or (),
        common.default_out(out, "dehaze", overwrite),
        overwrite=overwrite,
        strength=strength,
        model=model,
        geometry=geometry,
        axes=axes,
        depth=depth,
        seed=seed,
        device=device,
        progress=common.tracked,
    )
    common.finish_each(as_json, figures, files or (), summary)
