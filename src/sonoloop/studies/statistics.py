"""Which method wins a study. Recordings are the independent units; seeds are averaged first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from sonoloop.errors import InputError
from sonoloop.studies.results import CONDITION, METHOD, Row
from sonoloop.studies.settings import StudySettings

Scores = dict[str, float]
"""A figure for each recording."""

LEVEL = 0.05
LOWER_IS_BETTER = {
    **dict.fromkeys(("psnr", "ssim"), False),
    **dict.fromkeys(("mae", "crps", "task_error", "lines_per_frame", "ms_per_frame"), True),
}
NAMES = {
    "psnr": "PSNR (dB)",
    "mae": "mean absolute error",
    "ssim": "SSIM",
    "crps": "CRPS",
    "coverage90": "coverage of the 90% interval",
    "task_error": "error of the task's value",
    "lines_per_frame": "lines a frame",
    "ms_per_frame": "ms a frame",
}


class Ranking(NamedTuple):
    figure: str
    lower_is_better: bool


def ranking_of(settings: StudySettings) -> Ranking:
    """By default PSNR decides; but where every run holds an error, the lines that it needs do."""
    only_targets = settings.target_errors and not (settings.budgets or settings.mean_budgets)
    figure = settings.rank_by or ("lines_per_frame" if only_targets else "psnr")
    if figure not in (known := (*LOWER_IS_BETTER, *settings.metrics)):
        raise InputError(f"rank_by must be one of {', '.join(known)}")
    lower = (
        LOWER_IS_BETTER.get(figure)
        if settings.lower_is_better is None
        else settings.lower_is_better
    )
    if lower is None:
        raise InputError(f"to rank by {figure}, set lower_is_better to true or false")
    return Ranking(figure, lower)


def half_interval(values: Sequence[float]) -> float:
    """Half of the mean's 95% interval, by Student's t; NaN for a single value."""
    if (count := len(values)) < 2:
        return np.nan
    return float(stdtrit(count - 1, 1 - LEVEL / 2) * np.std(values, ddof=1) / np.sqrt(count))


def p_value(differences: Sequence[float]) -> float:
    """Of the two-sided paired t-test."""
    if (spread := np.std(differences, ddof=1)) == 0:
        return float(differences[0] == 0)
    t = abs(np.mean(differences)) * np.sqrt(len(differences)) / spread
    return float(2 * stdtr(len(differences) - 1, -t))


def method_of(row: Row) -> str:
    return ", ".join(str(row[name]) for name in METHOD if row[name])


def scores_of(rows: Sequence[Row], figure: str) -> dict[tuple[str, tuple[Any, ...]], Scores]:
    """The `figure` on each recording, for each method and each condition (see `CONDITION`)."""
    seen: dict[Any, Any] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if figure in row:
            condition = tuple(row[name] for name in CONDITION)
            seen[method_of(row), condition][row["recording"]].append(row[figure])
    return {
        key: {name: float(np.mean(x)) for name, x in runs.items()} for key, runs in seen.items()
    }


def differences(scores: Scores, reference: Scores) -> list[float]:
    return [score - reference[name] for name, score in scores.items() if name in reference]


def verdict(rows: Sequence[Row], ranking: Ranking) -> str:
    """One sentence. A win counts as significant only if it is so against every other method."""
    name = NAMES.get(ranking.figure, ranking.figure)
    methods = _on_common_ground(rows, ranking)
    if len(methods) < 2:
        return f"No two methods have a {name} on the same recordings, so none wins."
    sign = -1 if ranking.lower_is_better else 1
    best, *others = sorted(methods, key=lambda m: -sign * np.mean([*methods[m].values()]))
    leads = {m: [sign * x for x in differences(methods[best], methods[m])] for m in others}
    lead, count = leads[others[0]], len(methods[best])
    if not any(lead):
        return f"[{best}] and [{others[0]}] tie in {name}, so neither wins."
    claim = f"[{best}] has the best {name}, ahead of [{others[0]}] by {np.mean(lead):.3g}"
    if count < 2:
        return f"{claim}, but one recording cannot show whether that is significant."
    closest = max(others, key=lambda method: p_value(leads[method]))
    p = p_value(leads[closest])
    outcome = (
        "its lead is significant" if p < LEVEL else f"its lead over [{closest}] is not significant"
    )
    return (
        f"{claim} ± {half_interval(lead):.2g} on {count} recordings, and {outcome} (p = {p:.2g})."
    )


def _on_common_ground(rows: Sequence[Row], ranking: Ranking) -> Mapping[str, Scores]:
    """Each method's mean on each recording, over the conditions that all methods finished there."""
    if ranking.figure != "lines_per_frame":  # runs that hold an error differ in the lines fired
        rows = [row for row in rows if not row["target_error"]] or rows
    scores = scores_of(rows, ranking.figure)
    methods = dict.fromkeys(method for method, _ in scores)
    kept: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for condition in dict.fromkeys(condition for _, condition in scores):
        each = {method: scores.get((method, condition), {}) for method in methods}
        for recording in set.intersection(*map(set, each.values())):
            for method in methods:
                kept[method][recording].append(each[method][recording])
    return {m: {r: float(np.mean(x)) for r, x in sorted(runs.items())} for m, runs in kept.items()}
