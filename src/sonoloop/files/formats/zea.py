"""The HDF5 files of the zea toolbox."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np

from sonoloop.acoustics.geometry import Sector
from sonoloop.errors import InputError
from sonoloop.files import hdf5
from sonoloop.files.arrays import Stack, black_and_white
from sonoloop.files.formats.hdf5 import readable
from sonoloop.files.pixels import Cine, check_bytes, check_size, to_bytes

VERSION = "0.1.8"  # of zea, whose layout is written
IMAGES = ("data/image/values", "data/image", "data/image_sc")  # the last two in older files
CHANNELS = ("data/raw_data", "channel_data")  # the second is the UltraSound ToolBox's
SMALLEST_FAN = 0.5  # degrees; lines that spread less are parallel


def _datasets(file: h5py.File, names: tuple[str, ...]) -> list[h5py.Dataset]:
    """The first of `names` in each track."""
    groups = [file[f"tracks/{track}"] for track in file.get("tracks", ())] or [file]
    found = ([x for x in map(group.get, names) if isinstance(x, h5py.Dataset)] for group in groups)
    return [datasets[0] for datasets in found if datasets]


def content_of(path: Path) -> Literal["loop", "volumes", "channels", "run"] | None:
    """What an HDF5 file holds, or None if its layout is not a known one."""
    with h5py.File(path) as file:
        if str(file.attrs.get("format")) == "sonoloop-run":
            return "run"
        if images := _datasets(file, IMAGES):
            return "volumes" if images[0].shape[3:4] > (1,) else "loop"
        return "channels" if _datasets(file, CHANNELS) or CHANNELS[1] in file else None


def images_in(file: h5py.File) -> h5py.Dataset:
    """(time, z, x), or (time, z, x, y) for volumes."""
    found = _datasets(file, IMAGES)
    if len(found) > 1:
        choice = found[0].name[1:].replace("/", ".")
        raise InputError(f"{len(found)} of its tracks hold images: add :{choice} to its name")
    if not found:
        if "format_version" in file.attrs:
            raise InputError("it is a run file, which `sonoloop review` reads")
        raise InputError("it holds channel data and no images; `sonoloop scan` beamforms them")
    if (data := found[0]).file != file:
        raise InputError("its images lie in other files")
    if data.ndim < 3:
        raise InputError(f"its images, {data.shape}, are not (time, row, column)")
    check_size(*data.shape[:3])
    return data


def coordinates_of(images: h5py.Dataset) -> np.ndarray | None:
    """(*image, 3): each pixel's x, y and z in millimetres, in the first frame."""
    given = images.parent.get("coordinates")
    if not isinstance(given, h5py.Dataset) or given.file != images.file:
        return None
    given = readable(given)
    shape = [side for side in images.shape[1:] if side > 1]
    if given.size not in (3 * np.prod(shape), 3 * images.size):
        return None
    points = (given[()] if given.size == 3 * np.prod(shape) else given[0]).reshape(*shape, 3)
    return 1e3 * points.astype(float) if np.isfinite(points).all() else None


def times_of(images: h5py.Dataset) -> tuple[float, ...] | None:
    given = images.parent.get("timestamps")
    stated = isinstance(given, h5py.Dataset) and given.shape == images.shape[:1]
    return tuple(readable(given)[()].tolist()) if stated else None


def read_zea(path: Path) -> Cine:
    with h5py.File(path) as file:
        data = images_in(file)
        if data.shape[3:] not in ((), (1,)):
            raise InputError(
                "it holds volumes, whose slices are not frames; `sonoloop scan` reads it"
            )
        black, white = black_and_white(readable(data))
        points, times = coordinates_of(data), times_of(data)
        # An older file keeps the lines in `image`, where it also has them scan-converted.
        is_lines = data.name.endswith("/image") and "image_sc" in data.parent

    def frames() -> Iterator[np.ndarray]:
        with h5py.File(path) as file:
            for frame in readable(images_in(file)):
                yield to_bytes(frame.reshape(frame.shape[:2]), black, white)

    cine = Cine(frames, times=times, is_lines=is_lines, echoes_only=is_lines)
    return cine if points is None or points.ndim != 3 else _placed(cine, points[..., ::2])


def read_volumes(path: Path) -> tuple[Stack, np.ndarray | None]:
    """The volumes, and where they are stated, their samples' places (3, z, x, y) in millimetres."""
    with h5py.File(path) as file:
        data = images_in(file)
        check_bytes(data.size * data.dtype.itemsize)
        values, points, times = readable(data)[()], coordinates_of(data), times_of(data)
    stack = Stack(values.shape, lambda: values, "tzxyc"[: values.ndim], times=times)
    return stack, None if points is None else np.moveaxis(points, -1, 0)


def _placed(cine: Cine, points: np.ndarray) -> Cine:
    """`cine` with depth running down, and what `points` (row, column, [x, z]) say of it."""
    centre = np.array(points.shape[:2]) // 2
    down, across = (
        np.diff(points[[0, -1], centre[1]], axis=0),
        np.diff(points[centre[0], [0, -1]], axis=0),
    )
    transposed = abs(down[0, 1]) * np.hypot(*across[0]) < abs(across[0, 1]) * np.hypot(*down[0])
    if transposed:
        points, down, across = points.swapaxes(0, 1), across, down
    steps = np.s_[:: -1 if down[0, 1] < 0 else 1, :: -1 if across[0, 0] < 0 else 1]
    points, stored = points[steps], cine.frames
    cine = replace(cine, frames=lambda: ((f.T if transposed else f)[steps] for f in stored()))
    heading = points[-1] - points[0]
    angles = np.degrees(np.arctan2(*heading.T))
    if np.ptp(angles) < SMALLEST_FAN:
        tall, wide = (
            float(np.hypot(*x[0]) / (n - 1))
            for x, n in zip((down, across), points.shape, strict=False)
        )
        return replace(cine, pixel_size=(tall / 1e3, wide / 1e3) if tall and wide else None)
    # The apex is where the first and last lines meet.
    length = np.hypot(*heading[0])
    behind = np.linalg.solve(np.stack([heading[0], -heading[-1]], 1), points[0, 0] - points[0, -1])
    near = max(float(behind[0] * length), 0.0)
    layout = Sector(0, 0, near, near + float(length), float(angles[0]), float(angles[-1]))
    radii = np.hypot(*(points[:, 0] - points[0, 0]).T)
    evenly, lines = _evenly(radii, angles), cine.frames
    return replace(
        cine, frames=lambda: map(evenly, lines()), is_lines=True, layout=layout, echoes_only=True
    )


def _evenly(radii: np.ndarray, angles: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Resamples lines that are not evenly spaced, as those even in the angle's sine are not."""
    places = [
        np.interp(np.linspace(given[0], given[-1], len(given)), given, np.arange(len(given)))
        for given in (radii, angles)
    ]
    if all(abs(place - np.arange(len(place))).max() < 0.1 for place in places):
        return lambda frame: frame
    from scipy.ndimage import map_coordinates

    grid = np.meshgrid(*places, indexing="ij")
    return lambda frame: map_coordinates(frame, grid, order=1)


def write_zea(path: Path, cine: Cine, description: str) -> None:
    """Coordinates need the pixel size, and timestamps the rate: neither is made up."""
    with hdf5.create(path) as file:
        file.attrs.update(zea_version=VERSION, description=description)
        for name in ("metadata", "metrics"):
            file.create_group(name)
        image = file.create_group("tracks/track_0/data/image")
        for number, frame in enumerate(cine.frames()):
            if number == 0:
                shape = frame.shape
                data = image.create_dataset(
                    "values", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
                )
            data.resize(number + 1, 0)
            data[number] = frame
        if cine.pixel_size is not None:
            origin = (cine.regions[0].origin if cine.regions else None) or (0, (shape[1] - 1) / 2)
            z, x = (np.indices(shape).T - origin).T * np.reshape(cine.pixel_size, (2, 1, 1))
            image["coordinates"] = np.stack([x, np.zeros(shape), z], -1).astype(np.float32)
        if cine.rate is not None:
            stated = cine.times is not None and len(cine.times) == len(data)
            times = cine.times if stated else np.arange(len(data)) / cine.rate
            image["timestamps"] = np.array(times, np.float32)
            image["start_time_offset"] = np.float32(0)
