"""NRRD, with the sequences of 3D Slicer and PLUS."""

from math import prod
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, third_axis
from sonoloop.files.formats.detached import beside
from sonoloop.files.formats.plus import with_plus_fields
from sonoloop.files.pixels import check_bytes

SPACE_KINDS = ("domain", "space", "???", "none")
MILLIMETRES = {"m": 1e3, "cm": 10.0, "um": 1e-3}  # in a unit of length; any other is mm
SECONDS = {"s": 1.0, "ms": 1e-3}


def data_files(path: Path) -> list[Path]:
    """The file that holds the pixels."""
    header = nrrd.read_header(str(path))
    name = header.get("data file") or header.get("datafile")
    return [beside(path, name) if name else path]


def _axes(header: dict[str, Any], steps: np.ndarray) -> str:
    """A letter for each axis, fastest first. `steps` is NaN for an axis that is not in space."""
    sizes = list(header["sizes"])
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    letters, space = "", iter("xyzt")
    for axis, (kind, size, step) in enumerate(zip(kinds, sizes, steps, strict=True)):
        may_be_colour = axis == 0 and size in (3, 4) and kind not in ("list", "time")
        if kind in SPACE_KINDS and np.isfinite(step) and not (may_be_colour and len(sizes) > 2):
            letters += next(space, "?")
        else:
            letters += "c" if may_be_colour or "color" in kind else "t"
    if letters.replace("c", "") == "xyz":
        letters = letters.replace("z", third_axis(steps[[letters.index(a) for a in "xyz"]]))
    if len(set(letters)) < len(letters) or not {"x", "y"} <= set(letters) <= set("xyztc"):
        raise InputError("it is NRRD, but not of a picture, a loop or volumes")
    return letters


def _directions(header: dict[str, Any]) -> np.ndarray:
    """(axis, 3): each axis's step in millimetres, in the file's own space."""
    rank = header["dimension"]
    if "space directions" in header:
        given = np.array(header["space directions"], float)[:, :3]
        given = np.pad(given, [(0, 0), (0, 3 - given.shape[1])])
        return given * MILLIMETRES.get(header.get("space units", ["mm"])[0], 1.0)
    spacings = np.nan_to_num(header.get("spacings", np.ones(rank)), nan=1.0)
    return spacings[:, None] * np.eye(3)[np.arange(rank) % 3]


def read_nrrd(path: Path) -> Stack:
    header = nrrd.read_header(str(path))
    shape = tuple(int(n) for n in header["sizes"])[::-1]
    check_bytes(prod(shape) * (1 if "char" in header["type"] or "8" in header["type"] else 4))
    directions = _directions(header)
    letters = _axes(header, np.linalg.norm(directions, axis=1))
    affine = np.eye(4)
    for column, name in enumerate("xyz"):
        if name in letters:
            affine[:3, column] = directions[letters.index(name)]
    origin = np.nan_to_num(header.get("space origin", np.zeros(3)))[:3]
    affine[: len(origin), 3] = origin
    space = header.get("space", "LPS").upper()  # as ITK writes it, where it names none
    for row, (word, code) in enumerate((("LEFT", "L"), ("POSTERIOR", "LP"))):
        if word in space or (len(space) <= 4 and space.startswith(code)):
            affine[row] *= -1

    def load() -> np.ndarray:
        fields = {k: v for k, v in header.items() if k not in ("data file", "datafile")}
        with data_files(path)[0].open("rb") as file:
            if len(fields) == len(header):
                nrrd.read_header(file)
            return nrrd.read_data(fields, file, index_order="C")

    times = _times(header, letters.find("t"))
    return with_plus_fields(Stack(shape, load, letters[::-1], affine, times=times), header)


def _times(header: dict[str, Any], axis: int) -> tuple[float, ...] | None:
    """From Slicer's index of a sequence, or from the spacing of an axis whose unit is time."""
    if axis < 0:
        return None
    unit = header.get("units", [""] * (axis + 1))[axis]
    index = header.get(f"axis {axis} index values")
    if index and header.get(f"axis {axis} index type") == "numeric" and unit in SECONDS:
        return tuple(float(value) * SECONDS[unit] for value in index.split())
    if unit in SECONDS and "spacings" in header and header["spacings"][axis] > 0:
        return tuple(np.arange(header["sizes"][axis]) * header["spacings"][axis] * SECONDS[unit])
    return None
