"""Everything that `scan` and `review` write for volumes: the report, a video and exports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics import pyramid
from sonoloop.errors import InputError, lookup
from sonoloop.files.atomic import REPORT
from sonoloop.files.formats.video import write_video
from sonoloop.files.pixels import USUAL_RATE, timing
from sonoloop.files.runs import Run, RunWriter
from sonoloop.files.volume_export import export_volumes
from sonoloop.files.volumes import Volumes, open_volumes, with_depth
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.baselines import run_baselines
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay
from sonoloop.lines.specification import AgentSpec
from sonoloop.link.showing import picture_of, what_to_show
from sonoloop.report.panels import LinePanels
from sonoloop.report.volume import INTERPOLATED_PLANES, VolumeReport
from sonoloop.settings import checked
from sonoloop.workflows.loops import VIDEO
from sonoloop.workflows.reconstruction import RUN, Reconstruction, ScanOptions, Spool

EXPORTS = {"nifti": "reconstruction.nii.gz", "nrrd": "reconstruction.seq.nrrd"}
BASELINES = ("golden", "random")
BASELINE_SAMPLES, FEWEST_BASELINE_VOLUMES = 2**23, 4  # 37 volumes of 96 by 48 by 48

Images = tuple[np.ndarray, np.ndarray]  # a picture, and its deviation
Shown = tuple[Images, Images, np.ndarray, np.ndarray | None]  # as `VolumeReport.add` takes them


def scan_volumes(
    file: Path | None, folder: Path, agent: Mapping[str, Any], options: ScanOptions
) -> dict[str, Any]:
    """Replays the volumes in `file`, writes the results into `folder`, and gives their figures.

    Without a `file` it is the generated heart. `agent` holds `LineAgent`'s arguments as plain
    data; without a shape among them, the recording's own is used.
    """
    if options.dehaze:
        raise InputError("dehazing is for 2D loops, and not for volumes")
    exports = _export_paths(folder, options.export)
    shape = agent.get("shape") and checked(AgentSpec, {"shape": agent["shape"]}).shape
    recording = open_volumes(file, shape, options.geometry, options.axes, options.depth)
    spec = checked(AgentSpec, {**agent, "shape": recording.shape})
    scanner = LineAgent.from_spec(spec)
    show, valid = what_to_show(scanner, options.show), recording.valid
    settings = options.settings(scanner) | {"show": show, "frame_rate": recording.rate}
    work, report = (
        Reconstruction(scanner, valid, options.own_metrics()),
        VolumeReport(recording, settings),
    )
    unit = (1e-3,) * 3 if recording.in_millimetres else None
    writer = RunWriter(folder / RUN, spec.shape, recording.geometry, settings, unit, valid)
    with closing(work.run(recording.frames(), writer, recording.seconds, options.lag)) as done:  # type: ignore[type-var]
        shown = (
            ((picture_of(belief, show, spec.seed), belief.std), (mean, std), belief.lines, truth)
            for belief, truth, mean, std in options.progress(done, "Scanning", recording.length)
        )
        _write_pictures(shown, report, folder, exports)
    baselines = _baselines(scanner, recording, work.live)
    report.write(folder / REPORT, work.live, work.reviewed, baselines)
    notes = [*recording.notes]
    return work.figures(baselines) | {"geometry": recording.geometry, "notes": notes}


def write_review(
    run: Run, frames: Iterable[Any], folder: Path, settings: dict[str, Any], options: ScanOptions
) -> dict[str, Any]:
    """Writes the review of a stored run. Each of `frames` is ((mean, std), its measurement)."""
    exports, record = _export_paths(folder, options.export), Record(run.valid)
    rate, times = timing(None, run.times.tolist())
    solid = pyramid.parse(options.geometry or run.geometry)
    scaled = bool(solid and (options.geometry or run.pixel_size is not None))
    recording = Volumes(
        lambda: iter(()), len(run.mean), run.valid, solid, scaled, rate=rate, times=times
    )
    if options.depth is not None:
        recording = with_depth(recording, options.depth)

    def shown() -> Iterator[Shown]:
        for index, (reviewed, (lines, *_)) in enumerate(frames):
            live = run.mean[index], run.std[index]
            record.add_images(*live, lines, None, ms=1e3 * float(run.seconds[index]))
            yield live, reviewed, lines, None

    report = VolumeReport(recording, settings)
    _write_pictures(shown(), report, folder, exports)
    report.write(folder / REPORT, record)
    return record.summary() | {"geometry": recording.geometry, "notes": []}


def _export_paths(folder: Path, kinds: Sequence[str]) -> list[Path]:
    return [folder / lookup("export of volumes", kind, EXPORTS) for kind in dict.fromkeys(kinds)]


def _write_pictures(
    shown: Iterable[Shown], report: VolumeReport, folder: Path, exports: Sequence[Path]
) -> None:
    """Fills `report`, and writes a video of the middle azimuth plane and the reviewed exports."""
    recording = report.recording
    middle, elevations = recording.shape[2] // 2, recording.shape[2]
    plane = pyramid.slices(recording.solid or pyramid.unit_block(recording.shape))[2]
    assert plane is not None
    panels = LinePanels(plane, recording.valid[..., middle])

    def pictures(later: Spool) -> Iterator[np.ndarray]:
        for live, reviewed, lines, truth in shown:
            report.add(live, reviewed, lines, truth)
            if exports:
                later.append(reviewed[0])
            picture, std, hindsight = (x[..., middle] for x in (*live, reviewed[0]))
            fired = lines[lines % elevations == middle] // elevations
            original = None if truth is None else truth[..., middle]
            yield panels.draw(picture, std, fired, original, None, hindsight)

    with closing(Spool(folder, recording.shape)) as later:
        write_video(folder / VIDEO, pictures(later), min(recording.playback_rate, 4 * USUAL_RATE))
        for path in exports:
            export_volumes(path, later, recording)


def _baselines(agent: LineAgent, recording: Volumes, scored: Record) -> dict[str, Record]:
    """The lattice, random lines, a conventional sweep and interpolated planes, on the opening."""
    count = max(BASELINE_SAMPLES // recording.valid.size, FEWEST_BASELINE_VOLUMES)
    opening, spec = list(islice(recording.frames(), count)), agent.spec
    records = run_baselines(agent, opening, scored, BASELINES)
    width = spec.shape[1]
    budget = max(round(scored.summary(count)["lines_per_frame"] / width), 1)
    planes = LineAgent(
        spec.shape, budget, group=(width, 1), noise=spec.noise, model="interpolate", policy="golden"
    )
    records[INTERPOLATED_PLANES] = record = Record(recording.valid, scored.metrics)
    for step in replay(planes, opening, spec.noise, spec.seed):
        record.add(*step)
    return records
