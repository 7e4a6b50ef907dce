"""Comparing methods on many recordings."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT, results_folder
from sonoloop.files.settings import read_settings
from sonoloop.studies.execute import Pool, cluster_pool, execute, forget_own_runs, local_pool
from sonoloop.studies.figures import write_report
from sonoloop.studies.plan import plan_study
from sonoloop.studies.results import Row, Tables, tabulate
from sonoloop.studies.settings import StudySettings
from sonoloop.studies.statistics import ranking_of, verdict
from sonoloop.workflows import Progress, silently

RUNS, FRAMES = "results.csv", "frames.csv"


@dataclass(frozen=True)
class StudyResult:
    """`recordings` and `failures` hold file names, which the files in `out` do not."""

    verdict: str  # which method wins, and whether that is significant
    tables: Tables
    recordings: dict[str, Path]  # by what the outputs call them
    failures: dict[str, str]  # why a recording's runs failed, in full
    out: Path

    @property
    def rows(self) -> list[Row]:
        """A dictionary for each run, as in results.csv."""
        return self.tables.runs


def study(
    file: str | Path | None = None,
    *,
    out: str | Path = "sonoloop-study",
    overwrite: bool = False,
    workers: int | None = 0,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: Progress = silently,
    **settings: Any,
) -> StudyResult:
    """Runs every combination of a study's settings, and writes tables, figures and a report.

    Args:
        file: A study in TOML. Its paths and modules are relative to it.
        out: The folder for the results. Finished runs are kept there, and not run again.
        overwrite: Whether to replace the tables and the report of an earlier study in `out`.
        workers: The number of processes. 0 runs in this one, and None starts one for each core.
        scheduler: The address of a Dask cluster to run on instead.
        settings: What a study file may hold, such as `files`, `policies` and `budgets`. These
            override the file's. A policy, model, task or metric may also be a Python object.
    """
    home, out = Path(file).resolve().parent if file else Path.cwd(), Path(out)
    given = read_settings(Path(file), StudySettings.__struct_fields__) if file else {}
    plan = plan_study(given | settings, home, device)
    ranking = ranking_of(plan.settings)
    pool: Pool | None = None if workers == 0 else partial(local_pool, workers)
    if scheduler:
        pool = partial(cluster_pool, scheduler)
    with results_folder(out, overwrite, plan.labels, (RUNS, FRAMES)) as stage:
        results = dict(progress(execute(plan, out / "runs", pool), "Running", len(plan.cells)))
        failures = {
            plan.labels[cell.file]: result["detail"] or result["error"]
            for cell in plan.cells
            if "error" in (result := results[cell.key])
        }
        if all("error" in result for result in results.values()):
            raise InputError(f"every run failed; the first: {next(iter(failures.values()))}")
        tables = tabulate(plan, results)
        sentence = verdict(tables.runs, ranking)
        tables.write(stage / RUNS, stage / FRAMES)
        write_report(stage / REPORT, tables, plan.settings, ranking, sentence)
    forget_own_runs(plan, out / "runs")
    recordings = {label: path for path, label in plan.labels.items()}
    return StudyResult(sentence, tables, recordings, failures, out)
