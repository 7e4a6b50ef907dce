"""`sonoloop scan`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import agent_options as options
from sonoloop.cli import common
from sonoloop.errors import InputError


def scan(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...",
            help="Loops, volumes, channel data or run files; by default, pydicom's echo loop.",
        ),
    ] = None,
    budget: options.Budget = None,
    mean_budget: options.MeanBudget = None,
    target_error: options.TargetError = None,
    shape: options.Shape = None,
    group: options.Group = None,
    noise: options.Noise = None,
    model: options.Model = None,
    policy: options.Policy = None,
    task: options.Task = None,
    metric: Annotated[
        list[str] | None, Option(metavar="MODULE:OBJECT", help="A figure of your own to add.")
    ] = None,
    show: options.Show = None,
    samples: options.Samples = None,
    dehaze: options.Dehaze = False,
    lag: options.Lag = None,
    export: options.Export = None,
    volume: Annotated[
        bool, Option("--volume", help="Scan in 3D; without a file, a generated beating heart.")
    ] = False,
    scanner: Annotated[
        Literal["lines", "channels"], Option(help="Replay a loop's lines, or simulate its echoes.")
    ] = "lines",
    waves: options.Waves = None,
    probe: Annotated[Path | None, Option(help="The simulator's probe, in TOML.")] = None,
    snr: Annotated[float | None, Option(metavar="DB", help="The simulator's SNR.")] = None,
    harmonic: Annotated[bool, Option("--harmonic", help="Simulate harmonic imaging.")] = False,
    live: Annotated[
        bool, Option("--live", help="Write nothing: play on a live page, until Ctrl-C.")
    ] = False,
    view_port: options.ViewPort = 18945,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    depth: common.Depth = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Reconstruct a recording from a few chosen transmits a frame."""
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
        seed=seed,
        device=device,
    )
    settings |= {"geometry": geometry, "axes": axes, "depth": depth, "show": show, "dehaze": dehaze}
    if live:
        if out or export or as_json or metric or len(files or ()) > 1:
            raise InputError(
                "--live plays one file, and takes no --out, --export, --metric or --json"
            )
        if scanner != "lines" or waves or probe or harmonic or snr is not None:
            raise InputError(
                "--live is for loops and volumes: serve channel data with `serve --view`"
            )
        from sonoloop.workflows.live import play

        with suppress(KeyboardInterrupt):
            play(
                files[0] if files else None,
                volume=volume,
                port=view_port,
                announce=common.announce,
                **settings,
            )
        return
    from sonoloop.workflows.scan import scan as run_scan

    figures = run_scan(
        files or (),
        common.default_out(out, "scan", overwrite),
        overwrite=overwrite,
        lag=lag,
        export=export or (),
        metrics=metric or (),
        volume=volume,
        scanner=scanner,
        waves=waves,
        probe=probe,
        snr=snr,
        harmonic=harmonic,
        progress=common.tracked,
        **settings,
    )
    common.finish_each(as_json, figures, files or (), summary)


def summary(figures: dict[str, Any]) -> list[str]:
    """The terminal's lines for one recording or run."""
    unit = "transmits" if "transmits_per_frame" in figures else "lines"
    count, fired = figures["frames"], round(figures[f"{unit}_per_frame"], 2)
    text = f"{count} frame{'s' * (count != 1)} from {fired:g} {unit}{' each' * (count != 1)}"
    if "psnr" in figures:
        text += f": PSNR {figures['psnr']:.1f} dB, SSIM {figures['ssim']:.3f}"
    if "psnr" in figures.get("reviewed", {}):
        text += f" ({figures['reviewed']['psnr']:.1f} dB with hindsight)"
    return [f"{text}, {figures['ms_per_frame']:.1f} ms a frame", *figures.get("notes", ())]
