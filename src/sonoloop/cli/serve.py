"""`sonoloop serve`, and `sonoloop emulate`, which plays the scanner for it."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import common, scan
from sonoloop.errors import InputError

if TYPE_CHECKING:
    from sonoloop.files.runs import RunWriter
    from sonoloop.link.server import Session

Host = Annotated[str, Option(help="The address. The link has no password and no encryption.")]
Port = Annotated[int, Option(min=0, max=65535, help="The OpenIGTLink port.")]
USUAL_SECTOR = "sector:x=0,y=0,near=10,far=300,left=-40,right=40"


def serve(
    agent: Annotated[Literal["lines", "doppler"], Argument(help="Which agent.")] = "lines",
    host: Host = "127.0.0.1",
    port: Port = 18944,
    kind: Annotated[
        Literal["b-mode", "envelope", "rf", "iq", "beams", "channels"] | None,
        Option("--input", help="What arrives; by default b-mode, or for Doppler, beams."),
    ] = None,
    dynamic_range: Annotated[float, Option(min=1, max=200, help="dB from white to black.")] = 60.0,
    full_scale: Annotated[
        float | None,
        Option(min=1e-30, help="White's amplitude; by default the first frame's peak."),
    ] = None,
    sequence: Annotated[Path | None, Option(help="Doppler's probe and timing, in TOML.")] = None,
    shape: scan.Shape = (112, 112),
    budget: scan.Budget = None,
    mean_budget: scan.MeanBudget = None,
    target_error: scan.TargetError = None,
    model: scan.Model = "neural",
    policy: Annotated[str | None, Option(help="As for scan, or for doppler.")] = None,
    view: Annotated[
        bool, Option("--view", help="Serve a live page, on this machine only.")
    ] = False,
    view_port: scan.ViewPort = 18945,
    geometry: Annotated[str, Option(help="How the live page lays the lines out.")] = USUAL_SECTOR,
    out: Annotated[Path | None, Option(metavar="DIR", help="Record each exam there.")] = None,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Serve an agent to a scanner over OpenIGTLink, until Ctrl-C."""
    if kind is not None and (kind in ("beams", "channels")) != (agent == "doppler"):
        raise InputError(f"the {agent} agent does not take --input {kind}")
    if agent == "doppler" and (view or out):
        raise InputError("--view and --out are for the line agent")
    from sonoloop.link.server import Server
    from sonoloop.link.sessions import DopplerSession, LineSession

    chosen: dict[str, Any] = {"seed": seed} | ({"policy": policy} if policy else {})
    session: Session
    with ExitStack() as stack:
        if agent == "doppler":
            from sonoloop.doppler.agent import DopplerAgent
            from sonoloop.doppler.sequence import read_sequence

            timing, sampling = read_sequence(sequence, kind == "channels")
            session = DopplerSession(
                DopplerAgent(timing, **chosen), kind == "channels", sampling, device
            )
        else:
            import numpy as np

            from sonoloop.acoustics.geometry import parse
            from sonoloop.lines.agent import LineAgent

            chosen |= {"budget": budget, "mean_budget": mean_budget, "target_error": target_error}
            lines = LineAgent(shape, model=model, device=device, **chosen)
            settings = chosen | {
                "shape": shape,
                "model": Path(model).name,
                "input": kind or "b-mode",
            }
            session = LineSession(lines, kind or "b-mode", dynamic_range, full_scale)
            session.recorder = _recorder(out, shape, settings) if out else None
            if view:
                page = scan.open_view(
                    lines, parse(geometry, shape), np.ones(shape, bool), view_port
                )
                session.view = stack.enter_context(closing(page))
        stack.callback(session.reset)
        server = Server(session, host, port)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.stop())
        print("Listening on {}:{}".format(*server.address), file=sys.stderr, flush=True)
        server.serve()
    common.finish(as_json, {"steps": server.steps}, f"Served {server.steps} steps")


def _recorder(
    out: Path, shape: tuple[int, int], settings: dict[str, Any]
) -> Callable[[], "RunWriter"]:
    from sonoloop.files.runs import RunWriter

    out.mkdir(parents=True, exist_ok=True)
    paths = (out / ("run.h5" if n == 1 else f"run-{n}.h5") for n in count(1))
    return lambda: RunWriter(
        next(path for path in paths if not path.exists()), shape, "lines", settings
    )


def emulate(
    file: scan.File = None,
    host: Host = "127.0.0.1",
    port: Port = 18944,
    repeat: Annotated[int, Option(min=1, help="Times to play the recording.")] = 1,
    paced: Annotated[bool, Option("--paced", help="Keep to the recording's frame rate.")] = False,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    as_json: common.Json = False,
) -> None:
    """Play a recording to `sonoloop serve`, as a scanner would."""
    import numpy as np

    from sonoloop.files.cine import bundled_loop
    from sonoloop.files.survey import survey
    from sonoloop.lines.evaluation.replay import Replay, at_rate, averages, errors, resample
    from sonoloop.link.client import Link
    from sonoloop.loop import run

    recording = survey(file or bundled_loop(), geometry, axes)
    with closing(Link(host, port)) as link:
        if "lines" not in link.action:
            raise InputError("the server runs the Doppler agent, and a cine loop is not for that")
        link.reset()
        shape = link.action["shape"]
        frames = (x for _ in range(repeat) for x in resample(recording, tuple(shape)).frames)
        scanner = Replay(at_rate(frames, recording.playback_rate) if paced else frames)
        valid, rows, seconds = resample(recording, tuple(shape)).valid, [], []
        for step in run(link, scanner):
            rows.append(errors(step.belief["RECONSTRUCTION"][valid], scanner.truth[valid]))
            seconds.append(step.seconds)
    figures = {"frames": len(rows), **averages(rows), "ms_per_frame": 1e3 * np.median(seconds)}
    summary = "{frames} frames: PSNR {psnr:.1f} dB, {ms_per_frame:.1f} ms a round trip"
    common.finish(as_json, figures, summary.format(**figures))
