"""run.h5: everything that a line agent did and believed. docs/results.md has the layout."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import h5py
import numpy as np

from sonoloop import __version__
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.hdf5 import GrowingFile

FORMAT, VERSION = "sonoloop-run", 2
NO_LINE = -1
# Frames are held back, so that the file is touched seldom, but never more than this:
HELD_BYTES, HELD_SECONDS = 2**22, 0.4
CHANGEABLE = ("policy", "budget", "mean_budget", "target_error")  # while an exam runs


class Frame(NamedTuple):
    """One frame of a run. Each field but `used` is one row of the dataset of the same name."""

    actions: np.ndarray  # (k,) the lines that were measured
    measurements: np.ndarray  # (depth, k)
    mean: np.ndarray  # of the agent's shape
    std: np.ndarray
    seconds: float  # that the agent took
    noise: np.ndarray | None = None  # (depth, k): each measurement's standard deviation
    times: float = float("nan")  # seconds since the first frame
    used: Mapping[str, Any] | None = None  # the agent's settings, where they may have changed


@dataclass(frozen=True)
class Run:
    """A stored run. Where frames fired fewer lines than the most, `actions` ends in -1."""

    actions: np.ndarray  # (time, k)
    measurements: np.ndarray  # (time, depth, k), NaN where no line was fired
    noise: np.ndarray  # like `measurements`: their standard deviation
    mean: np.ndarray  # (time, depth, line), or (time, depth, azimuth, elevation)
    std: np.ndarray
    seconds: np.ndarray  # (time,) that the agent took
    times: np.ndarray  # (time,) seconds since the first frame; NaN where that is unknown
    used: list[dict[str, Any]]  # each frame's policy, and its kind and size of budget
    valid: np.ndarray  # like one `mean`: False where the recording had no echo to give
    geometry: str
    pixel_size: tuple[float, ...] | None  # metres: the height and width of `geometry`'s pixels
    settings: dict[str, Any]  # at the start
    seed: int


class RunWriter:
    """Appends frames to a new run file, which is whole on disk as of each flush.

    Use it with `contextlib.closing`. Where the disk is full, it raises OSError, and the file
    keeps the frames that were flushed before.
    """

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        geometry: str,
        settings: Mapping[str, Any],
        pixel_size: tuple[float, ...] | None = None,
        valid: np.ndarray | None = None,
    ) -> None:
        self._file = GrowingFile(path)
        self._pending: list[Frame] = []
        self._settings, self._flushed = settings, monotonic()
        file = self._file.h5
        file.attrs.update(
            format=FORMAT,
            format_version=VERSION,
            sonoloop_version=__version__,
            geometry=geometry,
            settings=json.dumps(dict(settings)),
            seed=settings["seed"],
        )
        if pixel_size is not None:
            file.attrs["pixel_size"] = pixel_size
        file["valid"] = np.ones(shape, bool) if valid is None else valid
        depth, unknown = shape[0], np.float32("nan")
        for name, start, chunk, fill in (
            ("actions", (0,), (256, 16), np.int32(NO_LINE)),
            ("measurements", (depth, 0), (8, depth, 8), unknown),
            ("noise", (depth, 0), (8, depth, 8), np.float32(0)),
            ("mean", shape, (1, *shape), np.float32(0)),
            ("std", shape, (1, *shape), np.float32(0)),
            ("seconds", (), (256,), np.float32(0)),
            ("times", (), (256,), np.float64("nan")),
        ):
            limit = (None, *(side or None for side in start))
            file.create_dataset(
                name, (0, *start), fill.dtype, maxshape=limit, chunks=chunk, fillvalue=fill
            )
        file.create_dataset("used", (0,), h5py.string_dtype(), maxshape=(None,), chunks=(256,))

    def append(self, frame: Frame) -> None:
        self._pending.append(frame)
        held = len(self._pending) * (frame.mean.nbytes + frame.std.nbytes)
        if held >= HELD_BYTES or monotonic() - self._flushed >= HELD_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Writes what is held back, and leaves the file on disk whole."""
        frames, self._pending, self._flushed = self._pending, [], monotonic()
        if not frames:
            return
        file, start = self._file.h5, len(self._file.h5["used"])
        for name in ("actions", "measurements", "mean", "std", "seconds", "times"):
            _extend(file[name], [np.asarray(getattr(frame, name)) for frame in frames])
        if any(frame.noise is not None for frame in frames):  # exact ones then take no room
            _extend(
                file["noise"], [np.zeros((0, 0)) if f.noise is None else f.noise for f in frames]
            )
        file["noise"].resize(file["measurements"].shape)
        file["used"].resize((start + len(frames),))
        file["used"][start:] = [json.dumps(_changeable(f.used or self._settings)) for f in frames]
        self._file.commit()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._file.close()


def _changeable(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in CHANGEABLE if settings.get(name) is not None}


def _extend(data: h5py.Dataset, rows: list[np.ndarray]) -> None:
    """Appends `rows`, padded with the fill value. The dataset widens to the largest."""
    shape = tuple(map(max, zip(data.shape[1:], *(row.shape for row in rows), strict=True)))
    block = np.full((len(rows), *shape), data.fillvalue, data.dtype)
    for index, row in enumerate(rows):
        block[index, ...][tuple(slice(side) for side in row.shape)] = row
    data.resize((len(data) + len(block), *shape))
    data[len(data) - len(block) :] = block


@contextmanager
def open_run(path: str | Path) -> Iterator[Run]:
    """A run whose long arrays stay on disk, as h5py datasets, until they are indexed."""
    with blaming(Path(path), "a run file"):
        file = h5py.File(path, locking=False)  # so that a run can be read as it grows
    with file:
        with blaming(Path(path), "a run file"):
            run = _described(file)
        yield run


def _described(file: h5py.File) -> Run:
    if file.attrs.get("format") != FORMAT:
        raise InputError("it is not a sonoloop run file")
    if (version := file.attrs["format_version"]) > VERSION:
        raise InputError("it was written by a newer sonoloop")
    settings, size = json.loads(file.attrs["settings"]), file.attrs.get("pixel_size")
    if version == 1:
        added = _added_by_format_2(file, settings)
    else:
        added = {"noise": file["noise"], "times": file["times"][()], "valid": file["valid"][()]}
        added["used"] = [json.loads(text) for text in file["used"][()]]
    return Run(
        **{name: file[name] for name in ("actions", "measurements", "mean", "std", "seconds")},
        **added,
        geometry=file.attrs["geometry"],
        pixel_size=None if size is None else tuple(size.tolist()),
        settings=settings,
        seed=int(file.attrs["seed"]),
    )


def _added_by_format_2(file: h5py.File, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 had exact lines, one set of settings, and a `std` of 0 where there was no echo."""
    count, valid = len(file["mean"]), np.zeros(file["mean"].shape[1:], bool)
    for frame in np.unique(np.linspace(0, count - 1, min(count, 64)).astype(int)):
        valid |= (file["std"][frame] > 0) | (file["mean"][frame] > 0)
    return {
        "noise": np.broadcast_to(np.float32(0), file["measurements"].shape),
        "times": np.arange(count) / (settings.get("frame_rate") or np.nan),
        "used": [_changeable(settings) for _ in range(count)],
        "valid": valid,
    }


def load_run(path: str | Path) -> Run:
    """Reads a run file of any format version whole. For one larger than memory, use `open_run`."""
    with open_run(path) as run, blaming(Path(path), "a run file"):
        arrays: dict[str, Any] = {
            n: np.array(x) for n, x in vars(run).items() if hasattr(x, "dtype")
        }
        return replace(run, **arrays)
