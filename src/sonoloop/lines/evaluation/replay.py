"""A recording as a scanner, and how well an agent reconstructs it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.conversion import to_lines
from sonoloop.files.survey import Survey, survey
from sonoloop.lines.belief import LineBelief
from sonoloop.loop import Agent, Step, run

LineStep = Step[np.ndarray, np.ndarray, LineBelief]


class Replay:
    """Answers each action with those lines of the next of `frames` (depth, line)."""

    def __init__(self, frames: Iterable[np.ndarray]) -> None:
        self._frames = iter(frames)
        self.truth = np.empty((0, 0), np.float32)  # the latest frame, whole, for scoring

    @classmethod
    def from_file(
        cls, path: str | Path, shape: tuple[int, int] = (112, 112), geometry: str | None = None
    ) -> "Replay":
        """Finds the imaged region of a recording, and resamples it to `shape`."""
        return cls(resample(survey(Path(path), geometry), shape).frames)

    def acquire(self, action: np.ndarray) -> np.ndarray | None:
        if (frame := next(self._frames, None)) is None:
            return None
        self.truth = frame
        return frame[:, action]


class Resampled(NamedTuple):
    frames: Iterator[np.ndarray]  # float32 (depth, line) in [0, 1]
    valid: np.ndarray  # (depth, line): False where the picture is cut off or covered


def resample(recording: Survey, shape: tuple[int, int]) -> Resampled:
    convert = to_lines(recording.geometry, shape, recording.usable)
    frames = ((convert(picture) / 255).clip(0, 1) for picture in recording.cine.frames())
    return Resampled(frames, convert(recording.usable) > 0.5)


def replay(
    agent: Agent[np.ndarray, np.ndarray, LineBelief], frames: Iterable[np.ndarray]
) -> Iterator[tuple[LineStep, np.ndarray]]:
    """Yields each step with the frame that it was meant to reconstruct."""
    scanner = Replay(frames)
    for step in run(agent, scanner):
        yield step, scanner.truth


def at_rate(frames: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
    """Holds `frames` back to at most `rate` a second."""
    for frame in frames:
        due = monotonic() + 1 / rate
        yield frame
        sleep(max(0, due - monotonic()))


def errors(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in dB, at most 100, and mean absolute error, for values in [0, 1]."""
    error = image - truth
    psnr = -10 * np.log10(np.mean(error**2) + 1e-10)
    return {"psnr": float(psnr), "mae": float(abs(error).mean())}


def averages(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    table = list(rows)
    return {key: float(np.mean([row[key] for row in table])) for key in table[0]}
