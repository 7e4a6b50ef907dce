"""`sonoloop dehaze`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError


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
    depth: Annotated[
        float | None, Option(metavar="MM", help="A scan line's length, for the report's ruler.")
    ] = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Remove haze from B-mode pictures or from RF."""
    from sonoloop.files.atomic import REPORT
    from sonoloop.files.cine import bundled_loop
    from sonoloop.report.haze import headline, refusal
    from sonoloop.workflows.dehaze import Dehazing, dehaze_files

    how = Dehazing(strength, model, geometry, axes, depth, seed, device)
    files, out = files or [bundled_loop()], common.default_out(out, "dehaze", overwrite)
    results = dehaze_files(files, out, how, overwrite, common.tracked)
    lines, failures = [], []
    for number, (file, figures) in enumerate(zip(files, results, strict=True), 1):
        if "error" in figures:
            failures.append(f"{file}: {figures['error']}")
            continue
        summary = ", ".join(f"{name}: {value}" for name, value in headline(figures).items())
        prefix = f"{number}. " if len(files) > 1 else ""
        lines += [prefix + line for line in (summary, refusal(figures), *figures["notes"]) if line]
    whole = results[0] if len(files) == 1 else {"results": results, "out": str(out)}
    common.finish(as_json, whole, *lines, f"Open {out / REPORT}")
    if failures:
        raise InputError("; ".join(failures))
