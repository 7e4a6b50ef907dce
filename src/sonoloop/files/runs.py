"""run.h5: everything that a line agent did and believed. docs/formats.md has the layout."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sonoloop import __version__
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming

FORMAT, VERSION = "sonoloop-run", 1
NO_LINE = -1
BLOCK = 32  # frames held back, so that the file is touched seldom


@dataclass(frozen=True)
class Run:
    """A stored run. Where frames fired fewer lines than the most, `actions` ends in -1."""

    actions: np.ndarray  # (time, k)
    measurements: np.ndarray  # (time, depth, k), NaN where no line was fired
    mean: np.ndarray  # (time, depth, line)
    std: np.ndarray
    seconds: np.ndarray  # (time,) that the agent took
    geometry: str
    settings: dict[str, Any]
    seed: int


class RunWriter:
    """Appends frames to a new run file. Use it with `contextlib.closing`."""

    def __init__(
        self, path: Path, shape: tuple[int, int], geometry: str, settings: Mapping[str, Any]
    ) -> None:
        self._file = h5py.File(path, "x", locking=False)  # so that it can be read as it grows
        self._pending: list[tuple[np.ndarray, ...]] = []
        self._file.attrs.update(
            format=FORMAT,
            format_version=VERSION,
            sonoloop_version=__version__,
            geometry=geometry,
            settings=json.dumps(dict(settings)),
            seed=settings["seed"],
        )
        depth, width = shape
        for name, start, limit, chunk, fill in (
            ("actions", (0,), (width,), (256, min(width, 16)), np.int32(NO_LINE)),
            ("measurements", (depth, 0), shape, (8, depth, min(width, 8)), np.float32("nan")),
            ("mean", shape, shape, (1, *shape), np.float32(0)),
            ("std", shape, shape, (1, *shape), np.float32(0)),
            ("seconds", (), (), (256,), np.float32(0)),
        ):
            self._file.create_dataset(
                name, (0, *start), fill.dtype, maxshape=(None, *limit), chunks=chunk, fillvalue=fill
            )

    def append(
        self,
        lines: np.ndarray,
        columns: np.ndarray,
        mean: np.ndarray,
        std: np.ndarray,
        seconds: float,
    ) -> None:
        self._pending.append((lines, columns, mean, std, np.array(seconds)))
        if len(self._pending) >= BLOCK:
            self.flush()

    def flush(self) -> None:
        """Writes what is held back, and leaves the file on disk whole."""
        if not self._pending:
            return
        names = ("actions", "measurements", "mean", "std", "seconds")
        for name, values in zip(names, zip(*self._pending, strict=True), strict=False):
            data = self._file[name]
            shape = tuple(map(max, zip(data.shape[1:], *(v.shape for v in values), strict=True)))
            block = np.full((len(values), *shape), data.fillvalue, data.dtype)
            for index, value in enumerate(values):
                block[index : index + 1][(slice(None), *(slice(n) for n in value.shape))] = value
            data.resize((len(data) + len(block), *shape))
            data[len(data) - len(block) :] = block
        self._pending.clear()
        self._file.flush()

    def close(self) -> None:
        self.flush()
        self._file.close()


def load_run(path: str | Path) -> Run:
    """Reads a run file whole. For one larger than memory, slice its datasets with h5py."""
    with blaming(Path(path), "a run file"), h5py.File(path) as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError("it is not a sonoloop run file")
        if file.attrs["format_version"] > VERSION:
            raise InputError("it was written by a newer sonoloop")
        return Run(
            **{
                name: file[name][()]
                for name in ("actions", "measurements", "mean", "std", "seconds")
            },
            geometry=file.attrs["geometry"],
            settings=json.loads(file.attrs["settings"]),
            seed=int(file.attrs["seed"]),
        )
