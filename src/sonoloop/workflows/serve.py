"""An agent behind OpenIGTLink, and a recording that plays the scanner for it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.specification import AgentSpec
from sonoloop.link.client import Link
from sonoloop.link.lines import LineSession
from sonoloop.link.recording import Recorder
from sonoloop.link.server import PORT, Server
from sonoloop.link.session import Session
from sonoloop.loop import run
from sonoloop.settings import checked


@contextmanager
def serving(
    session: Session,
    host: str = "127.0.0.1",
    port: int = PORT,
    allow: Sequence[str] = (),
    view_port: int | None = None,
) -> Iterator[Server]:
    """A server for `session` that is listening, with a live page if `view_port` is given.

    Call its `serve`. When the block ends, any recording is closed.
    """
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(session, host, port, allow)))
        if view_port is not None:
            from sonoloop.link.view import View

            session.view = stack.enter_context(closing(View(session.scene(), view_port)))
        stack.callback(session.reset)
        yield server


def line_session(
    kind: str = "b-mode",
    out: Path | None = None,
    *,
    dynamic_range: float = 60.0,
    full_scale: float | None = None,
    geometry: str | None = None,
    depth: float | None = None,
    show: str | None = None,
    dehaze: bool = False,
    **agent: Any,
) -> Session:
    """The line agent with the settings `agent`, for lines of `kind`. See `LineSession`.

    With `out`, each exam is recorded in that folder.
    """
    lines, recorder = LineAgent.from_spec(checked(AgentSpec, agent)), Recorder(out) if out else None
    return LineSession(
        lines, kind, dynamic_range, full_scale, recorder, geometry, depth, show, dehaze
    )


def doppler_session(
    sequence: Path | None = None, channels: bool = False, device: str = "cpu", **agent: Any
) -> Session:
    """The Doppler agent with the settings `agent`, for the beams or `channels` of `sequence`."""
    from sonoloop.doppler.agent import DopplerAgent
    from sonoloop.doppler.sequence import read_sequence
    from sonoloop.link.doppler import DopplerSession

    timing, sampling = read_sequence(sequence, channels)
    return DopplerSession(DopplerAgent(timing, **agent), channels, sampling, device)


def emulate(
    file: Path | None = None,
    host: str = "127.0.0.1",
    port: int = PORT,
    *,
    repeat: int = 1,
    paced: bool = False,
    noise: float = 0.0,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
) -> dict[str, float]:
    """Plays a recording `repeat` times to a served line agent, and scores the answers.

    `paced` keeps to the recording's frame rate. `noise` is the deviation added to each sample.
    """
    from sonoloop.lines.evaluation.metrics import errors
    from sonoloop.lines.evaluation.replay import Replay, at_rate, averages
    from sonoloop.lines.evaluation.sources import open_source

    with closing(Link(host, port)) as link:
        if "shape" not in link.action or "transmits" in link.action:
            raise InputError("the server does not run the line agent, which a recording is for")
        shape = tuple(link.action["shape"])
    source = open_source(file, shape, geometry, axes, depth)
    frames = (frame for _ in range(repeat) for frame in source.frames())
    scanner = Replay(at_rate(frames, source.rate) if paced else frames, noise)
    rows, seconds = [], []
    with closing(Link(host, port)) as link:
        link.reset(source.layout, source.depth)
        for step in run(link, scanner):
            rows.append(
                errors(step.belief["RECONSTRUCTION"][source.valid], scanner.truth[source.valid])
            )
            seconds.append(step.seconds)
    return {"frames": len(rows), **averages(rows), "ms_per_frame": 1e3 * float(np.median(seconds))}
