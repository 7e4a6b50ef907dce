"""`sonoloop doppler`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from sonoloop.doppler.scenario import Scenario

REPORT, VIDEO, STEPS, MAP = "report.html", "steering.mp4", "steps.csv", "map.npz"
TRACE_STARTS = 600, 1200  # seconds
Outcome = tuple[dict[str, Any], str]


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
        Option(help="A heart-rate trace (.fhr, or one value a line at 4 Hz), or a folder of .fhr."),
    ] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=10_000, help="By default 2, or two for each long trace.")
    ] = None,
    steps: Annotated[int, Option(min=16, max=100_000, help="Of 1.33 s, in an episode.")] = 180,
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
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Steer a Doppler beam onto a fetal heart, or read a Doppler recording."""
    if file is not None and (trace or file.suffix.lower() == ".fhr"):
        raise InputError("name each heart-rate trace with its own --trace, and give no FILE")
    if any(value != value for value in (snr, heart_size, depth_drift, sound_speed)):
        raise InputError("NaN is not a setting")
    is_map = file is not None and file.suffix.lower() == ".mat"
    names = [REPORT, *([MAP] if is_map else [] if file else [VIDEO, STEPS])]
    out, stage = common.results_folder(out, "doppler", names, overwrite)
    if device != "cpu":
        from sonoloop.networks.weights import resolve_device

        resolve_device(device)
    with stage as folder:
        if file is not None:
            figures, summary = _map(file, folder, device) if is_map else _audio(file, folder)
        else:
            from sonoloop.doppler.scenario import Scenario

            scenario = Scenario(snr, steps, heart_size, drift=depth_drift / 1e3, speed=sound_speed)
            options = {"channels": scanner == "channels", "particles": particles, "device": device}
            deep = track_depth or depth_drift > 0 or scanner == "channels"
            traces = _windows(trace or [], steps)
            count = episodes or len(traces) or 2
            figures, summary = _steer(scenario, deep, policy, traces, count, seed, options, folder)
    common.finish(as_json, figures | {"out": str(out)}, summary, f"Open {out / REPORT}")


def _audio(file: Path, folder: Path) -> Outcome:
    from sonoloop.doppler.rate import overall, readings
    from sonoloop.files.doppler import read_audio
    from sonoloop.report.doppler import write_audio

    samples, rate = read_audio(file)
    if not len(samples):
        raise InputError(f"{file}: it holds no sound")
    parts = readings(samples, rate)
    whole = overall([part for _, part in parts])
    write_audio(folder / REPORT, samples, rate, whole, parts)
    figures = vars(whole) | {"readings": [{"seconds": t, "bpm": part.bpm} for t, part in parts]}
    return figures, "No beat can be trusted." if whole.bpm is None else f"{whole.bpm:.1f} bpm"


def _map(file: Path, folder: Path, device: str) -> Outcome:
    import numpy as np

    from sonoloop.doppler.maps import doppler_map
    from sonoloop.files.doppler import read_channels
    from sonoloop.report.doppler import write_map

    data = read_channels(file)
    result = doppler_map(data, device)
    np.savez(folder / MAP, **result._asdict())
    write_map(folder / REPORT, result)
    figures = {"frames": data.rf.shape[2], "shape": result.power.shape, "nyquist": result.nyquist}
    return figures, f"Doppler map of {data.rf.shape[2]} frames"


def _windows(sources: list[Path], steps: int) -> list["np.ndarray"]:
    """The benchmark's stretches of each trace, or its beginning where it is too short for them."""
    from sonoloop.doppler.scenario import TRACE_RATE
    from sonoloop.doppler.sequence import Sequence
    from sonoloop.files.collection import list_files
    from sonoloop.files.doppler import read_trace

    needed = int(steps * Sequence().seconds * TRACE_RATE) + 2
    windows = []
    for path in list_files(sources, [".fhr"]):
        if len(bpm := read_trace(path)) < needed:
            raise InputError(f"{path}: {steps} steps need {needed} values at 4 Hz, not {len(bpm)}")
        stretches = [bpm[int(start * TRACE_RATE) :][:needed] for start in TRACE_STARTS]
        windows += [part for part in stretches if len(part) == needed] or [bpm[:needed]]
    return windows


def _steer(
    scenario: "Scenario",
    deep: bool,
    policy: str,
    traces: list["np.ndarray"],
    count: int,
    seed: int,
    options: dict[str, Any],
    folder: Path,
) -> Outcome:
    import numpy as np

    from sonoloop.doppler.episode import as_table, episode, score
    from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
    from sonoloop.report.doppler import write_steering

    sequence = Sequence(gates=DEPTH_GATES) if deep else Sequence()
    runs = (
        episode(
            scenario,
            sequence,
            policy,
            [seed, n],
            traces[n % len(traces)] if traces else None,
            **options,
        )
        for n in range(count)
    )
    total = count * scenario.steps
    moments = list(common.tracked((moment for run in runs for moment in run), "Steering", total))
    figures = score(moments)
    columns = {"episode": np.arange(total) // scenario.steps}
    columns |= {name: values for name, values in as_table(moments).items() if values.ndim == 1}
    rows = np.column_stack(list(columns.values()))
    np.savetxt(folder / STEPS, rows, "%.6g", ",", header=",".join(columns), comments="")
    settings = {"snr": scenario.snr, "policy": policy, "episodes": count, "seed": seed}
    settings |= {"gates": len(sequence.gates), "traces": "real" if traces else "synthetic"}
    first = as_table(moments[: scenario.steps])
    write_steering(
        folder / REPORT, folder / VIDEO, first, figures, sequence.angles, sequence.seconds, settings
    )
    return figures | settings, (
        f"{figures['within_5_bpm']:.0%} of steps within 5 bpm at {scenario.snr:g} dB, median error "
        f"{figures['median_error_deg']:.2f} degrees, {figures['ms_per_step']:.1f} ms a step"
    )
