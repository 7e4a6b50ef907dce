"""The live page. The loop only leaves its newest step here, and other threads do all the rest."""

import struct
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from secrets import token_hex
from threading import Condition, Lock
from time import monotonic
from typing import Any, NamedTuple

import msgspec

from sonoloop.errors import InputError
from sonoloop.link.scenes import Scene
from sonoloop.link.view_server import PageServer
from sonoloop.report.frames import CHUNK, Frames
from sonoloop.report.page import as_data, render

PORT = 18945
HEARTBEAT_SECONDS = 0.2  # the longest that a page waits for news
FRESH_SECONDS = 0.02  # that it waits for a newer step, when there is one already
CONTROL_SECONDS = 2.0  # that a page waits for the loop to take a change


class _Exam(NamedTuple):
    name: str  # unlike any other's, even after a restart
    scene: Scene


class _Step(NamedTuple):
    exam: _Exam
    number: int
    time: float
    content: tuple[Any, ...]


class View:
    """Serves a page that shows `scene`, on the loopback address only. Port 0 picks a free one.

    The loop's thread calls the methods up to `close`. None of them waits for a browser.
    """

    def __init__(self, scene: Scene, port: int = PORT, connected: bool = False) -> None:
        self._connected, self._notice = connected, ""
        self._news, self._drawing = Condition(), Lock()
        self._wishes: deque[tuple[dict[str, Any], Future[None]]] = deque()
        self._drawn: tuple[_Step | None, dict[str, Any], bytes] = None, {}, b""
        self.new_exam(scene)
        page = "".join(render("live.html", None, title="sonoloop live"))
        self._server = PageServer(port, page.encode(), self._answers, self._request)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/"

    def show(self, *step: Any) -> None:
        """Takes what the scene's `snapshot` takes. The caller must not change it afterwards."""
        number = self._step.number + 1 if self._step else 0
        self._step: _Step | None = _Step(self._exam, number, monotonic(), step)
        with self._news:
            self._news.notify_all()

    def new_exam(self, scene: Scene | None = None) -> None:
        """Clears every page. A `scene` replaces the present one."""
        self._step = None
        self._refusal: tuple[int, str, float] | None = None  # how many, the last, and its time
        self._exam: _Exam = _Exam(token_hex(8), scene or self._exam.scene)

    def set_connected(self, connected: bool) -> None:
        """Says whether a scanner is there."""
        self._connected = connected

    def refuse(self, message: str) -> None:
        """Says that a message from the scanner was refused, and why."""
        self._refusal = self._refusal[0] + 1 if self._refusal else 1, message[:500], monotonic()

    def set_notice(self, text: str) -> None:
        """Shows a warning until it is set to ""."""
        self._notice = text

    def apply_controls(self) -> bool:
        """Makes the changes that pages asked for, and says whether there were any.

        Call it between frames, and several times a second while there are none.
        """
        changed = False
        while self._wishes:
            wish, outcome = self._wishes.popleft()
            if not outcome.set_running_or_notify_cancel():
                continue
            try:
                self._exam.scene.configure(wish)
            except InputError as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)
                changed = True
        return changed

    def close(self) -> None:
        """Stops serving, and frees the port."""
        self._server.close()

    def _request(self, wish: dict[str, Any]) -> None:
        """Hands a page's change to the loop, and waits for the outcome."""
        outcome: Future[None] = Future()
        self._wishes.append((wish, outcome))
        try:
            outcome.result(CONTROL_SECONDS)
        except TimeoutError:
            if outcome.cancel():
                raise InputError("the agent is busy, so nothing was changed") from None
            outcome.result()

    def _answers(self, known_exam: str, known_frame: int | None) -> Iterator[bytes]:
        """Yields what a page lacks: two lengths, then a JSON header and a step's pictures.

        A page that wants no pictures, being frozen or hidden, has no `known_frame`.
        """

        def unseen() -> _Step | None:
            if (step := self._step) is None or known_frame is None:
                return None
            return None if (step.exam.name, step.number) == (known_exam, known_frame) else step

        def has_news() -> bool:
            return unseen() is not None or self._exam.name != known_exam

        while True:
            with self._news:
                if unseen():  # drawing just after a frame falls into the pause before the next
                    self._news.wait(FRESH_SECONDS)
                self._news.wait_for(has_news, HEARTBEAT_SECONDS)
            step, exam, pictures = unseen(), self._exam, b""
            header = self._status(exam)
            if exam.name != known_exam:
                known_exam, known_frame = exam.name, None if known_frame is None else -1
                with self._drawing:
                    header["layout"] = _layout(exam.scene)
            if step and step.exam is exam:
                described, pictures = self._draw(step)
                header["step"], known_frame = (
                    described | {"age": monotonic() - step.time},
                    step.number,
                )
            text = msgspec.json.encode(header)
            yield struct.pack("<II", len(text), len(pictures)) + text + pictures

    def _status(self, exam: _Exam) -> dict[str, Any]:
        refusal = self._refusal
        return {
            "exam": exam.name,
            "connected": self._connected,
            "notice": self._notice,
            "refusal": refusal and (*refusal[:2], monotonic() - refusal[2]),
            "controls": exam.scene.controls(),
        }

    def _draw(self, step: _Step) -> tuple[dict[str, Any], bytes]:
        """Describes a step once, however many pages ask."""
        with self._drawing:
            if self._drawn[0] is not step:
                scene = step.exam.scene
                snapshot = scene.snapshot(*step.content)
                names = list(snapshot.pictures)
                described = as_data(snapshot._asdict() | {"pictures": names}, [])
                levels = (scene.streams[n].levels(snapshot.pictures[n]).tobytes() for n in names)
                self._drawn = step, described | {"number": step.number}, b"".join(levels)
            return self._drawn[1:]


def _layout(scene: Scene) -> dict[str, Any]:
    """A scene as the page builds it. Pictures that never change travel with it."""
    streams: list[Frames] = list(scene.streams.values())
    layout = as_data({"player": scene.player, "plots": scene.plots, "step": scene.step}, streams)
    return layout | {
        "names": list(scene.streams),
        "streams": [stream.describe() for stream in streams],
        "stills": ["".join(stream.chunks()) for stream in streams],
        "chunk": CHUNK,
    }
