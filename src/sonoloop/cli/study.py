"""`sonoloop study`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError

TABLE, REPORT = OUTPUTS = "results.csv", "report.html"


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
    out, stage = common.results_folder(out, "study", OUTPUTS, overwrite)
    from sonoloop.studies.execute import Pool, cluster_pool, execute, local_pool
    from sonoloop.studies.plan import read_study
    from sonoloop.studies.results import rows_of, write_report, write_table

    plan = read_study(file, "cpu" if scheduler else device)
    pool: Pool = partial(cluster_pool, scheduler) if scheduler else partial(local_pool, workers)
    results = dict(
        common.tracked(execute(plan.cells, out / "runs", pool, device), "Running", len(plan.cells))
    )
    rows = rows_of(plan, results)
    errors = {row["file"]: row["error"] for row in rows if "error" in row}
    if all("error" in row for row in rows):
        raise InputError(
            "every run failed; the first, on {}: {}".format(*next(iter(errors.items())))
        )
    with stage as folder:
        write_table(folder / TABLE, rows)
        write_report(folder / REPORT, rows)
    for path, label in plan.labels.items():
        print(
            f"{label} is {path}",
            f"(failed: {errors[path]})" if path in errors else "",
            file=sys.stderr,
        )
    figures = {"runs": len(rows), "failed": sum("error" in row for row in rows), "out": str(out)}
    common.finish(
        as_json,
        figures,
        "{runs} runs, of which {failed} failed".format(**figures),
        f"Open {out / REPORT}",
    )
