"""A recording as a scanner."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sonoloop.lines.belief import LineBelief
from sonoloop.lines.evaluation.metrics import errors as errors
from sonoloop.loop import Agent, Step, run

if TYPE_CHECKING:
    from sonoloop.files.survey import Survey

LineStep = Step[np.ndarray, np.ndarray, LineBelief]


class Replay:
    """Answers each action with those lines of the next of `frames`.

    Frames are (depth, line) or (depth, azimuth, elevation), in [0, 1]. White noise with the
    standard deviation `noise` is added to each answer, as drawn from `seed`.
    """

    def __init__(
        self, frames: Iterable[np.ndarray], noise: float = 0.0, seed: int | None = 0
    ) -> None:
        self._frames, self._noise, self._rng = iter(frames), noise, np.random.default_rng(seed)
        self.truth = np.empty((0, 0), np.float32)  # the latest frame, whole, for scoring

    @classmethod
    def from_file(
        cls, path: str | Path, shape: tuple[int, ...] = (112, 112), geometry: str | None = None
    ) -> "Replay":
        """Finds the imaged region of a recording, and resamples it to `shape`."""
        from sonoloop.files.survey import survey

        return cls(resample(survey(Path(path), geometry), shape).frames)

    def acquire(self, action: np.ndarray) -> np.ndarray | None:
        """The columns (depth, k) at the lines `action` (k,), or None after the last frame."""
        if (frame := next(self._frames, None)) is None:
            return None
        self.truth = frame
        columns = frame.reshape(len(frame), -1)[:, action]
        if not self._noise:
            return columns
        return (columns + self._noise * self._rng.standard_normal(columns.shape, "f")).clip(0, 1)


class Resampled(NamedTuple):
    frames: Iterator[np.ndarray]  # float32, of the agent's shape, in [0, 1]
    valid: np.ndarray  # of that shape: False where the picture is cut off or covered


def resample(
    recording: "Survey", shape: tuple[int, ...], pictures: Iterable[np.ndarray] | None = None
) -> Resampled:
    """The recording on scan lines. Pass its `pictures` if they are being decoded anyway."""
    from sonoloop.acoustics.conversion import to_lines

    convert = to_lines(recording.geometry, (shape[0], shape[1]), recording.usable)
    frames = ((convert(x) / 255).clip(0, 1) for x in pictures or recording.cine.frames())
    return Resampled(frames, convert(recording.usable) > 0.5)


def replay(
    agent: Agent[np.ndarray, np.ndarray, LineBelief],
    frames: Iterable[np.ndarray],
    noise: float = 0.0,
    seed: int | None = 0,
) -> Iterator[tuple[LineStep, np.ndarray]]:
    """Yields each step with the frame that it was meant to reconstruct."""
    scanner = Replay(frames, noise, seed)
    for step in run(agent, scanner):
        yield step, scanner.truth


def at_rate(frames: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
    """Holds `frames` back to at most `rate` a second."""
    for frame in frames:
        due = monotonic() + 1 / rate
        yield frame
        sleep(max(0, due - monotonic()))


def averages(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    table = list(rows)
    return {key: float(np.mean([row[key] for row in table])) for key in table[0]}
