"""NIfTI, which stores x first, and time as its fourth axis."""

from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, third_axis
from sonoloop.files.pixels import check_bytes

MILLIMETRES = {"meter": 1e3, "micron": 1e-3}  # in a unit of length; one that is not stated is mm
SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


def read_nifti(path: Path) -> Stack:
    image: Any = nibabel.load(path)
    shape, dtype = tuple(map(int, image.shape)), image.get_data_dtype()
    check_bytes(prod(shape) * dtype.itemsize)
    length, time = image.header.get_xyzt_units()
    scale, zooms = MILLIMETRES.get(length, 1.0), np.array(image.header.get_zooms(), float)
    if not 2 <= len(shape) <= 5:
        raise InputError(f"its shape {shape} is not that of a cine loop, nor of volumes")
    axes = "xy" + third_axis(zooms[:3] * scale) if len(shape) == 3 else "xyztc"[: len(shape)]
    interval = zooms[3] * SECONDS.get(time, 0) if len(shape) > 3 else 0

    def load() -> np.ndarray:
        values = np.asanyarray(image.dataobj)
        return structured_to_unstructured(values) if dtype.names else values

    if dtype.names:  # RGB
        shape, axes = (*shape, len(dtype.names)), axes + "c"
    affine = np.diag([scale, scale, scale, 1]) @ image.affine
    return Stack(shape, load, axes, affine, float(1 / interval) if interval > 0 else None)
