"""Between an agent's beliefs and the frames of a run file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.files.runs import NO_LINE, Frame, Run
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.measurement import Measurement, measurement_of
from sonoloop.lines.specification import AgentSpec


def stored_settings(spec: AgentSpec) -> dict[str, Any]:
    """`spec` for a run file or a report, which do not say where a model's file lay."""
    settings: dict[str, Any] = {"seed": -1} | spec.to_dict()
    return settings | {
        part: Path(settings[part]).name for part in settings.keys() & {"model", "task"}
    }


def stored_frame(
    belief: LineBelief, seconds: float, time: float = np.nan, valid: np.ndarray | None = None
) -> Frame:
    """The frame of `belief`, taken `time` seconds into the exam, and blank where not `valid`."""
    assert belief.measurement is not None, "the belief must come from an agent"
    lines, columns, variance = belief.measurement
    mean, std = (x if valid is None else x * valid for x in (belief.mean, belief.std))
    noise = None if variance is None else np.sqrt(variance)
    return Frame(lines, columns, mean, std, seconds, noise, time)


def stored_measurements(run: Run) -> Iterator[Measurement]:
    """What the agent was given, frame by frame. It is checked, since a file may hold anything."""
    shape = run.mean.shape[1:]
    for frame, action in enumerate(run.actions[()]):
        fired = action != NO_LINE
        columns, noise = run.measurements[frame][:, fired], run.noise[frame][:, fired]
        yield measurement_of(shape, action[fired], columns, noise)
