"""A study's results as tables: a row for each run, and a row for each frame."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonoloop.studies.cell import Result
from sonoloop.studies.plan import Study

Row = dict[str, Any]
METHOD = ("model", "policy", "task")
BUDGETS = ("budget", "mean_budget", "target_error")
CONDITION = (*BUDGETS, "group", "noise")
SETTINGS = ("recording", *METHOD, *CONDITION, "seed")
FIGURES = ("psnr", "mae", "ssim", "crps", "coverage90")
# The first eleven columns keep their places, for the scripts that count on them.
RUN_COLUMNS = (
    *("recording", "model", "policy", "budget", "seed", "frames", "psnr", "mae", "ssim"),
    *("ms_per_frame", "error", "task", *CONDITION[1:], "lines_per_frame", "crps", "coverage90"),
)


@dataclass(frozen=True)
class Tables:
    runs: list[Row]
    series: list[Mapping[str, Sequence[float]]]  # for each run, each figure at each frame
    copies: dict[str, str]  # recordings that were left out, each with the one that it repeats
    further: tuple[str, ...]  # the figures beyond the usual ones

    def frames(self) -> Iterator[Row]:
        """A row for each frame of each run."""
        for run, series in zip(self.runs, self.series, strict=True):
            settings = {name: run[name] for name in SETTINGS}
            for frame, values in enumerate(zip(*series.values(), strict=True)):
                yield settings | {"frame": frame} | dict(zip(series, values, strict=True))

    def write(self, runs: Path, frames: Path) -> None:
        _write_csv(runs, (*RUN_COLUMNS, *self.further), self.runs)
        columns = (*SETTINGS, "frame", "lines", *FIGURES, *self.further, "ms")
        _write_csv(frames, columns, self.frames())


def tabulate(study: Study, results: Mapping[str, Result]) -> Tables:
    """Recordings with the same pixels count once, whatever their files are called."""
    first_with: dict[str, str] = {}
    copies = {}
    for cell in study.cells:
        label, pixels = study.labels[cell.file], results[cell.key].get("pixels")
        if pixels and (first := first_with.setdefault(pixels, label)) != label:
            copies[label] = first
    models = _model_labels([cell.agent.model_name for cell in study.cells])
    runs, series = [], []
    for cell in study.cells:
        if (label := study.labels[cell.file]) not in copies:
            result, given = results[cell.key], cell.agent.to_dict()
            row = {name: given.get(name) for name in SETTINGS} | result.get("summary", {})
            row |= {"recording": label, "model": models[cell.agent.model_name]}
            row["task"] = row["task"] and Path(row["task"]).name
            if isinstance(group := cell.agent.group, tuple):
                row["group"] = "x".join(map(str, group))
            runs.append(row | ({"error": result["error"]} if "error" in result else {}))
            series.append(result.get("series", {}))
    tasks = ("task_error",) if any(run["task"] for run in runs) else ()
    return Tables(runs, series, copies, (*tasks, *study.settings.metrics))


def _model_labels(models: Sequence[str]) -> dict[str, str]:
    """Weights go by their file's name, with a number if two share it."""
    names = {model: Path(model).name for model in models}
    alike = len(set(names.values())) < len(names)
    return {m: f"{name} ({n})" if alike else name for n, (m, name) in enumerate(names.items(), 1)}


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
    return f"'{value}" if risky else value
