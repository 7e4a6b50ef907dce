"""HDF5 files that survive a full disk and a killed process.

The HDF5 library crashes when a write fails, and a file that it is half-way through updating cannot
be read. So it writes through `_Transaction`, which never fails and leaves the last commit whole.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

LARGEST_INDEX_BLOCK = 2**14  # bytes; larger writes are pixels, which HDF5 need not read back


class _Transaction(io.RawIOBase):
    """Appends reach the disk at once; changes to committed bytes wait in memory for `commit`."""

    def __init__(self, path: Path) -> None:
        self._disk = path.open("x+b", buffering=0)
        self._position = self._size = self._committed = 0
        self._waiting: list[tuple[int, bytes]] = []
        self._failure: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        return self._size

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        self._disk.seek(start)
        read = self._disk.readinto(view) or 0
        view[read:] = bytes(len(view) - read)
        for at, data in self._waiting:
            low, high = max(at, start), min(at + len(data), start + len(view))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        self._position += len(view)
        return len(view)

    def write(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        held = min(max(self._committed - start, 0), len(view))
        if not self._failure:
            try:
                self._put(start + held, view[held:])
            except OSError as error:
                self._failure = error
        if self._failure:
            held = len(view) if len(view) <= LARGEST_INDEX_BLOCK else 0
        if held:
            self._waiting.append((start, bytes(view[:held])))
        self._position += len(view)
        self._size = max(self._size, self._position)
        return len(view)

    def _put(self, start: int, data: bytes | memoryview) -> None:
        self._disk.seek(start)
        while data:
            data = data[self._disk.write(data) :]

    def commit(self) -> None:
        try:
            if self._failure:
                raise self._failure
            # Filling what HDF5 has only reserved means that no later change can need more room.
            end = self._disk.seek(0, os.SEEK_END)
            self._put(end, bytes(max(self._size - end, 0)))
            for start, data in self._waiting:
                self._put(start, data)
        except OSError as error:
            self._failure = error
            raise
        self._waiting.clear()
        self._committed = max(self._size, self._committed)

    def close(self) -> None:
        if not self._disk.closed:
            self._disk.truncate(self._committed)
            self._disk.close()


class GrowingFile:
    """A new HDF5 file, `h5`, that is whole on disk as of each `commit`."""

    def __init__(self, path: Path) -> None:
        self._transaction = _Transaction(path)
        self.h5 = h5py.File(self._transaction, "w")

    def commit(self) -> None:
        """Raises OSError if the disk is full. The file then stays as the last commit left it."""
        self.h5.flush()
        self._transaction.commit()

    def close(self) -> None:
        """Commits and closes. It closes even where the commit fails."""
        with self._transaction:
            self.h5.close()
            self._transaction.commit()


@contextmanager
def create(path: Path) -> Iterator[h5py.File]:
    """`h5py.File(path, "x")`, but a full disk raises OSError at the end of the block."""
    file = GrowingFile(path)
    try:
        yield file.h5
    finally:
        file.close()
