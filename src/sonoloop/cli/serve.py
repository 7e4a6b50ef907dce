"""`sonoloop serve`, and `sonoloop emulate`, which plays the scanner for it."""

import signal
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sonoloop.cli import agent_options as options
from sonoloop.cli import common
from sonoloop.errors import InputError

Host = Annotated[str, Option(help="The address. The link has no password and no encryption.")]
Port = Annotated[int, Option(min=0, max=65535, help="The OpenIGTLink port.")]


def serve(
    agent: Annotated[Literal["lines", "doppler"], Argument(help="Which agent.")] = "lines",
    host: Host = "127.0.0.1",
    port: Port = 18944,
    allow: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS", help="An address or network that may connect to --host."),
    ] = None,
    kind: Annotated[
        Literal["b-mode", "envelope", "rf", "iq", "beams", "channels"] | None,
        Option("--input", help="What arrives; by default b-mode, or for Doppler, beams."),
    ] = None,
    dynamic_range: Annotated[
        float | None, Option(min=1, max=200, help="dB from white to black; by default 60.")
    ] = None,
    full_scale: Annotated[
        float | None,
        Option(min=1e-30, help="White's amplitude; by default the first frame's peak."),
    ] = None,
    sequence: Annotated[
        Path | None,
        Option("--sequence", "--probe", help="For Doppler and channels: the probe, in TOML."),
    ] = None,
    shape: options.Shape = None,
    budget: options.Budget = None,
    mean_budget: options.MeanBudget = None,
    target_error: options.TargetError = None,
    group: options.Group = None,
    noise: options.Noise = None,
    model: options.Model = None,
    policy: options.Policy = None,
    task: options.Task = None,
    samples: options.Samples = None,
    waves: options.Waves = None,
    view: Annotated[
        bool, Option("--view", help="Serve a live page, on this machine only.")
    ] = False,
    view_port: options.ViewPort = 18945,
    show: options.Show = None,
    dehaze: options.Dehaze = False,
    geometry: Annotated[
        str | None, Option(help="How the lines lie, as in scan; by default, as the scanner says.")
    ] = None,
    depth: common.Depth = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Record each exam there.")] = None,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Serve an agent to a scanner over OpenIGTLink, until Ctrl-C."""
    if kind not in (None, "channels") and (kind == "beams") != (agent == "doppler"):
        raise InputError(f"the {agent} agent does not take --input {kind}")
    if (show or dehaze) and not view:
        raise InputError("--show and --dehaze are for the live page: add --view")
    from sonoloop.workflows import serve as workflow

    settings = options.agent_settings(
        shape,
        group,
        budget=budget,
        mean_budget=mean_budget,
        target_error=target_error,
        noise=noise,
        model=model,
        policy=policy,
        task=task,
        samples=samples,
        waves=waves,
        dynamic_range=dynamic_range,
        full_scale=full_scale,
        geometry=geometry,
        depth=depth,
        seed=seed,
        device=device,
    )
    if agent == "doppler":
        if out or show or dehaze or settings.keys() - {"policy", "seed", "device"}:
            raise InputError("of the line agent's options, Doppler takes only --policy and --view")
        session = workflow.doppler_session(sequence, kind == "channels", **settings)
    elif kind == "channels":
        from sonoloop.workflows.channels import channel_session

        session = channel_session(sequence, out, show=show, dehaze=dehaze, **settings)
    elif sequence or waves:
        raise InputError("--probe and --waves need --input channels")
    else:
        session = workflow.line_session(
            kind or "b-mode",
            out,
            show=show,
            dehaze=dehaze,
            **settings,
        )
    with workflow.serving(session, host, port, allow or (), view_port if view else None) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.stop())
        if session.view:
            common.announce(f"Open {session.view.url}")
        common.announce("Listening on {}:{}".format(*server.address))
        server.serve()
    common.finish(as_json, {"steps": server.steps}, f"Served {server.steps} steps")


def emulate(
    file: Annotated[
        Path | None,
        Argument(help="A loop or volumes; by default, an example that suits the server."),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 18944,
    repeat: Annotated[int, Option(min=1, help="Times to play the recording.")] = 1,
    paced: Annotated[bool, Option("--paced", help="Keep to the recording's frame rate.")] = False,
    noise: Annotated[float, Option(min=0, max=1, help="The deviation of noise to add.")] = 0.0,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    depth: common.Depth = None,
    as_json: common.Json = False,
) -> None:
    """Play a recording to `sonoloop serve`, as a scanner would."""
    from sonoloop.workflows.serve import emulate as run_emulator

    figures = run_emulator(
        file,
        host,
        port,
        repeat=repeat,
        paced=paced,
        noise=noise,
        geometry=geometry,
        axes=axes,
        depth=depth,
    )
    summary = "{frames} frames: PSNR {psnr:.1f} dB, {ms_per_frame:.1f} ms a round trip"
    common.finish(as_json, figures, summary.format(**figures))
