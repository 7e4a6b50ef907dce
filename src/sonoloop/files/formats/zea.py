"""The HDF5 files of the zea toolbox."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (it registers the Blosc filter)
import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import extremes
from sonoloop.files.pixels import Cine, check_size, to_bytes, value_range

VERSION = "0.1.8"  # of zea, whose layout is written


def _images(file: h5py.File) -> h5py.Dataset:
    tracks = [f"tracks/{name}/data/image/values" for name in file.get("tracks", ())]
    found = [name for name in tracks if name in file]
    if len(found) > 1:
        raise InputError(f"{len(found)} of its tracks hold images, and only one can be read")
    for name in (*found, "data/image/values", "data/image", "data/image_sc"):
        if isinstance(data := file.get(name), h5py.Dataset):
            if data.external or data.is_virtual or data.file != file:
                raise InputError("its images lie in other files")
            if data.ndim < 3 or data.shape[3:] not in ((), (1,)):
                raise InputError(f"its images, {data.shape}, are not (time, row, column)")
            check_size(*data.shape[:3])
            return data
    raise InputError("it is HDF5, but holds no zea images; channel data need beamforming first")


def read_zea(path: Path) -> Cine:
    with h5py.File(path) as file:
        data = _images(file)
        black, white = (0, 255) if data.dtype == np.uint8 else value_range(*extremes(data))

    def frames() -> Iterator[np.ndarray]:
        with h5py.File(path) as file:
            for frame in _images(file):
                yield to_bytes(frame.reshape(frame.shape[:2]), black, white)

    return Cine(frames)


def write_zea(path: Path, cine: Cine, length: int, description: str) -> None:
    with h5py.File(path, "x") as file:
        file.attrs.update(zea_version=VERSION, description=description)
        for group in ("metadata", "metrics"):
            file.create_group(group)
        for number, frame in enumerate(cine.frames()):
            if number == 0:
                shape, name = frame.shape, "tracks/track_0/data/image/values"
                data = file.create_dataset(name, (length, *shape), np.uint8, chunks=(1, *shape))
            data[number] = frame
