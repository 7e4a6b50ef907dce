"""NumPy's .npy and .npz."""

from math import prod
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as layout

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, choose
from sonoloop.files.pixels import check_bytes


def read_npy(path: Path) -> Stack:
    _check(_header(path.open("rb"))[1])
    values = layout.open_memmap(path, "r")
    return Stack(values.shape, lambda: values)


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with member:
        oldest = layout.read_magic(member) == (1, 0)
        read = layout.read_array_header_1_0 if oldest else layout.read_array_header_2_0
        shape, _, dtype = read(member)
    return shape, dtype


def _check(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which could run code: save plain arrays")


def read_npz(path: Path, name: str | None = None) -> Stack:
    with ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        headers = {member[:-4]: _header(archive.open(member)) for member in members}
    chosen = choose({key: shape for key, (shape, _) in headers.items()}, name)
    shape, dtype = headers[chosen]
    _check(dtype)
    check_bytes(prod(shape) * dtype.itemsize)

    def load() -> np.ndarray:
        with np.load(path) as variables:
            return variables[chosen]

    return Stack(shape, load)
