"""Redrawing a stored run with hindsight."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics import geometry as geometries
from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT
from sonoloop.files.blame import blaming
from sonoloop.files.formats.video import write_video
from sonoloop.files.pixels import Cine
from sonoloop.files.runs import Run, open_run
from sonoloop.files.survey import USUAL_RATE, Survey
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.storing import stored_measurements
from sonoloop.lines.models.catalogue import load_model
from sonoloop.lines.review import review_stream
from sonoloop.lines.specification import AgentSpec
from sonoloop.plugins import import_object, names_code
from sonoloop.report.panels import LinePanels
from sonoloop.report.scan import ScanReport
from sonoloop.settings import checked
from sonoloop.workflows import Progress, silently
from sonoloop.workflows.loops import EXPORTS, VIDEO, export_paths, write_exports
from sonoloop.workflows.reconstruction import ScanOptions, Spool
from sonoloop.workflows.several import Files, as_paths, for_each

EXPORTED_SIDE = 512  # pixels: the longer side of an exported picture


def review_run(
    files: Files,
    out: str | Path = "sonoloop-review",
    *,
    overwrite: bool = False,
    lag: int | None = None,
    model: str | None = None,
    geometry: str | None = None,
    depth: float | None = None,
    export: Sequence[str] = (),
    device: str = "cpu",
    progress: Progress = silently,
) -> dict[str, Any]:
    """Reviews run files of any version, as `sonoloop review` does, and returns the figures.

    The default model does the review, unless `model` names another: what a run file says is never
    loaded. `geometry` and `depth` (mm) replace the stored layout. The other arguments are `scan`'s.
    """
    options = ScanOptions(
        geometry=geometry, depth=depth, lag=lag, export=tuple(export), progress=progress
    )
    return for_each(
        as_paths(files),
        lambda file, folder: review_into(file, folder, model, device, options),
        Path(out),
        overwrite,
        (VIDEO, *EXPORTS.values()),
        ("frames", "lines_per_frame"),
    )


def review_into(
    file: Path, folder: Path, model: str | None, device: str, options: ScanOptions
) -> dict[str, Any]:
    """Writes the review of the run in `file` into `folder`."""
    with open_run(file) as run:
        with blaming(file, "a run file"):
            if not len(run.mean):
                raise InputError("it holds no frames")
            spec = checked(AgentSpec, {"shape": run.mean.shape[1:], "model": model})
        name = spec.model_name
        smoother = import_object(name) if names_code(name) else load_model(name, device, spec.shape)
        live, ahead = tee(_measurements(file, run))
        later = review_stream(ahead, spec.shape, model=smoother, lag=options.lag)
        frames = options.progress(zip(later, live, strict=True), "Reviewing", len(run.mean))
        settings = run.settings | {"show": "mean"}
        settings |= {"lag": options.lag, "reviewed by": Path(name).name}
        if len(spec.shape) == 3:
            from sonoloop.workflows.volume import write_review

            return write_review(run, frames, folder, settings, options)
        return _write_loop(run, frames, folder, settings, options)


def _measurements(file: Path, run: Run) -> Iterator[Any]:
    with blaming(file, "a run file"):
        yield from stored_measurements(run)


def _write_loop(
    run: Run, frames: Any, folder: Path, settings: dict[str, Any], options: ScanOptions
) -> dict[str, Any]:
    exports, recording = export_paths(folder, options.export), _as_recording(run, options)
    geometry, size = recording.geometry, recording.pixel_size
    report = ScanReport(
        geometry,
        run.valid,
        len(run.mean),
        settings,
        None,
        recording.cine.rate,
        size and 1e3 * size[0],
        times=recording.times,
    )
    panels, record = LinePanels(geometry, run.valid), Record(run.valid)

    def pictures(later: Spool) -> Iterator[np.ndarray]:
        for index, ((mean, std), (lines, *_)) in enumerate(frames):
            live = run.mean[index], run.std[index], lines
            record.add_images(*live, None, ms=1e3 * float(run.seconds[index]))
            report.add_live(*live)
            report.add_reviewed(mean, std)
            if exports:
                later.append(mean)
            yield panels.draw(*live, reviewed=mean)

    with closing(Spool(folder, run.valid.shape)) as later:
        write_video(folder / VIDEO, pictures(later), min(recording.playback_rate, 4 * USUAL_RATE))
        write_exports(exports, later, recording, run.valid)
    report.write(folder / REPORT, record)
    return record.summary() | {"geometry": options.geometry or run.geometry, "notes": []}


def _as_recording(run: Run, options: ScanOptions) -> Survey:
    """A blank picture that just holds the run's lines, with the run's scale and times."""
    depth, width = run.valid.shape
    stated = geometries.parse(options.geometry or run.geometry, (depth, width))
    pixel = None if options.geometry else run.pixel_size
    aspect = pixel[1] / pixel[0] if pixel else getattr(stated, "aspect", 1.0)
    edge = np.linspace(0, 1, 257)
    points = np.reshape(stated.to_picture(edge[:, None], edge), (2, -1)) * [[1], [aspect]]
    zoom = (EXPORTED_SIDE - 1) / float(np.ptp(points, axis=1).max())
    top, left = (-zoom * points.min(1)).tolist()
    geometry = geometries.scaled(stated, zoom, zoom * aspect, top, left)
    rows, columns = np.ceil(zoom * np.ptp(points, axis=1) - 1e-6).astype(int) + 1
    metres = pixel and pixel[0] / zoom
    if options.depth:
        metres = 1e-3 * options.depth / geometries.line_length(geometry)
    timed = len(run.times) > 1 and bool((np.diff(run.times) > 0).all())
    cine = Cine(
        lambda: iter(()),
        rate=(len(run.times) - 1) / float(np.ptp(run.times)) if timed else None,
        times=tuple(run.times.tolist()) if timed else None,
        lossy=bool(run.settings.get("lossy")),
    )
    usable = geometries.inside(geometry, (rows, columns))
    size = (metres, metres) if metres else None
    return Survey(cine, len(run.mean), geometry, usable, np.zeros(usable.shape, np.uint8), size)
