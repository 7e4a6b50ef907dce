"""Replays a recording through a line agent, and writes everything that `sonoloop scan` gives."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import describe
from sonoloop.files.pixels import Cine, to_bytes
from sonoloop.files.runs import RunWriter
from sonoloop.files.survey import Survey
from sonoloop.files.video import write_video
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.choosing.policies import POLICIES
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import LineStep, replay
from sonoloop.lines.models.diffusion import DiffusionModel
from sonoloop.lines.tasks.ventricle import VentricleArea
from sonoloop.report.panels import LinePanels

BASELINES = ("golden", "random", "equispaced")
BASELINE_FRAMES, SLOW_BASELINE_FRAMES = 200, 8  # the second for diffusion
BLOCK = 64  # frames that the agent runs through at a stretch, so that drawing does not slow it
LABELS = {"mean": "Reconstruction", "sample": "Sample", "likeliest": "Likeliest sample"}
DERIVATION = "Inferred by sonoloop from a few scan lines a frame. Not for diagnosis."


@dataclass
class Scan:
    """`settings` are stored with the run; its "show" and "dehaze" also decide the video."""

    recording: Survey
    agent: LineAgent
    settings: dict[str, Any]
    _opening: list[np.ndarray] = field(default_factory=list)

    def run(
        self,
        steps: Iterator[tuple[LineStep, np.ndarray]],
        valid: np.ndarray,
        video: Path,
        run: Path,
    ) -> Record:
        geometry, show, record = self.recording.geometry, self.settings["show"], Record(valid)
        panels = LinePanels(geometry, valid, LABELS[show], self.settings["dehaze"])
        kept = (
            SLOW_BASELINE_FRAMES
            if isinstance(self.agent.model, DiffusionModel)
            else BASELINE_FRAMES
        )
        task = getattr(self.agent.task, "function", None)

        def pictures(writer: RunWriter) -> Iterator[np.ndarray]:
            while block := list(islice(steps, BLOCK)):
                for step, truth in block:
                    belief = step.belief
                    record.add(step, truth)
                    images = belief.mean * valid, belief.std * valid
                    writer.append(step.action, step.measurement, *images, step.seconds)
                    if len(self._opening) < kept:
                        self._opening.append(truth)
                    shown = (
                        belief.sample(1, self.agent.seed)[0]
                        if show == "sample"
                        else getattr(belief, show)
                    )
                    mask = task.mask(belief.mean) if isinstance(task, VentricleArea) else None
                    yield panels.draw(belief, shown, truth, mask)

        with closing(RunWriter(run, self.agent.shape, describe(geometry), self.settings)) as writer:
            write_video(video, pictures(writer), self.recording.playback_rate)
        return record

    def baseline(self, policy: str, valid: np.ndarray) -> Record:
        """The same agent under another policy, on the opening frames."""
        agent, record = copy(self.agent), Record(valid)
        agent.policy, agent.task = POLICIES[policy], None
        agent.reset()
        for pair in replay(agent, self._opening):
            record.add(*pair)
        return record


def export(recording: Survey, run: Path, valid: np.ndarray, targets: Sequence[Path]) -> None:
    """Writes a run's mean, scan-converted like the recording, as DICOM or for zea."""
    from sonoloop.files.dicom import write_dicom
    from sonoloop.files.zea import write_zea

    rows, columns = map(np.arange, recording.usable.shape)
    convert = to_picture(recording.geometry, (valid.shape[0], valid.shape[1]), rows, columns, valid)

    def frames() -> Iterator[np.ndarray]:
        with h5py.File(run) as file:
            yield from (to_bytes(convert(mean), 0, 1) * recording.usable for mean in file["mean"])

    cine = Cine(frames, recording.cine.rate, getattr(recording.geometry, "aspect", None))
    for path in targets:
        (write_dicom if path.suffix == ".dcm" else write_zea)(
            path, cine, recording.length, DERIVATION
        )
