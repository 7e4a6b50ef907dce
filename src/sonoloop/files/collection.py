"""Sets of recordings to learn from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.errors import InputError
from sonoloop.files import stills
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
    ".gz",
    "",
)
LONGEST_SIDE = 512  # larger pictures are thinned to fit
LONGEST_LOOP = 1000  # frames that are kept of one recording


class Recording(NamedTuple):
    frames: np.ndarray  # (time, row, column) uint8, blank outside the region; a still has one
    geometry: Geometry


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
