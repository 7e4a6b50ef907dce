"""Dehazing files: what `sonoloop dehaze` does."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sonoloop.files.atomic import REPORT
from sonoloop.files.cine import bundled_loop
from sonoloop.files.formats.video import write_video
from sonoloop.files.rf import read_rf
from sonoloop.files.survey import survey
from sonoloop.haze.estimator import AT_ONCE, Estimator, check_strength
from sonoloop.haze.recordings import Split, split_bmode, split_rf
from sonoloop.report.haze import HazeReport
from sonoloop.workflows import Progress, silently
from sonoloop.workflows.overlap import overlapped
from sonoloop.workflows.several import Files, as_paths, for_each

VIDEO = "dehaze.mp4"
OUTPUTS = VIDEO, "dehazed.npy", "haze.npy", "confidence.npy"
LISTED = "frames", "removed", "unresolved", "frames_unchanged", "reason"


def dehaze_files(
    files: Files = (),
    out: str | Path = "sonoloop-dehaze",
    *,
    overwrite: bool = False,
    strength: float = 1.0,
    model: str | Path | None = None,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silently,
) -> dict[str, Any]:
    """Dehazes B-mode or RF recordings, as `sonoloop dehaze` does, and returns the figures.

    Args:
        files: One recording or several; by default, the echo loop that pydicom ships.
        out: The folder for the arrays, the video and the report.
        overwrite: Whether to replace an earlier result there.
        strength: From 0, which changes nothing, to 2.
        model: A file from `sonoloop train haze`, or from `haze-rf` for RF.
        geometry: The imaged region, in place of the one that is found.
        axes: The axis order of an array file, such as "tyx".
        depth: The length of a scan line in millimetres, where the file states no scale.
        seed: The seed of the RF sampler.
    """
    settings = {
        "strength": check_strength(strength),
        "model": "the shipped one" if model is None else "from a file",  # a path may name a patient
        "geometry": geometry,
        "axes": axes,
        "depth": depth,
        "seed": seed,
        "device": device,
    }

    def work(file: Path, folder: Path) -> dict[str, Any]:
        if (rf := read_rf(file, axes)) is not None:
            report, splits = HazeReport(rf.shape, None), split_rf(rf, strength, model, seed, device)
        else:
            recording = survey(file, geometry, axes, depth)
            report = HazeReport((recording.length, *recording.usable.shape), recording)
            splits = split_bmode(recording, Estimator(strength, model, device))
        _record(progress(splits, "Dehazing", report.length), report, folder)
        report.write(folder / REPORT, settings)
        return report.figures() | {"strength": strength}

    paths = as_paths(files) or [bundled_loop()]
    return for_each(paths, work, Path(out), overwrite, OUTPUTS, LISTED)


def _record(splits: Iterable[Split], report: HazeReport, folder: Path) -> None:
    """Writes the arrays and the video, and fills `report`."""
    with ExitStack() as stack:
        arrays = _ArrayFiles(folder, report.length, stack)

        def record(split: Split) -> np.ndarray:
            arrays.append(split.arrays)
            return report.add(split)

        with closing(overlapped(record, splits, AT_ONCE)) as pictures:
            write_video(folder / VIDEO, pictures, report.rate)


class _ArrayFiles:
    """A .npy file (time, ...) for each name, written a frame at a time and closed with `stack`."""

    def __init__(self, folder: Path, length: int, stack: ExitStack) -> None:
        self.folder, self.length, self.stack = folder, length, stack.enter_context(ExitStack())
        self.files: dict[str, BinaryIO] = {}

    def append(self, frames: Mapping[str, np.ndarray]) -> None:
        for name, frame in frames.items():
            if name not in self.files:
                file = self.stack.enter_context((self.folder / f"{name}.npy").open("wb"))
                shape = self.length, *frame.shape
                header = {"descr": frame.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                self.files[name] = file
            self.files[name].write(np.ascontiguousarray(frame).data)
