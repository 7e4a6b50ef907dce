"""`sonoloop doppler`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT

WARD = "Hardships of a ward"
TRACES = ".fhr", ".fhrm", ".csv", ".tsv", ".txt"


def doppler(
    file: Annotated[
        Path | None, Argument(help="Doppler audio, or channel data (.mat); by default, simulate.")
    ] = None,
    snr: Annotated[float, Option(min=-100, max=60, help="dB, with both beams on the heart.")] = 0.0,
    policy: Annotated[
        str, Option(help="balanced, logdet, mixture, power; or fixed, sweep, peak, oracle.")
    ] = "balanced",
    trace: Annotated[
        list[Path] | None,
        Option(help="A heart-rate trace (.fhr, .fhrm or a text table), or a folder of .fhr(m)."),
    ] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=10_000, help="By default 2, or two for each long trace.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, max=100_000, help="In an episode; by default, 4 minutes' worth.")
    ] = None,
    scanner: Annotated[
        Literal["narrow-band", "channels"], Option(help="channels simulates every element.")
    ] = "narrow-band",
    track_depth: Annotated[
        bool, Option("--track-depth", help="Use 16 gates from 60 to 100 mm, not one at 80.")
    ] = False,
    heart_size: Annotated[float, Option(min=0.1, max=4, help="Times the usual.")] = 1.0,
    depth_drift: Annotated[float, Option(min=0, max=40, help="mm over an episode.")] = 0.0,
    sound_speed: Annotated[float, Option(min=1300, max=1800, help="True, in m/s.")] = 1540.0,
    particles: Annotated[int, Option(help="Of the agent's filter.")] = 2000,
    motion: Annotated[
        Literal["stepwise", "restless"],
        Option(help="A restless heart moves within a step too.", rich_help_panel=WARD),
    ] = "stepwise",
    pulses: Annotated[
        int, Option(min=8, max=65535, help="In a step, at 1.5 kHz.", rich_help_panel=WARD)
    ] = 2000,
    gain: Annotated[
        float,
        Option(min=-60, max=60, help="dB from the first gate to the last.", rich_help_panel=WARD),
    ] = 0.0,
    breathing: Annotated[
        float, Option(min=0, max=50, help="The tissue's peak speed, in mm/s.", rich_help_panel=WARD)
    ] = 0.0,
    mother: Annotated[
        float | None,
        Option(min=-40, max=40, help="Add her artery, in dB over the heart.", rich_help_panel=WARD),
    ] = None,
    no_fetus: Annotated[
        bool, Option("--no-fetus", help="Put the heart out of view.", rich_help_panel=WARD)
    ] = False,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Steer a Doppler beam onto a fetal heart, or read a Doppler recording."""
    if file is not None and (trace or file.suffix.lower() in TRACES):
        raise InputError("name each heart-rate trace with its own --trace, and give no FILE")
    from sonoloop.workflows.doppler import map_flow, read_clip, steer

    out = common.default_out(out, "doppler", overwrite)
    if file is None:
        figures = steer(
            out,
            traces=trace or (),
            overwrite=overwrite,
            progress=common.tracked,
            snr=snr,
            steps=steps,
            size=heart_size,
            drift=depth_drift / 1e3,
            speed=sound_speed,
            motion=motion,
            gain=gain,
            breathing=breathing / 1e3,
            mother=mother,
            fetus=not no_fetus,
            policy=policy,
            episodes=episodes,
            scanner=scanner,
            track_depth=track_depth,
            pulses=pulses,
            particles=particles,
            seed=seed,
            device=device,
        )
        summary = _steering_summary(figures)
    elif file.suffix.lower() == ".mat":
        figures = map_flow(file, out, overwrite=overwrite, device=device)
        summary = f"Doppler map of {figures['frames']} frames"
    else:
        figures = read_clip(file, out, overwrite=overwrite)
        summary = figures["summary"]
    common.finish(as_json, figures, summary, f"Open {out / REPORT}")


def _steering_summary(figures: dict[str, Any]) -> str:
    if "median_error_deg" in figures:
        text = "{within_5_bpm:.0%} of steps within 5 bpm at {snr:g} dB, {off_by_10_bpm:.1%} wrong, "
        text += "median error {median_error_deg:.2f} degrees"
    else:
        text = "With no fetus in view, {off_by_10_bpm:.1%} of steps gave a fetal rate"
    if "maternal_within_5_bpm" in figures:
        text += ", the mother's pulse read on {maternal_within_5_bpm:.0%}"
    return (text + ", {ms_per_step:.1f} ms a step").format(**figures)
