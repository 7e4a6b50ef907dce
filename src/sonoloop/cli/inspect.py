"""`sonoloop inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sonoloop.cli.common import (
    Axes,
    Depth,
    GeometryText,
    Json,
    Out,
    Overwrite,
    default_out,
    finish,
    tracked,
)


def inspect(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Recordings, or folders of them.")
    ],
    geometry: GeometryText = None,
    axes: Axes = None,
    depth: Depth = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Show the region, the scale and the blanked text of each recording, on a contact sheet."""
    from sonoloop.report.inspect import summary
    from sonoloop.workflows.inspect import contact_sheet

    out = default_out(out, "inspect", overwrite)
    results = contact_sheet(
        files, out, geometry, axes, depth, overwrite, lambda paths: tracked(paths, "Inspecting")
    )
    lines = []
    for number, (path, figures) in enumerate(results, 1):
        if "refused" in figures:
            lines.append(f"{number}. {path}: refused: {figures['refused']}")
        else:
            lines.append(f"{number}. {path}: {summary(figures)}")
            lines += [f"   {n}" for n in (f"--geometry {figures['geometry']}", *figures["notes"])]
    report = out / "report.html"
    recordings = [figures for _, figures in results]
    finish(as_json, {"recordings": recordings, "report": str(report)}, *lines, f"Wrote {report}")
