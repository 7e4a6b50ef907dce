"""Everything that `scan` and `review` write for a 2D loop: the video, the report and exports."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics.geometry import describe
from sonoloop.errors import InputError, lookup
from sonoloop.files.atomic import REPORT
from sonoloop.files.formats.video import write_video
from sonoloop.files.runs import RunWriter
from sonoloop.files.survey import Survey, survey
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.replay import resample
from sonoloop.lines.specification import AgentSpec
from sonoloop.lines.tasks.catalogue import log_for
from sonoloop.link.showing import dehazer, picture_of, what_to_show
from sonoloop.report.panels import LinePanels
from sonoloop.report.scan import LIVE_LABELS, ScanReport
from sonoloop.workflows.overlap import overlapped
from sonoloop.workflows.reconstruction import (
    BLOCK_BYTES,
    RUN,
    Reconstructed,
    Reconstruction,
    ScanOptions,
    Spool,
)

VIDEO = "scan.mp4"
EXPORTS = {"dicom": "reconstruction.dcm", "zea": "reconstruction.hdf5"}
SMALLEST_SIDE = 8
DRAWN_LATE = 48  # frames at most: as many as hindsight finishes at once

Finished = tuple[Reconstructed, np.ndarray, np.ndarray | None]  # with its live and dehazed pictures


def scan_loop(file: Path, folder: Path, spec: AgentSpec, options: ScanOptions) -> dict[str, Any]:
    """Replays the loop in `file`, writes the results into `folder`, and gives their figures."""
    if len(spec.shape) != 2 or min(spec.shape) < SMALLEST_SIDE:
        raise InputError(
            f"a loop's shape is depth samples and lines, at least {SMALLEST_SIDE} each"
        )
    exports = export_paths(folder, options.export)
    recording = survey(file, options.geometry, options.axes, options.depth)
    geometry, length = recording.geometry, recording.length
    agent = LineAgent.from_spec(
        spec, geometry=recording.layout or geometry, in_millimetres=recording.layout is not None
    )
    show = what_to_show(agent, options.show)
    valid = resample(recording, spec.shape).valid
    settings = options.settings(agent) | {"show": show, "frame_rate": recording.cine.rate}
    settings |= {"lossy": recording.cine.lossy}
    report = ScanReport(geometry, valid, length, settings, recording)
    panels = LinePanels(geometry, valid, LIVE_LABELS[show] + ", dehazed" * options.dehaze)
    work = Reconstruction(agent, valid, options.own_metrics())
    clear, clear_later = (dehazer(agent, geometry) if options.dehaze else None for _ in range(2))
    ventricle = log_for(agent.task)
    frames = resample(recording, spec.shape, report.passing(recording.cine.frames())).frames
    writer = RunWriter(
        folder / RUN, spec.shape, describe(geometry), settings, recording.pixel_size, valid
    )

    def finished(later: Spool) -> Generator[Finished, None, None]:
        reconstructed = work.run(frames, writer, recording.times, options.lag)
        for frame in options.progress(reconstructed, "Scanning", length):
            belief, _, mean, std = frame
            shown = picture_of(belief, show, spec.seed)
            if ventricle is not None:
                ventricle.add(belief, (mean, std))
            if exports:
                later.append(clear_later(mean) if clear_later else mean)
            yield frame, shown, clear(shown) if clear else None

    def draw(frame: Finished) -> np.ndarray:
        (belief, truth, mean, std), shown, dehazed = frame
        outline, live = getattr(belief.finding, "mask", None), shown if dehazed is None else dehazed
        with work.timing:
            report.add_live(belief.mean, belief.std, belief.lines, shown, dehazed, outline)
            report.add_reviewed(mean, std)
            return panels.draw(live, belief.std, belief.lines, truth, outline, mean)

    ahead = min(DRAWN_LATE, BLOCK_BYTES // valid.size)
    with closing(Spool(folder, spec.shape)) as later:
        with closing(finished(later)) as done, closing(overlapped(draw, done, ahead)) as video:
            write_video(folder / VIDEO, video, recording.playback_rate)
        write_exports(exports, later, recording, valid)
    baselines, sections = work.baselines(), []
    figures = work.figures(baselines) | {
        "geometry": describe(geometry),
        "notes": [*recording.notes],
    }
    if ventricle is not None:
        from sonoloop.report.ventricle import ventricle_section

        sections.append(ventricle_section(ventricle))
        figures |= ventricle.figures() | {"notes": [*recording.notes, *ventricle.lines()]}
    report.write(folder / REPORT, work.live, work.reviewed, baselines, sections)
    return figures


def export_paths(folder: Path, kinds: Sequence[str]) -> list[Path]:
    return [folder / lookup("export of a loop", kind, EXPORTS) for kind in dict.fromkeys(kinds)]


def write_exports(
    paths: Sequence[Path], frames: Iterable[np.ndarray], recording: Survey, valid: np.ndarray
) -> None:
    for path in paths:
        from sonoloop.files.export import export

        export(path, frames, recording, valid)
