"""One run of a study: an agent on a recording."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.blame import FileError
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay
from sonoloop.lines.evaluation.sources import Source, open_source
from sonoloop.lines.tasks.catalogue import Task
from sonoloop.studies.plan import Cell, Parts
from sonoloop.studies.settings import StudySettings

Result = dict[str, Any]
"""`summary`, `series` and `pixels`, a digest of the frames; or `error` and `detail`.

Only `error` may be written down: `detail` can hold a file's name, and is for the terminal.
"""


@lru_cache(2)
def _source(
    file: Path, content: str, shape: tuple[int, ...], geometry: str | None, axes: str | None
) -> Source:
    """`content` is an argument so that a file which has changed is read again."""
    return open_source(file, shape, geometry, axes)


def run_cell(cell: Cell, settings: StudySettings, parts: Parts) -> Result:
    try:
        source = _source(cell.file, cell.content, settings.shape, settings.geometry, settings.axes)
        return _scored(source, cell, settings, parts)
    except FileError as error:
        return {"error": error.cause, "detail": str(error)}
    except Exception as error:  # whatever one run does, the others go on
        kind = (
            "was refused" if isinstance(error, InputError) else f"crashed ({type(error).__name__})"
        )
        return {"error": f"the run {kind}", "detail": str(error)}


def _scored(source: Source, cell: Cell, settings: StudySettings, parts: Parts) -> Result:
    agent, metrics = parts.agent(cell.agent, source.geometry), parts.metrics(settings.metrics)
    if agent.task is not None:
        metrics["task_error"] = _task_error(agent.task)
    record, pixels = Record(source.valid, metrics), sha256()
    frames: Iterator[np.ndarray] = islice(source.frames(), settings.frames)
    for step, truth in replay(agent, frames, cell.agent.noise, cell.agent.seed):
        pixels.update(truth.tobytes())
        record.add(step, truth)
    series = record.series | {"lines": [len(lines) for lines in record.lines]}
    return {"summary": record.summary(), "series": series, "pixels": pixels.hexdigest()}


def _task_error(task: Task) -> Callable[[LineBelief, np.ndarray], float]:
    """How far the task's value is from what it would be with every line measured."""
    state = task.start()

    def error(belief: LineBelief, truth: np.ndarray) -> float:
        nonlocal state
        exact = replace(
            belief, mean=truth, std=0 * truth, lines=np.arange(truth[0].size), measurement=None
        )
        state, whole = task.assess(state, exact)
        return (
            np.nan
            if belief.value is None or whole.value is None
            else abs(belief.value - whole.value)
        )

    return error
