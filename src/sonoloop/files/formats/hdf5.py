"""HDF5 files with no layout that sonoloop knows, and the care that every HDF5 reader takes."""

from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, choose
from sonoloop.files.pixels import check_bytes


def members(group: h5py.Group) -> dict[str, Any]:
    """A group's own members. Links are left out, since one could lead into any other file."""
    own = {n: group[n] for n in group if isinstance(group.get(n, getlink=True), h5py.HardLink)}
    for item in own.values():
        if isinstance(item, h5py.Dataset):
            check_stored_here(item, group.file)
    return own


def check_stored_here(data: h5py.Dataset, file: h5py.File) -> None:
    if data.external or data.is_virtual or data.file != file:
        raise InputError("its arrays lie in other files")


def load_filters() -> None:
    import hdf5plugin  # noqa: F401 (importing it registers Blosc and other filters)


def read_hdf5(path: Path, name: str | None = None) -> Stack:
    """The only image array in the file, or `name`, whose groups are separated by dots."""
    found: dict[str, h5py.Dataset] = {}

    def note(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            found[key.replace("/", ".")] = item

    with h5py.File(path) as file:
        file.visititems(note)
        data = found[choose({key: item.shape for key, item in found.items()}, name)]
        check_stored_here(data, file)
        check_bytes(prod(data.shape) * data.dtype.itemsize)
        shape, place = data.shape, data.name

    def load() -> np.ndarray:
        load_filters()
        with h5py.File(path) as file:
            return file[place][()]

    return Stack(shape, load)
