"""HDF5 files with no layout that sonoloop knows, and the care that every HDF5 reader takes."""

from itertools import product, repeat
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, choose
from sonoloop.files.pixels import check_bytes

BLOSC = 32001  # the number of this HDF5 filter
FILTER_NAMES = {
    BLOSC: "Blosc and another filter",
    32004: "LZ4",
    32015: "Zstandard",
    32026: "Blosc2",
}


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


def readable(data: h5py.Dataset) -> Any:
    """`data`, or where h5py cannot decompress it, a stand-in that is indexed alike."""
    check_stored_here(data, data.file)
    creation = data.id.get_create_plist()
    filters = [creation.get_filter(n)[0] for n in range(creation.get_nfilters())]
    if filters == [BLOSC]:
        return _BloscArray(data)
    for number in filters:
        if not h5py.h5z.filter_avail(number):
            name = FILTER_NAMES.get(number, f"filter {number}")
            raise InputError(
                f"it is compressed with {name}: save it again with gzip, or Blosc alone"
            )
    return data


class _BloscArray:
    """A dataset as zea compresses it. An index reads only the chunks of the rows that it names."""

    def __init__(self, data: h5py.Dataset) -> None:
        self._data, self.shape, self.dtype = data, data.shape, data.dtype
        self.ndim, self.size = data.ndim, data.size
        self._held: tuple[int, np.ndarray] | None = None
        check_bytes(data.chunks[0] * prod(data.shape[1:]) * data.dtype.itemsize)
        check_bytes(prod(data.chunks) * data.dtype.itemsize)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = (index if isinstance(index, tuple) else (index,)) or (slice(None),)
        rows = np.arange(len(self))[first]
        values = np.empty((rows.size, *self.shape[1:]), self.dtype)
        for place, row in enumerate(rows.ravel().tolist()):
            within = row % self._data.chunks[0]
            values[place] = self._slab(row - within)[within]
        return values[slice(None) if rows.ndim else 0, *rest]

    def _slab(self, start: int) -> np.ndarray:
        """The chunks that begin at row `start`, joined."""
        from numcodecs import blosc

        if self._held is None or self._held[0] != start:
            data, chunks = self._data, self._data.chunks
            slab = np.full((chunks[0], *self.shape[1:]), data.fillvalue, self.dtype)
            for corner in product(*map(range, repeat(0), self.shape[1:], chunks[1:])):
                if data.id.get_chunk_info_by_coord((start, *corner)).size:
                    skipped, content = data.id.read_direct_chunk((start, *corner))
                    content = content if skipped else blosc.decompress(content)
                    chunk = np.frombuffer(content, self.dtype).reshape(chunks)
                    part = slab[
                        :, *(slice(at, at + n) for at, n in zip(corner, chunks[1:], strict=True))
                    ]
                    part[...] = chunk[*map(slice, part.shape)]
            self._held = start, slab
        return self._held[1]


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
        with h5py.File(path) as file:
            return readable(file[place])[()]

    return Stack(shape, load)
