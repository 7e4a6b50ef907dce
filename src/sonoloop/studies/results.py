"""A study's table and report."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from sonoloop.report.page import Section, embed_plot, new_figure, plain, write_page
from sonoloop.studies.plan import Study

Row = dict[str, Any]
COLUMNS = (
    "recording",
    "model",
    "policy",
    "budget",
    "seed",
    "frames",
    "psnr",
    "mae",
    "ssim",
    "ms_per_frame",
    "error",
)


def rows_of(study: Study, results: Mapping[str, Row]) -> list[Row]:
    models = list(dict.fromkeys(cell.model for cell in study.cells))
    alike = len({Path(model).name for model in models}) < len(models)
    names = {
        model: f"{Path(model).name} ({n})" if alike else Path(model).name
        for n, model in enumerate(models, 1)
    }
    return [
        cell._asdict()
        | {"recording": study.labels[cell.file], "model": names[cell.model]}
        | results[cell.key]
        for cell in study.cells
    ]


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        else value
    )


def write_table(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [COLUMNS, *([_as_text(row.get(c)) for c in COLUMNS] for row in rows)]
        )


def half_interval(values: Sequence[float]) -> float:
    """Half of the mean's 95% interval, by Student's t; NaN for a single value."""
    return (
        float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
        if len(values) > 1
        else np.nan
    )


def _by_recording(rows: Sequence[Row]) -> dict[tuple[str, str, int], dict[str, float]]:
    """Each setting's PSNR on each recording, averaged over seeds."""
    groups: dict[Any, Any] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if "error" not in row:
            groups[row["model"], row["policy"], row["budget"]][row["recording"]].append(row["psnr"])
    return {
        key: {name: float(np.mean(x)) for name, x in group.items()} for key, group in groups.items()
    }


def write_report(path: Path, rows: Sequence[Row]) -> None:
    groups, figure = _by_recording(rows), new_figure(8, 4)
    axes = figure.subplots()
    for model, policy in dict.fromkeys(key[:2] for key in groups):
        budgets = sorted(key[2] for key in groups if key[:2] == (model, policy))
        means = [np.mean([*groups[model, policy, budget].values()]) for budget in budgets]
        axes.plot(budgets, means, "o-", label=plain(f"{model}, {policy}"))
    axes.set(xlabel="lines a frame", ylabel="PSNR (dB)")
    axes.legend(fontsize="small")
    first = rows[0]["model"], rows[0]["policy"]
    table: list[Sequence[object]] = [
        ("budget", "model", "policy", "recordings", "PSNR (dB)", "difference (dB)")
    ]
    for (model, policy, budget), scores in sorted(groups.items(), key=lambda item: item[0][2]):
        reference = groups.get((*first, budget), {})
        gaps = [score - reference[name] for name, score in scores.items() if name in reference]
        gap = (
            f"{np.mean(gaps):+.2f} ± {half_interval(gaps):.2f}".replace(" ± nan", "")
            if gaps
            else ""
        )
        table.append(
            (
                budget,
                model,
                policy,
                len(scores),
                f"{np.mean([*scores.values()]):.2f}",
                "" if reference is scores else gap,
            )
        )
    text = "Differences are from {}, {}, paired by recording, with 95% intervals.".format(*first)
    sections = [
        Section(
            "Quality against budget",
            "Averaged over seeds, then over recordings.",
            embed_plot(figure),
        ),
        Section("Paired comparisons", text, table=table),
    ]
    if failures := {row["recording"]: row["error"] for row in rows if "error" in row}:
        table = [("recording", "cause"), *failures.items()]
        sections.append(Section("Failures", "These are left out above.", table=table))
    write_page(
        path,
        "Study",
        {"runs": str(len(rows)), "failed": str(sum("error" in r for r in rows))},
        sections,
    )
