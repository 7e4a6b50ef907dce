"""The one reader of cine loops, for every command."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files import arrays
from sonoloop.files.blame import blaming
from sonoloop.files.formats import stills
from sonoloop.files.pixels import MAX_FRAMES, Cine, check_size

GIF_END = b";"
RATES = (0.1, 20_000)  # frames a second; a header outside these holds a placeholder


def bundled_loop() -> Path:
    """The 30-frame echo loop that pydicom installs."""
    from pydicom import examples

    return Path(examples.get_path("ybr_color"))


def open_cine(path: Path, axes: str | None = None) -> Cine:
    """Opens a recording. `axes` is the axis order of an array file, such as `yxt`."""
    with blaming(path, "a cine loop"):
        cine = _open(path, axes)

    def frames() -> Iterator[np.ndarray]:
        with blaming(path, "a cine loop"):
            for count, frame in enumerate(cine.frames(), 1):
                if count > MAX_FRAMES:
                    check_size(count, *frame.shape)
                yield frame

    rate = cine.rate if cine.rate and RATES[0] <= cine.rate <= RATES[1] else None
    return replace(cine, frames=frames, rate=rate)


def _open(path: Path, axes: str | None) -> Cine:
    if path.is_dir():
        return _folder(path)
    with path.open("rb") as file:
        head = file.read(132)
        file.seek(max(0, path.stat().st_size - 64))
        tail = file.read()
    name = path.name.lower()
    if head[128:] == b"DICM":
        from sonoloop.files.formats.dicom import read_dicom

        return read_dicom(path)
    if name.endswith(".raw"):
        raise InputError("a .raw file does not state its own size: name the .mhd beside it")
    if head.startswith(b"\x89HDF"):
        from sonoloop.files.formats.zea import read_zea

        return read_zea(path)
    if (stack := arrays.read_stack(path)) is not None:
        return arrays.as_cine(stack, axes)
    if name.endswith(stills.SUFFIXES):
        return stills.read_still(path)
    if head.startswith(b"GIF8") and not tail.rstrip(b"\0\r\n").endswith(GIF_END):
        raise InputError("the GIF is truncated")
    from sonoloop.files.formats.video import read_video

    return read_video(path)


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", path.name)]


def _folder(folder: Path) -> Cine:
    """A CAMUS patient's four-chamber sequence, or numbered frames in the order of their numbers."""
    files = [p for p in folder.iterdir() if p.is_file() and not p.name.startswith(".")]
    sequences = [p for p in files if re.search(r"_4CH_(half_)?sequence\.(nii|mhd)", p.name)]
    if len(sequences) == 1:
        return _open(sequences[0], None)
    files = [p for p in files if p.suffix.lower() in (*stills.SUFFIXES, ".dcm", "") and _numbers(p)]
    files.sort(key=_numbers)
    if len({re.sub("[0-9]+", "0", p.name.lower()) for p in files}) != 1:
        raise InputError("a folder must hold one series of numbered frames, or one CAMUS patient")
    first = _open(files[0], None)
    size = next(first.frames()).shape

    def frames() -> Iterator[np.ndarray]:
        for number, path in enumerate(files, 1):
            frame, *more = islice(_open(path, None).frames(), 2)
            if more or frame.shape != size:
                raise InputError(f"its file number {number} is a loop, or differs in size")
            yield frame

    return replace(first, frames=frames)
