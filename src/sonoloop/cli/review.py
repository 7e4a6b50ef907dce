"""`sonoloop review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sonoloop.cli import agent_options as options
from sonoloop.cli import common
from sonoloop.cli.scan import summary


def review(
    files: Annotated[
        list[Path], Argument(metavar="RUN...", help="Run files, from `scan` or `serve --out`.")
    ],
    lag: options.Lag = None,
    model: options.Model = None,
    export: options.Export = None,
    geometry: common.GeometryText = None,
    depth: common.Depth = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    device: common.Device = "cpu",
) -> None:
    """Redraw a stored run with hindsight: each frame from the later lines too."""
    from sonoloop.workflows.review import review_run

    figures = review_run(
        files,
        common.default_out(out, "review", overwrite),
        overwrite=overwrite,
        lag=lag,
        model=model,
        geometry=geometry,
        depth=depth,
        export=export or (),
        device=device,
        progress=common.tracked,
    )
    common.finish_each(as_json, figures, files, summary)
