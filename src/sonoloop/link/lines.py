"""The line agent, as the server drives it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from time import monotonic, perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.compression import compress, envelope
from sonoloop.errors import InputError
from sonoloop.files.runs import RunWriter
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.evaluation.storing import stored_frame, stored_settings
from sonoloop.lines.tasks.catalogue import load_task, log_for
from sonoloop.link.igtl import Placed
from sonoloop.link.placing import Layout, layout_of
from sonoloop.link.recording import Recorder
from sonoloop.link.session import Session
from sonoloop.link.showing import LivePictures, what_to_show

if TYPE_CHECKING:
    from sonoloop.link.scenes import Scene

MOST_SAMPLES = 2**14  # along a line: four times those of 30 cm of RF at 10 MHz
MOST_COPIES = 4  # of each line, in one frame


@dataclass
class LineSession(Session):
    """`kind` is b-mode, envelope, rf or iq; `dynamic_range` and `full_scale` are `compress`'s.

    Without a `full_scale`, each exam takes the peak of its first echoes as white. `geometry` and
    `depth` (mm) say how the lines lie, unless a scanner says so itself at the start of an exam.
    """

    agent: LineAgent
    kind: str = "b-mode"
    dynamic_range: float = 60.0
    full_scale: float | None = None
    recorder: Recorder | None = None
    geometry: str | None = None
    depth: float | None = None
    show: str | None = None  # on the live page, as in `scan`
    dehaze: bool = False

    def __post_init__(self) -> None:
        what_to_show(self.agent, self.show)
        self._lay_out(self.geometry, self.depth)
        self._start_exam()

    def _lay_out(self, geometry: object, depth: object) -> None:
        self.layout = layout_of(self.agent.shape, geometry, depth)
        task, device = self.agent.spec.task, self.agent.spec.device
        if (
            task and log_for(self.agent.task) and isinstance(self.layout, Layout)
        ):  # its areas depend on how the lines lie
            self.agent.task = load_task(
                task, device, self.layout.geometry, self.layout.in_millimetres
            )

    def scene(self) -> "Scene":
        millimetres = 1.0 if self.layout.in_millimetres else None
        self._pictures = LivePictures(
            self.agent, self.show, self.dehaze, self.layout.drawn, millimetres
        )
        return self._pictures.scene

    def _start_exam(self) -> None:
        self._white, self._seconds = self.full_scale, 0.0
        self._belief: LineBelief | None = None
        self._action: dict[str, Any] | None = None
        self._first_heard: float | None = None

    def action(self) -> dict[str, Any]:
        if self._action is None:
            start, self._chosen_by = perf_counter(), self.agent.spec
            self._action = self._choose()
            self._choosing = perf_counter() - start
        fault = self.recorder and self.recorder.fault
        return self._action | {"warning": fault} if fault else self._action

    def _choose(self) -> dict[str, Any]:
        return {"lines": self.agent.act().tolist(), "shape": self.agent.shape}

    def most_values(self, fired: Any) -> int:
        count = len(fired if isinstance(fired, list) else self.action()["lines"])
        return MOST_SAMPLES * min(count, MOST_COPIES * prod(self.agent.shape[1:]))

    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        self.action()
        start, heard = perf_counter(), monotonic()
        belief = self._update(pixels, fired)
        self._belief, self._used, self._action = belief, self._chosen_by, None
        self._seconds = self._choosing + perf_counter() - start
        self._first_heard = self._first_heard or heard
        self._time = heard - self._first_heard
        return {"RECONSTRUCTION": belief.mean, "UNCERTAINTY": belief.std}

    def _update(self, pixels: np.ndarray, fired: Any) -> LineBelief:
        if len(pixels) != 1:
            raise InputError("lines must come as one slice: i across the lines, j down them")
        if not (fired is None or (isinstance(fired, list) and all(type(x) is int for x in fired))):
            raise InputError('"fired" must be a list of line numbers')
        white = self._white or float(envelope(pixels[0], self.kind).max(initial=0))
        columns = compress(
            pixels[0],
            self.kind,
            dynamic_range=self.dynamic_range,
            full_scale=white or 1,
            depth=self.agent.shape[0],
        )
        belief = self.agent.perceive(columns, fired)
        self._white = white
        return belief

    def after_answer(self) -> None:
        if self._belief is None:
            return
        if self.recorder:
            frame = stored_frame(self._belief, self._seconds, self._time)
            self.recorder.append(frame._replace(used=self._used.to_dict()), self._open_run)
            self._tell_fault()
        if self.view:
            self._pictures.show(self.view, self._belief, self._seconds)

    def _open_run(self, path: Path) -> RunWriter:
        settings = stored_settings(self._used) | {"input": self.kind}
        size = (1e-3, 1e-3) if self.layout.in_millimetres else None
        return RunWriter(path, self.agent.shape, self.layout.text, settings, size)

    def placed_images(self) -> Callable[[], dict[str, Placed]] | None:
        return partial(_placed, self.layout, self._belief) if self._belief else None

    def flush(self) -> None:
        if self.recorder:
            self.recorder.flush()
            self._tell_fault()

    def _tell_fault(self) -> None:
        if self.view and self.recorder:
            self.view.set_notice(self.recorder.fault or "")

    def begin(self, request: dict[str, Any]) -> None:
        """What the server's user gave counts for more than what a scanner says."""
        self._lay_out(self.geometry or request.get("geometry"), self.depth or request.get("depth"))
        self.reset()

    def reset(self) -> None:
        if self.recorder:
            self.recorder.end_exam()
            self._tell_fault()
        self.agent.reset()
        self._start_exam()


def _placed(layout: Any, belief: LineBelief) -> dict[str, Placed]:
    """Where the scale is unknown, the name says so, lest someone measure on the picture."""
    name = "SCAN" if layout.in_millimetres else "UNSCALED"
    return {name: layout.place(belief.mean), f"{name}_STD": layout.place(belief.std)}
