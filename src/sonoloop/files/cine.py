"""The one way into a recording, for every command: which format it is, and its frames.

Where a file holds several arrays, `FILE:NAME` chooses one, as in `scan.mat:ImgData.2`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, as_cine
from sonoloop.files.blame import blaming
from sonoloop.files.formats import folder, stills
from sonoloop.files.formats.unsupported import refuse_if_known
from sonoloop.files.pixels import MAX_FRAMES, Cine, check_size, timing

Kind = Literal["loop", "volumes", "channels", "run"]
ARRAY_FORMATS = {
    ".npy": "npy", ".npz": "npz", ".mat": "matlab", ".nii": "nifti", ".nii.gz": "nifti",
    ".mha": "metaimage", ".mhd": "metaimage", ".nrrd": "nrrd", ".nhdr": "nrrd",
}  # fmt: skip
BARE_DICOM = re.compile(
    rb"[\x02\x08]\x00[\x00-\x18]\x00([A-Z]{2}|.\x00\x00\x00)", re.S
)  # a first tag


def bundled_loop() -> Path:
    """The 30-frame echo loop that pydicom installs."""
    package = find_spec("pydicom")  # pydicom.examples would read every one of its examples
    assert package is not None and package.origin is not None
    return Path(package.origin).parent / "data" / "test_files" / "examples_ybr_color.dcm"


def locate(path: str | Path) -> tuple[Path, str | None]:
    """The file, and the name of the array in it where `path` is `FILE:NAME`."""
    path = Path(path)
    stem, colon, name = path.name.rpartition(":")
    if colon and stem and not path.exists() and path.with_name(stem).is_file():
        return path.with_name(stem), name
    return path, None


def _head(file: Path) -> bytes:
    with file.open("rb") as content:
        return content.read(512)


def format_of(file: Path) -> str:
    """A name such as `dicom` or `nifti`. What is nothing else is tried as `video`."""
    if file.is_dir():
        return "folder"
    head, name = _head(file), file.name.lower()
    if head[128:132] == b"DICM":
        return "dicom"
    if head.startswith(b"\x89HDF"):
        return "hdf5"
    if named := next((kind for end, kind in ARRAY_FORMATS.items() if name.endswith(end)), None):
        return named
    if name.endswith(stills.SUFFIXES):
        return "still"
    return "dicom" if BARE_DICOM.match(head) and not name.endswith("raw") else "video"


def source_files(path: str | Path) -> list[Path]:
    """Every file that a recording's pixels come from, such as a .mhd and its .raw."""
    file, _ = locate(path)
    with blaming(file, "a recording"):
        return _sources(file)


def _sources(file: Path) -> list[Path]:
    if (kind := format_of(file)) == "folder":
        return [source for frame in folder.list_frames(file) for source in _sources(frame)]
    if kind in ("metaimage", "nrrd"):
        data = import_module(f"sonoloop.files.formats.{kind}").data_files(file)
        return list(dict.fromkeys([file, *data]))
    return [file]


def kind_of(path: str | Path) -> Kind:
    """What a file holds, from its header alone (but an image in a MATLAB file has to be read)."""
    file, name = locate(path)
    with blaming(file, "a recording"):
        if (kind := format_of(file)) == "hdf5" and name is None:
            from sonoloop.files.formats.zea import content_of

            if content := content_of(file):
                return content
        if kind == "matlab" and name is None:
            from sonoloop.files.formats.matlab import holds_channel_data

            if holds_channel_data(file):
                return "channels"
        stack = read_stack(Path(path))
        return "volumes" if stack is not None and stack.holds_volumes else "loop"


def read_stack(path: Path) -> Stack | None:
    """The array in a file of an array format; None for any other file."""
    file, name = locate(path)
    kind = format_of(file)
    if name is not None and kind not in ("npz", "matlab", "hdf5"):
        raise InputError("only .npz, .mat and HDF5 files have arrays to choose by :NAME")
    match kind:  # each imports only its own library, so that commands start soon
        case "npy" | "npz":
            from sonoloop.files.formats.npy import read_npy, read_npz

            return read_npy(file) if kind == "npy" else read_npz(file, name)
        case "matlab":
            from sonoloop.files.formats.matlab import read_mat

            return read_mat(file, name)
        case "nifti":
            from sonoloop.files.formats.nifti import read_nifti

            return read_nifti(file)
        case "metaimage":
            from sonoloop.files.formats.metaimage import read_metaimage

            return read_metaimage(file)
        case "nrrd":
            from sonoloop.files.formats.nrrd import read_nrrd

            return read_nrrd(file)
        case "hdf5":
            from sonoloop.files.formats.hdf5 import read_hdf5
            from sonoloop.files.formats.zea import content_of

            return read_hdf5(file, name) if name or not content_of(file) else None
    return None


def open_cine(path: str | Path, axes: str | None = None) -> Cine:
    """Opens a recording. `axes` is the axis order of an array file, such as `yxt`."""
    file, _ = locate(path)
    with blaming(file, "a cine loop"):
        cine = _open(Path(path), axes)

    def frames() -> Iterator[np.ndarray]:
        with blaming(file, "a cine loop"):
            for count, frame in enumerate(cine.frames(), 1):
                if count > MAX_FRAMES:
                    check_size(count, *frame.shape)
                yield frame

    rate, times = timing(cine.rate, cine.times)
    aspect = cine.aspect
    if cine.pixel_size is not None:
        aspect = round(cine.pixel_size[1] / cine.pixel_size[0], 6)
    return replace(cine, frames=frames, rate=rate, times=times, aspect=aspect)


def _open(path: Path, axes: str | None = None) -> Cine:
    if (stack := read_stack(path)) is not None:
        return as_cine(stack, axes)
    match format_of(path):
        case "folder":
            return folder.read_folder(path, _open)
        case "still":
            return stills.read_still(path)
        case "dicom":
            from sonoloop.files.formats.dicom import read_dicom

            return read_dicom(path)
        case "hdf5":
            from sonoloop.files.formats.zea import read_zea

            return read_zea(path)
    refuse_if_known(path, _head(path))
    from sonoloop.files.formats.video import read_video

    return read_video(path)
