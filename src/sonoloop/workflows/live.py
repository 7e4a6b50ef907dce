"""A line agent on the live page."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from sonoloop.files.cine import kind_of
from sonoloop.files.volumes import open_volumes
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.replay import at_rate, replay
from sonoloop.lines.evaluation.sources import open_source
from sonoloop.lines.specification import AgentSpec
from sonoloop.link.showing import LivePictures
from sonoloop.link.view import PORT, View
from sonoloop.settings import checked


def play(
    file: Path | None = None,
    *,
    volume: bool = False,
    port: int = PORT,
    announce: Callable[[str], None] = print,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
    show: str | None = None,
    dehaze: bool = False,
    **agent: Any,
) -> None:
    """Plays a recording on the live page, over and over, until interrupted.

    `announce` is told the page's address. The other arguments are those of `scan`.
    """
    if "shape" not in agent and (volume or (file and kind_of(file) == "volumes")):
        agent["shape"] = open_volumes(file, None, geometry, axes, depth).shape
    spec = checked(AgentSpec, agent)
    source = open_source(file, spec.shape, geometry, axes, depth)
    lines = LineAgent.from_spec(
        spec, geometry=source.geometry, in_millimetres=bool(source.millimetres)
    )
    pictures = LivePictures(lines, show, dehaze, source.geometry, source.millimetres, source.valid)
    with closing(View(pictures.scene, port, connected=True)) as view:
        announce(f"Open {view.url}")
        while True:
            for step, _ in replay(lines, at_rate(source.frames(), source.rate), spec.noise, None):
                pictures.show(view, step.belief, step.seconds)
                view.apply_controls()
