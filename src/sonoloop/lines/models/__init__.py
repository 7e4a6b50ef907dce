"""The estimators that a line agent perceives with."""

from typing import Any, Protocol

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.measurement import Measurement


class LineModel(Protocol):
    """A filter. Its state is passed in and out, so one model can serve many agents."""

    def start(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Any, Forecast]:
        """The state before any measurement, and the forecast of frame 0."""

    def update(
        self, state: Any, lines: np.ndarray, columns: np.ndarray, variance: np.ndarray | None = None
    ) -> tuple[Any, LineBelief]:
        """The state and belief after the next frame's `columns` (depth, k) at `lines` (k,).

        `variance` (depth, k) is the noise's. It is passed only when there is noise, so a model
        for exact measurements may leave it out. The belief's images must not share the state's
        memory, since the caller may write to them.
        """


def update(model: LineModel, state: Any, measurement: Measurement) -> tuple[Any, LineBelief]:
    """`model.update`, for a measurement."""
    lines, columns, variance = measurement
    if variance is None:
        return model.update(state, lines, columns)
    return model.update(state, lines, columns, variance)
