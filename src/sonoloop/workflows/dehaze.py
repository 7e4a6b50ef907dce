"""Dehazing files: what `sonoloop dehaze` does."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT, results_folder
from sonoloop.files.blame import FileError
from sonoloop.files.formats.video import write_video
from sonoloop.files.rf import read_rf
from sonoloop.files.survey import survey
from sonoloop.haze.estimator import AT_ONCE, Estimator, check_strength
from sonoloop.haze.recordings import Split, split_bmode, split_rf
from sonoloop.report.haze import HazeReport, write_overview

VIDEO = "dehaze.mp4"
OUTPUTS = VIDEO, REPORT, "dehazed.npy", "haze.npy", "confidence.npy"

Progress = Callable[[Iterable[Split], str, int], Iterable[Split]]
"""Passes frames on, given a label and their number. It may show a progress bar."""


@dataclass(frozen=True)
class Dehazing:
    """How to dehaze. Each field is the option of `sonoloop dehaze` with the same name."""

    strength: float = 1.0
    model: Path | None = None
    geometry: str | None = None
    axes: str | None = None
    depth: float | None = None
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_strength(self.strength)


def dehaze_files(
    files: Sequence[str | Path],
    out: str | Path,
    how: Dehazing = Dehazing(),
    overwrite: bool = False,
    progress: Progress = lambda splits, label, count: splits,
) -> list[dict[str, Any]]:
    """Dehazes B-mode or RF `files` into the folder `out`, and returns each one's figures.

    Several files get the subfolders 1, 2, 3 and so on. One of them that cannot be read does not
    stop the others: its figures are {"error": the cause}.
    """
    paths, out = [Path(file) for file in files], Path(out)
    if not paths:
        raise InputError("there is no file to dehaze")
    numbers = [str(number) for number in range(1, len(paths) + 1)]
    folders = numbers if len(paths) > 1 else [""]
    names = [Path(folder, name).as_posix() for folder in folders for name in OUTPUTS]
    with results_folder(out, overwrite, paths, names) as stage:
        if len(paths) == 1:
            return [_dehaze_file(paths[0], stage, how, progress) | {"out": str(out)}]
        results, errors = [], []
        for path, folder in zip(paths, folders, strict=True):
            (stage / folder).mkdir()
            try:
                figures = _dehaze_file(path, stage / folder, how, progress)
                results.append(figures | {"out": str(out / folder)})
            except FileError as error:
                shutil.rmtree(stage / folder)
                results.append({"error": error.cause})
                errors.append(error)
        if len(errors) == len(paths):
            raise errors[0]
        write_overview(stage / REPORT, results)
        return results


def _dehaze_file(path: Path, folder: Path, how: Dehazing, progress: Progress) -> dict[str, Any]:
    if (rf := read_rf(path, how.axes)) is not None:
        report = HazeReport(rf.shape, None)
        splits = split_rf(rf, how.strength, how.model, how.seed, how.device)
    else:
        recording = survey(path, how.geometry, how.axes, how.depth)
        report = HazeReport((recording.length, *recording.usable.shape), recording)
        splits = split_bmode(recording, Estimator(how.strength, how.model, how.device))
    with ExitStack() as stack:
        arrays = _ArrayFiles(folder, report.length, stack)
        # A large frame takes as long to write and to draw as to dehaze, so the two overlap.
        worker = stack.enter_context(ThreadPoolExecutor(1))

        def record(split: Split) -> np.ndarray:
            arrays.append(split.arrays)
            return report.add(split)

        def pictures() -> Iterator[np.ndarray]:
            pending: list[Future[np.ndarray]] = []
            for split in progress(splits, "Dehazing", report.length):
                pending.append(worker.submit(record, split))
                if len(pending) > AT_ONCE:
                    yield pending.pop(0).result()
            yield from (future.result() for future in pending)

        write_video(folder / VIDEO, pictures(), report.rate)
    model = "the shipped one" if how.model is None else "from a file"  # a path may name a patient
    report.write(folder / REPORT, asdict(how) | {"model": model})
    return report.figures() | {"strength": how.strength}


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
