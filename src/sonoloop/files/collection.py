"""Sets of recordings to learn from."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.conversion import to_lines
from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.formats import stills
from sonoloop.files.survey import survey

LOOP_SUFFIXES = (
    ".mp4",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".gif",
    ".dcm",
    ".npy",
    ".npz",
    ".mat",
    ".mha",
    ".mhd",
    ".nii",
    ".nrrd",
    ".nhdr",
    ".h5",
    ".hdf5",
    ".gz",
    "",
)
LONGEST_SIDE = 512  # larger pictures are thinned to fit
LONGEST_LOOP = 1000  # frames that are kept of one recording


class Recording(NamedTuple):
    frames: np.ndarray  # (time, row, column) uint8, blank outside the region; a still has one
    geometry: Geometry

    def lines(self, shape: tuple[int, int], most: int | None = None) -> np.ndarray:
        """The first `most` frames, or all, as (time, *shape) in [0, 1]."""
        convert = to_lines(self.geometry, shape, np.ones(self.frames.shape[1:], bool))
        return np.stack([convert(frame) / 255 for frame in self.frames[:most]])


def list_files(sources: Iterable[Path], suffixes: Sequence[str] = LOOP_SUFFIXES) -> list[Path]:
    """The named files, and those under the named folders, except hidden ones and masks."""
    files = []
    for source in sources:
        found = [source] if not source.is_dir() else [
            path
            for path in sorted(source.rglob("*"))
            if path.is_file()
            and path.suffix.lower() in suffixes
            and not any(part.startswith(".") for part in path.relative_to(source).parts)
            and not path.name.split(".")[0].endswith(("_gt", "-regions"))
            and path.name.upper() not in ("DICOMDIR", "README", "LICENSE")
        ]  # fmt: skip
        if not found:
            raise InputError(f"{source} holds no recordings")
        files += found
    return files


def list_stills(sources: Iterable[Path]) -> list[Path]:
    return list_files(sources, stills.SUFFIXES)


def _patient(path: Path, sources: Sequence[Path]) -> str:
    """Whose a file is: by its DICOM tag, its subfolder, a name like patient12_..., or its own."""
    from pydicom import dcmread
    from pydicom.misc import is_dicom

    with blaming(path, "a recording"), warnings.catch_warnings(action="ignore"):
        if is_dicom(path) and (tag := dcmread(path, specific_tags=["PatientID"]).get("PatientID")):
            return str(tag)
    if numbered := re.match(r"(patient|subject|case)[-_ ]?\d+", path.name.lower()):
        return numbered[0]
    source = next(source for source in sources if path.is_relative_to(source))
    return str(source.joinpath(*path.relative_to(source).parts[:1]))


def split(
    data: Sequence[Path],
    validate: Sequence[Path] | None,
    lister: Callable[[Iterable[Path]], list[Path]] = list_files,
) -> tuple[list[Path], list[Path]]:
    """Files to train on, and files to validate on: `validate`, or a tenth of the patients."""
    files = lister(data)
    if validate:
        held_out = lister(validate)
    else:
        owners = {path: _patient(path, data) for path in files}
        if len(patients := list(dict.fromkeys(owners.values()))) < 2:
            raise InputError("training needs two patients, or --validate, so that one is held out")
        aside = set(patients[-max(1, len(patients) // 10) :])
        held_out = [path for path in files if owners[path] in aside]
    excluded = {path.resolve() for path in held_out}
    if not (kept := [path for path in files if path.resolve() not in excluded]):
        raise InputError("nothing is left to train on: all of DATA is in --validate")
    return kept, held_out


def load_recording(path: Path, geometry: str | None = None, thin: bool = True) -> Recording:
    found = survey(path, geometry)
    step = -(-max(found.usable.shape) // LONGEST_SIDE) if thin else 1
    usable = found.usable[::step, ::step]
    frames = [frame[::step, ::step] * usable for frame in islice(found.cine.frames(), LONGEST_LOOP)]
    region = found.geometry
    lengths = ("x", "y", "near", "far") if isinstance(region, Sector) else tuple(vars(region))
    return Recording(
        np.stack(frames), replace(region, **{k: vars(region)[k] / step for k in lengths})
    )
