"""A study's report, and the same curves as SVG figures for a paper."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.plots import Plot, Series
from sonoloop.studies.results import FIGURES, Row, Tables
from sonoloop.studies.settings import StudySettings
from sonoloop.studies.statistics import (
    LOWER_IS_BETTER,
    NAMES,
    Ranking,
    differences,
    half_interval,
    scores_of,
)

TERMS = {
    "PSNR": "Peak signal-to-noise ratio: the mean squared error on a decibel scale.",
    "SSIM": "Structural similarity, which is 1 for identical pictures.",
    "CRPS": "The error of the whole belief: it is low if the mean is close and the spread honest.",
    "coverage": "The share of inferred pixels inside their 90% interval. It should be near 0.9.",
}


def _label(figure: str, ranking: Ranking) -> str:
    lower = ranking.lower_is_better if figure == ranking.figure else LOWER_IS_BETTER.get(figure)
    hint = {None: "", True: ", lower is better", False: ", higher is better"}[lower]
    return NAMES.get(figure, figure) + hint


def _describe(condition: tuple[Any, ...], with_size: bool = True) -> str:
    budget, mean_budget, target_error, group, noise = condition
    kind = "mean budget" if mean_budget else "target error" if target_error else "budget"
    spending = f"{kind} {budget or mean_budget or target_error:g}" if with_size else kind
    words = [spending * (spending != "budget"), f"group {group}" * (group != 1)]
    return ", ".join(filter(None, [*words, f"noise {noise:g}" * bool(noise)]))


def curves(rows: Sequence[Row], figure: str, ranking: Ranking) -> Plot:
    """`figure` against the lines that were fired, with its 95% interval over recordings."""
    spent, points = scores_of(rows, "lines_per_frame"), defaultdict(list)
    for (method, condition), scores in scores_of(rows, figure).items():
        label = "; ".join(filter(None, [method, _describe(condition, with_size=False)]))
        values, lines = [*scores.values()], [*spent[method, condition].values()]
        points[label].append((np.mean(lines), np.mean(values), half_interval(values)))
    series = []
    for label, triples in points.items():
        x, y, half = np.array(sorted(triples)).T
        series.append(Series(label, y, x, y - half, y + half, "marked"))
    return Plot(_label(figure, ranking), series, "lines a frame", tied=False)


def write_svg(path: Path, plot: Plot) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "text.parse_math": False}):
        axes = (figure := Figure((5.5, 3.8), layout="constrained")).subplots()
        drawn = [
            axes.errorbar(s.x, s.y, np.subtract(s.high, s.y), marker="o", markersize=4, capsize=3)  # type: ignore[arg-type]
            for s in plot.series
        ]
        axes.legend(drawn, [s.label for s in plot.series], fontsize="small", frameon=False)
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
        figure.savefig(path, metadata={"Date": None})


def _comparisons(rows: Sequence[Row], ranking: Ranking) -> Section:
    scores = scores_of(rows, ranking.figure)
    first = next(iter(scores), ("",))[0]
    conditions = list(dict.fromkeys(condition for _, condition in scores))
    table: list[Sequence[object]] = [
        ("condition", "method", "recordings", _label(ranking.figure, ranking), "difference")
    ]
    for (method, condition), own in sorted(scores.items(), key=lambda x: conditions.index(x[0][1])):
        gaps = [] if method == first else differences(own, scores.get((first, condition), {}))
        gap = (
            f"{np.mean(gaps):+.3g} ± {half_interval(gaps):.2g}".removesuffix(" ± nan")
            if gaps
            else ""
        )
        table.append(
            (_describe(condition), method, len(own), f"{np.mean([*own.values()]):.4g}", gap)
        )
    text = (
        f"A method is a model, a policy and any task. Differences are from [{first}], which is the "
        "baseline here. They are paired by recording, and have 95% intervals."
    )
    return Section("Paired comparisons", text, table=table)


def write_report(
    report: Path, tables: Tables, settings: StudySettings, ranking: Ranking, verdict: str
) -> None:
    """Writes `report`, and an SVG file beside it for each figure."""
    rows = tables.runs
    figures = dict.fromkeys([ranking.figure, *FIGURES, *tables.further])
    plots = {figure: curves(rows, figure, ranking) for figure in figures}
    plots = {figure: plot for figure, plot in plots.items() if plot.series}
    for figure, plot in plots.items():
        write_svg(report.with_name(re.sub(r"\W+", "-", figure).strip("-") + ".svg"), plot)
    text = "Each point is averaged over seeds and then over recordings, with a 95% interval."
    sections = [
        Section("Result", verdict),
        _comparisons(rows, ranking),
        Section("Quality against lines fired", text, plots=[*plots.values()], terms=TERMS),
    ]
    left_out = {row["recording"]: row["error"] for row in rows if "error" in row}
    left_out |= {
        copy: f"it has the same pixels as {first}" for copy, first in tables.copies.items()
    }
    if left_out:
        sections.append(Section("Left out", table=[("recording", "cause"), *left_out.items()]))
    shown = msgspec.to_builtins(settings) | {"files": None}
    shown["models"] = list(dict.fromkeys(row["model"] for row in rows))
    headline = {"runs": str(len(rows)), "failed": str(sum("error" in row for row in rows))}
    write_page(report, "Study", headline, [*sections, settings_section(shown)])
