"""`sonoloop study`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.files.atomic import REPORT


def study(
    file: Annotated[Path, Argument(help="The study, in TOML.")],
    workers: Annotated[
        int | None, Option(min=1, help="Local processes; by default one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where results go, and resume from.")] = Path(
        "sonoloop-study"
    ),
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    device: common.Device = "cpu",
) -> None:
    """Cross recordings, models, policies, budgets and seeds, and compare them."""
    from sonoloop.workflows.study import study as run_study

    result = run_study(
        file,
        out=out,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
        device=device,
        progress=common.tracked,
    )
    notes = {label: f"(failed: {why})" for label, why in result.failures.items()}
    notes |= {
        label: f"(left out: a copy of {first})" for label, first in result.tables.copies.items()
    }
    for label, path in result.recordings.items():
        print(f"{label} is {path}", notes.get(label, ""), file=sys.stderr)
    runs, failed = len(result.rows), sum("error" in row for row in result.rows)
    common.finish(
        as_json,
        {"runs": runs, "failed": failed, "verdict": result.verdict, "out": str(out)},
        f"{runs} runs, of which {failed} failed",
        result.verdict,
        f"Open {out / REPORT}",
    )
