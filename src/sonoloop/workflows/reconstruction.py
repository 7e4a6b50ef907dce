"""One pass of an agent over frames or volumes: live, stored, reviewed and scored."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count, islice, repeat
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from sonoloop.files.runs import RunWriter
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.evaluation.baselines import SCHEDULES, run_baselines
from sonoloop.lines.evaluation.metrics import Metric
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import LineStep, replay
from sonoloop.lines.evaluation.storing import stored_frame, stored_settings
from sonoloop.lines.measurement import Measurement
from sonoloop.lines.review import Review, review_stream
from sonoloop.plugins import import_object
from sonoloop.workflows import Progress, silently

RUN = "run.h5"
# The baselines run on the opening frames alone, which are kept in memory.
BASELINE_FRAMES, FEWEST_BASELINE_FRAMES, BASELINE_BYTES = 200, 8, 2**28
BLOCK_BYTES = 2**22  # of frames that the agent runs through at a stretch, undisturbed by drawing


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """What `scan` takes beside the agent's settings. `workflows.scan.scan` describes each."""

    geometry: str | None = None
    axes: str | None = None
    depth: float | None = None
    show: Literal["mean", "sample", "likeliest"] | None = None
    dehaze: bool = False
    lag: int | None = None
    export: Sequence[str] = ()
    metrics: Sequence[str] = ()
    progress: Progress = silently

    def settings(self, agent: LineAgent) -> dict[str, Any]:
        """Every setting in force, for the run file and the report."""
        own = {
            name: x for name, x in vars(self).items() if name != "progress" and x not in (None, ())
        }
        return stored_settings(agent.spec) | own

    def own_metrics(self) -> dict[str, Metric]:
        return {name: import_object(name) for name in self.metrics}


class Reconstructed(NamedTuple):
    """One frame. The images have the agent's shape."""

    belief: LineBelief
    truth: np.ndarray
    reviewed_mean: np.ndarray
    reviewed_std: np.ndarray


class Reconstruction:
    """After `run`, `live` and `reviewed` hold the figures. Only `valid` samples count."""

    def __init__(
        self, agent: LineAgent, valid: np.ndarray, metrics: Mapping[str, Metric] | None = None
    ) -> None:
        self.agent, self.valid = agent, valid
        self.live, self.reviewed = Record(valid, metrics or {}), Record(valid)
        self.timing = Lock()  # held while the agent is timed, so that other threads can keep still
        self._opening: list[np.ndarray] = []

    def run(
        self,
        frames: Iterable[np.ndarray],
        writer: RunWriter,
        times: Iterable[float] | None = None,
        lag: int | None = None,
    ) -> Iterator[Reconstructed]:
        """Replays `frames` through the agent. See `follow`."""
        spec = self.agent.spec
        steps = replay(self.agent, frames, spec.noise, spec.seed)
        return self.follow(steps, writer, times, lag, own_beliefs=True)

    def follow(
        self,
        steps: Iterator[tuple[LineStep, np.ndarray]],
        writer: RunWriter,
        times: Iterable[float] | None = None,
        lag: int | None = None,
        own_beliefs: bool = False,
    ) -> Iterator[Reconstructed]:
        """Takes each step with its true frame, and yields it once its review is done.

        `times` are the frames' own, in seconds. `writer` is closed at the end. `own_beliefs` says
        that the steps' beliefs are the line agent's own, so the review can start from them.
        """
        waiting: deque[tuple[LineBelief, np.ndarray]] = deque()  # for their review

        def measured() -> Iterator[Measurement]:
            stamps = iter(repeat(np.nan) if times is None else times)
            for step, truth in self._live_steps(steps, writer, stamps):
                waiting.append((_without_forecast(step.belief), truth))
                yield cast(Measurement, step.belief.measurement)

        latest = (Review(waiting[-1][0].mean, waiting[-1][0].std) for _ in count())
        shape, model, live = self.agent.shape, self.agent.model, latest if own_beliefs else None
        try:
            for mean, std in review_stream(measured(), shape, model, lag, live):
                belief, truth = waiting.popleft()
                self.reviewed.add_images(mean, std, belief.lines, truth)
                yield Reconstructed(belief, truth, mean, std)
        except BaseException:
            with suppress(OSError):  # the run is abandoned, and the first error says why
                writer.close()
            raise
        writer.close()

    def _live_steps(
        self,
        steps: Iterator[tuple[LineStep, np.ndarray]],
        writer: RunWriter,
        times: Iterator[float],
    ) -> Iterator[tuple[LineStep, np.ndarray]]:
        size = 4 * self.valid.size

        def block() -> list[tuple[LineStep, np.ndarray]]:
            with self.timing:
                return list(islice(steps, BLOCK_BYTES // size + 1))

        for step, truth in chain.from_iterable(iter(block, [])):
            self.live.add(step, truth)
            writer.append(stored_frame(step.belief, step.seconds, next(times), self.valid))
            slow = step.belief.likeliest is not None  # a model that keeps samples
            most = 0 if slow else min(BASELINE_FRAMES, BASELINE_BYTES // size)
            if len(self._opening) < max(most, FEWEST_BASELINE_FRAMES):
                self._opening.append(truth)
            yield step, truth

    def baselines(self, policies: Sequence[str] = SCHEDULES) -> dict[str, Record]:
        """Other policies and a conventional scanner, on the opening frames."""
        return run_baselines(self.agent, self._opening, self.live, policies)

    def figures(self, baselines: Mapping[str, Record]) -> dict[str, Any]:
        """What `--json` prints of every kind of scan."""
        summaries = {name: record.summary() for name, record in baselines.items()}
        return self.live.summary() | {"reviewed": self.reviewed.summary(), "baselines": summaries}


def _without_forecast(belief: LineBelief) -> LineBelief:
    """The forecast's images are most of a belief's memory, and have been used by now."""
    nothing = np.empty((0, 0), np.float32)
    forecast = replace(
        belief.forecast, mean=nothing, variance=nothing, covariance=nothing, sample=belief.draw
    )
    return replace(belief, forecast=forecast)


class Spool:
    """Keeps float32 images of one `shape` in a nameless file in `folder`, to be read once more."""

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self._file, self._shape, self._count = TemporaryFile(dir=folder), shape, 0  # noqa: SIM115

    def append(self, image: np.ndarray) -> None:
        self._file.write(image.astype(np.float32).tobytes())
        self._count += 1

    def __iter__(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        for _ in range(self._count):
            yield np.frombuffer(self._file.read(4 * prod(self._shape)), np.float32).reshape(
                self._shape
            )

    def close(self) -> None:
        self._file.close()
