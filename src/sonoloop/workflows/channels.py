"""`scan` and `serve` on channel data: a recorded sweep, a simulated loop, or a live scanner."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from sonoloop.acoustics.geometry import Sector, describe, line_length
from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT
from sonoloop.files.blame import blaming
from sonoloop.files.cine import kind_of
from sonoloop.files.formats.video import write_video
from sonoloop.files.pixels import USUAL_RATE
from sonoloop.files.runs import RunWriter
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.baselines import CONVENTIONAL
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import resample
from sonoloop.link.channels import ChannelSession
from sonoloop.link.recording import Recorder
from sonoloop.link.showing import picture_of, what_to_show
from sonoloop.loop import Step, run
from sonoloop.plugins import import_object, names_code
from sonoloop.report.panels import LinePanels
from sonoloop.report.scan import LIVE_LABELS, ScanReport
from sonoloop.report.transmits import transmit_section
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.probe_file import read_probe
from sonoloop.transmits.scanners import SweepScanner
from sonoloop.transmits.simulator import CARDIAC_PROBE, USUAL_DEPTHS, SimulatedScanner
from sonoloop.workflows.loops import VIDEO
from sonoloop.workflows.reconstruction import RUN, Reconstruction, ScanOptions

AGENT_SETTINGS = ("shape", "budget", "group", "waves", "model", "policy", "seed", "device")
BASELINES: dict[str, dict[str, Any]] = {
    "focused only": {"waves": "focused"},
    "wide only": {"waves": "wide"},
    CONVENTIONAL: {"waves": "focused", "model": "hold", "policy": "sweep"},
}
BASELINE_FRAMES = 30
STILL_SWEEPS = 2  # a single frame is played for as long as this many full scans would take
USUAL_SHAPE = 112, 112

Steps = Iterator[tuple[Step[Any, Any, Any], np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class ChannelOptions:
    """What `scan` takes for channel data. All but `waves` are for the simulator."""

    waves: str | int | None = None  # "mixed", "focused", "wide" or a number of wide waves
    probe: Path | None = None  # a probe file; by default a cardiac phased array
    snr: float | None = None  # as `SimulatedScanner` takes it
    harmonic: bool = False


class Exam(NamedTuple):
    """Something to scan, which any agent can be run on from its start."""

    settings: dict[str, Any]  # of the agent
    play: Callable[[TransmitAgent], Steps]  # gives each step with the full scan's picture
    length: int
    valid: np.ndarray
    rate: float | None  # frames a second
    notes: list[str]


def scan_channels(
    file: Path,
    folder: Path,
    agent: Mapping[str, Any],
    options: ScanOptions,
    channels: ChannelOptions,
) -> dict[str, Any]:
    """Replays the sweep in `file`, or simulates its loop. Writes to `folder`, and gives figures.

    `agent` holds those of the agent's settings that the user gave.
    """
    if options.dehaze or options.export:
        raise InputError("--dehaze and --export are for cine loops, and not for channel data")
    given = _agent_settings({**agent, "waves": channels.waves})
    open_exam = _sweep if kind_of(file) == "channels" else _simulation
    exam = open_exam(file, given, options, channels)
    ours = TransmitAgent(**exam.settings)
    lines, layout, show = ours.line_agent, ours.layout, what_to_show(ours.line_agent, options.show)
    settings = options.settings(lines) | {"show": show} | _stored(ours, exam, channels)
    report = ScanReport(layout, exam.valid, exam.length, settings, None, exam.rate, 1.0)
    panels = LinePanels(layout, exam.valid, LIVE_LABELS[show])
    work, wide, faulty = Reconstruction(lines, exam.valid, options.own_metrics()), [], set()
    writer = RunWriter(
        folder / RUN, ours.shape, describe(layout), settings, (1e-3,) * 2, exam.valid
    )

    def steps() -> Steps:
        for step, truth in exam.play(ours):
            wide.append(sum(kind != "focused" for kind in step.action.kinds))
            faulty.update(ours.health.faulty.tolist())
            yield Step(step.action, None, step.belief, step.seconds), truth

    def pictures() -> Iterator[np.ndarray]:
        times = (frame / exam.rate for frame in count()) if exam.rate else None
        done = work.follow(steps(), writer, times, options.lag)
        for belief, truth, mean, std in options.progress(done, "Scanning", exam.length):
            shown = picture_of(belief, show, lines.seed)
            report.add_live(belief.mean, belief.std, belief.lines, shown)
            report.add_reviewed(mean, std)
            report.add_reference(truth)
            yield panels.draw(shown, belief.std, belief.lines, truth, None, mean)

    with closing(pictures()) as video:  # type: ignore[type-var]
        write_video(folder / VIDEO, video, min(exam.rate or USUAL_RATE, 60))
    notes = exam.notes + [f"These elements were dead or faulty: {sorted(faulty)}."] * bool(faulty)
    baselines = _baselines(exam, ours, work.live)
    section = transmit_section(ours, wide, notes)
    full = len(ours.full_scan().numbers)
    effort = {"transmits a frame": f"{ours.budget} of {full}"}
    report.write(folder / REPORT, work.live, work.reviewed, baselines, [section], effort=effort)
    spent: dict[str, float] = {"transmits_per_frame": ours.budget, "transmits_in_full_scan": full}
    spent |= {"wide_per_frame": float(np.mean(wide))}
    return work.figures(baselines) | spent | {"geometry": describe(layout), "notes": notes}


def channel_session(
    probe: Path | None,
    out: Path | None = None,
    *,
    show: str | None = None,
    dehaze: bool = False,
    dynamic_range: float | None = None,
    **agent: Any,
) -> ChannelSession:
    """The transmit agent of the `probe` file, to be served. `agent` overrides its settings.

    With `out`, each exam is recorded in that folder.
    """
    if probe is None:
        raise InputError("channel data need --probe, a TOML file that describes the scanner")
    settings = read_probe(probe) | _agent_settings(agent)
    if dynamic_range is not None:
        settings["dynamic_range"] = dynamic_range
    return ChannelSession(TransmitAgent(**settings), Recorder(out) if out else None, show, dehaze)


def _agent_settings(agent: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in agent.items() if value is not None}
    if unknown := [name for name, value in given.items() if value and name not in AGENT_SETTINGS]:
        raise InputError(f"{unknown[0]} is not for channel data: give {', '.join(AGENT_SETTINGS)}")
    if str(given.get("waves")).isdecimal():
        given["waves"] = int(given["waves"])
    for part in ("model", "policy"):
        if names_code(given.get(part)):
            given[part] = import_object(given[part])
    return {name: value for name, value in given.items() if name in AGENT_SETTINGS}


def _sweep(file: Path, given: dict[str, Any], options: ScanOptions, chosen: ChannelOptions) -> Exam:
    if chosen.probe or chosen.snr is not None or chosen.harmonic:
        raise InputError("--probe, --snr and --harmonic are for the simulator, and not a recording")
    if options.geometry or options.axes or options.depth:
        raise InputError(
            "channel data give their own geometry: drop --geometry, --axes and --depth"
        )
    scanner = SweepScanner.from_file(file, shape=given.get("shape"))
    data, settings = scanner.data, scanner.settings | given
    operator, frames = TransmitAgent(**settings), data.echoes.shape[3]
    everything = operator.full_scan()

    def full_picture(frame: int) -> np.ndarray:
        with blaming(file, "a sweep"):
            return operator.full_picture(scanner.echoes(everything, frame))

    first = full_picture(0)  # which also sets the gain, so that every method is shown alike
    settings |= asdict(operator.display) | {"budget": operator.budget}
    length, notes = frames, []
    if frames == 1:
        length = ceil(STILL_SWEEPS * len(everything.numbers) / operator.budget)
        notes.append(
            f"The recording has one frame, which is played {length} times. Nothing moves and the "
            "noise repeats, which flatters every method."
        )

    def play(agent: TransmitAgent) -> Steps:
        for frame, step in enumerate(run(agent, SweepScanner(data, length, operator.shape))):
            yield step, full_picture(frame) if frame % frames else first

    rate = data.rate / len(data.delays) if data.rate and frames > 1 else None
    valid = np.broadcast_to(operator.lines_in_reach, operator.shape).copy()
    return Exam(settings, play, length, valid, rate, notes)


def _simulation(
    file: Path, given: dict[str, Any], options: ScanOptions, chosen: ChannelOptions
) -> Exam:
    recording = survey(file, options.geometry, options.axes, options.depth)
    wished = (read_probe(chosen.probe, clock=False) if chosen.probe else {}) | given
    shape = tuple(wished.pop("shape", USUAL_SHAPE))
    if len(shape) != 2:
        raise InputError("the simulator makes frames, and not volumes")
    own = {name: wished.pop(name) for name in [*wished] if name in (*AGENT_SETTINGS, "gain")}
    beams = {"probe": CARDIAC_PROBE, "seed": own.get("seed", 0)} | wished
    beams |= {name: own[name] for name in ["group"] if name in own}
    beams |= {"harmonic": True} if chosen.harmonic else {}
    beams |= {} if chosen.snr is None else {"snr": chosen.snr}
    region, layout = recording.geometry, recording.layout
    if layout is not None and not chosen.probe:
        beams["depths"] = USUAL_DEPTHS[0], USUAL_DEPTHS[0] + line_length(layout)
    if isinstance(region, Sector) and not chosen.probe:
        half = min((region.right - region.left) / 2, 45)
        beams["angles"] = -half, half

    def scanner() -> SimulatedScanner:
        return SimulatedScanner(resample(recording, shape).frames, **beams)

    def play(agent: TransmitAgent) -> Steps:
        simulator = scanner()
        return ((step, simulator.truth) for step in run(agent, simulator))

    notes = [
        *recording.notes,
        "The echoes are simulated: the loop sets the strength of moving scatterers, in the field "
        "of the simulated probe. The full scan is without noise.",
    ]
    valid, rate = resample(recording, shape).valid, recording.playback_rate
    return Exam(scanner().settings | own, play, recording.length, valid, rate, notes)


def _stored(agent: TransmitAgent, exam: Exam, chosen: ChannelOptions) -> dict[str, Any]:
    """The settings of the channel data, for the run file and the report."""
    probe, display = agent.setup.probe, agent.display
    used = {"input": "channels", "budget": agent.budget, "harmonic": agent.setup.harmonic}
    return used | {
        "waves": exam.settings.get("waves", "mixed"),
        "elements": probe.elements,
        "pitch_mm": round(1e3 * probe.pitch, 4),
        "frequency_MHz": probe.frequency / 1e6,
        "sound_speed_m_per_s": probe.speed,
        "gain_dB": round(display.gain or 0, 2),
        "dynamic_range_dB": display.dynamic_range,
        **({} if chosen.snr is None else {"snr_dB": chosen.snr}),
    }


def _baselines(exam: Exam, ours: TransmitAgent, scored: Record) -> dict[str, Record]:
    """Each of `BASELINES` that the catalogue allows and that differs from `ours`."""
    records = {}
    same: dict[str, Any] = exam.settings | {"budget": ours.budget}
    for name, changes in BASELINES.items():
        try:
            other = TransmitAgent(**same | changes)
        except InputError:  # such as wide waves, in a sweep that has none
            continue
        if other.wave_counts != ours.wave_counts or "model" in changes:
            records[name] = Record(scored.valid, scored.metrics)
            for step, truth in islice(exam.play(other), BASELINE_FRAMES):
                records[name].add(step, truth)
    return records
