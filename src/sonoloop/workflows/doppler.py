"""What `sonoloop doppler` does: steer onto a simulated heart, read a clip, or map a flow."""

import csv
from collections.abc import Sequence as Several
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from sonoloop.doppler.episode import UNSCORED, Moment, as_table, episode, score
from sonoloop.doppler.motion import TRACE_RATE
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.errors import InputError, require_torch
from sonoloop.files.atomic import REPORT, results_folder
from sonoloop.files.blame import FileError, blaming
from sonoloop.files.formats.traces import WORDS, read_trace
from sonoloop.settings import checked
from sonoloop.workflows import Progress, silently

VIDEO, STEPS, MAP = "steering.mp4", "steps.csv", "map.npz"
OUTPUTS = REPORT, VIDEO, STEPS, MAP
EPISODE_SECONDS = 240.0
TRACE_STARTS = 600, 1200  # seconds into a trace, at which the benchmark's episodes begin
SHOWN_STEPS = 3000  # of the first episode, in the report and the video


class Steering(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of `steer` that are not the scenario's."""

    policy: str = "balanced"
    episodes: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    scanner: Literal["narrow-band", "channels"] = "narrow-band"
    track_depth: bool = False
    pulses: int = Sequence.pulses
    particles: int = 2000
    seed: Annotated[int, Meta(ge=0)] = 0
    device: str = "cpu"


def steer(
    out: str | Path = "sonoloop-doppler",
    *,
    traces: Several[str | Path] = (),
    overwrite: bool = False,
    progress: Progress = silently,
    **settings: Any,
) -> dict[str, Any]:
    """Steers the beam onto a simulated heart, writes a report, and returns the figures.

    Args:
        out: The folder for the report, the animation and steps.csv.
        traces: Heart-rate traces, or folders of them. By default the rates are synthetic.
        settings: Any field of `Scenario`, in SI units, or of `Steering`. There are 16 gates with
            `track_depth`, `drift`, `gain` or the "channels" scanner, and otherwise one.
    """
    from sonoloop.files.collection import list_files
    from sonoloop.report.doppler.animation import write_animation
    from sonoloop.report.doppler.steering import write_steering

    world = {name: settings.pop(name) for name in asdict(Scenario()) if name in settings}
    run = checked(Steering, settings)
    deep = run.track_depth or run.scanner == "channels" or world.get("drift") or world.get("gain")
    sequence = checked(Sequence, {"pulses": run.pulses} | ({"gates": DEPTH_GATES} if deep else {}))
    steps = world.pop("steps", None) or round(EPISODE_SECONDS / sequence.seconds)
    scenario = checked(Scenario, world | {"steps": steps})
    if steps < (fewest := int(np.ceil(UNSCORED / sequence.seconds - 1e-6)) + 1):
        raise InputError(
            f"steps must be at least {fewest}: the first {UNSCORED:g} s are not scored"
        )
    _check_device(run.device)
    files = list_files(map(Path, traces), list(WORDS))
    rates = [part for file in files for part in stretches(file, steps, sequence.seconds)]
    count = run.episodes or len(rates) or 2

    with results_folder(Path(out), overwrite, files, OUTPUTS) as stage:
        options = run.scanner == "channels", run.particles, run.device
        every_step = (
            moment
            for n in range(count)
            for trace in [rates[n % len(rates)] if rates else None]
            for moment in episode(scenario, sequence, run.policy, [run.seed, n], trace, *options)
        )
        moments = list(progress(every_step, "Steering", count * steps))
        figures, shown = score(moments), as_table(moments[: min(steps, SHOWN_STEPS)])
        stated = {"snr": scenario.snr, "policy": run.policy, "episodes": count, "seed": run.seed}
        stated |= {"gates": len(sequence.gates), "traces": "real" if rates else "synthetic"}
        listed = stated | _as_options(run, scenario)
        _write_steps(stage / STEPS, moments, steps)
        write_animation(stage / VIDEO, shown, sequence)
        write_steering(stage / REPORT, shown, figures, sequence, listed)
    return figures | stated | {"out": str(out)}


def _as_options(run: Steering, scenario: Scenario) -> dict[str, Any]:
    """The other settings, in the names and units of the command line."""
    return {
        "steps": scenario.steps,
        "pulses": run.pulses,
        "scanner": run.scanner,
        "heart-size (times the usual)": scenario.size,
        "depth-drift (mm)": 1e3 * scenario.drift,
        "sound-speed (m/s)": scenario.speed,
        "motion": scenario.motion,
        "gain (dB)": scenario.gain,
        "breathing (mm/s)": 1e3 * scenario.breathing,
        "mother (dB)": scenario.mother,
        "fetus in view": scenario.fetus,
        "particles": run.particles,
        "device": run.device,
    }


def stretches(path: Path, steps: int, step_seconds: float) -> list[np.ndarray]:
    """Up to two parts of a trace, each long enough for an episode and without a long gap.

    They are the first such parts from 600 and 1,200 s on; or if there are none, the very first.
    """
    bpm, needed = read_trace(path), int(steps * step_seconds * TRACE_RATE) + 2
    gaps = np.r_[-1, np.flatnonzero(np.isnan(bpm)), len(bpm)]
    starts = np.flatnonzero(
        gaps[np.searchsorted(gaps, every := np.arange(len(bpm)))] - every >= needed
    )
    if not len(starts):
        longest = np.diff(gaps).max() - 1
        raise FileError(
            path, f"{steps} steps need {needed} values at 4 Hz with no long gap, not {longest}"
        )
    chosen: list[int] = []
    for seconds in TRACE_STARTS:
        earliest = max([seconds * TRACE_RATE, *(start + needed for start in chosen)])
        chosen += starts[starts >= earliest][:1].tolist()
    return [bpm[start : start + needed] for start in chosen or starts[:1]]


def _write_steps(path: Path, moments: Several[Moment], steps: int) -> None:
    names = [name for name in Moment._fields if name not in ("reason", "density")]
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["episode", *names])
        for number, moment in enumerate(moments):
            table.writerow([number // steps, *(f"{getattr(moment, x):.6g}" for x in names)])


def read_clip(
    file: str | Path, out: str | Path = "sonoloop-doppler", *, overwrite: bool = False
) -> dict[str, Any]:
    """Reads the heart rate of Doppler audio, writes a report, and returns the figures.

    They are the fields of a `Reading`, a `summary` in words, and the `readings` of each part.
    """
    from sonoloop.doppler.rate import overall, parts
    from sonoloop.files.formats.audio import read_audio
    from sonoloop.report.doppler.clip import describe, write_clip

    with results_folder(Path(out), overwrite, [Path(file)], OUTPUTS) as stage:
        samples, rate = read_audio(Path(file))
        with blaming(Path(file), "Doppler audio"):
            timed = [(part.start, part.end, part.reading) for part in parts(samples, rate)]
        whole = overall([reading for *_, reading in timed])
        write_clip(stage / REPORT, samples, rate, whole, timed)
    readings = [
        {"seconds": (start + end) / 2, "bpm": r.bpm, "reason": r.reason, "rhythms": r.rhythms}
        for start, end, r in timed
    ]
    summary = describe(whole, len(timed))
    return asdict(whole) | {"summary": summary, "readings": readings, "out": str(out)}


def map_flow(
    file: str | Path,
    out: str | Path = "sonoloop-doppler",
    *,
    overwrite: bool = False,
    device: str = "cpu",
) -> dict[str, Any]:
    """Makes power and colour Doppler maps of channel data in MUST's form, with a report."""
    from sonoloop.doppler.maps import doppler_map
    from sonoloop.files.formats.must import read_must
    from sonoloop.report.doppler.flow import write_map

    _check_device(device)
    with results_folder(Path(out), overwrite, [Path(file)], OUTPUTS) as stage:
        data = read_must(Path(file))
        result = doppler_map(data, device)
        np.savez(stage / MAP, **result._asdict())
        write_map(stage / REPORT, result)
    figures = {"frames": data.echoes.shape[3], "shape": result.power.shape}
    return figures | {"nyquist": result.nyquist, "out": str(out)}


def _check_device(device: str) -> None:
    if device != "cpu":
        require_torch(f"--device {device}")
        from sonoloop.networks.weights import resolve_device

        resolve_device(device)
