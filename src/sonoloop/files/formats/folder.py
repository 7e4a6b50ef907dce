"""A folder of numbered frames, or a CAMUS patient's folder."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.formats import stills
from sonoloop.files.pixels import Cine


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", path.name)]


def list_frames(folder: Path) -> list[Path]:
    """A CAMUS patient's four-chamber sequence, or numbered frames in the order of their numbers."""
    files = [p for p in folder.iterdir() if p.is_file() and not p.name.startswith(".")]
    sequences = [p for p in files if re.search(r"_4CH_(half_)?sequence\.(nii|mhd)", p.name)]
    if len(sequences) == 1:
        return sequences
    files = [p for p in files if p.suffix.lower() in (*stills.SUFFIXES, ".dcm", "") and _numbers(p)]
    if len({re.sub("[0-9]+", "0", p.name.lower()) for p in files}) != 1:
        raise InputError("a folder must hold one series of numbered frames, or one CAMUS patient")
    return sorted(files, key=_numbers)


def read_folder(folder: Path, read: Callable[[Path], Cine]) -> Cine:
    """`read` opens one file."""
    files = list_frames(folder)
    first = read(files[0])
    if len(files) == 1:
        return first
    if files[0].suffix.lower() not in stills.SUFFIXES:
        from sonoloop.files.formats.dicom import refuse_slices

        refuse_slices(files[0], files[len(files) // 2])
    size = next(first.frames()).shape

    def frames() -> Iterator[np.ndarray]:
        for number, path in enumerate(files, 1):
            frame, *more = islice(read(path).frames(), 2)
            if more or frame.shape != size:
                raise InputError(f"its file number {number} is a loop, or differs in size")
            yield frame

    return replace(first, frames=frames, times=None)
