"""Recordings stored as plain arrays: NumPy and NIfTI."""

from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.pixels import (
    Cine,
    check_bytes,
    check_size,
    grey,
    is_colourful,
    to_bytes,
    value_range,
)


def from_array(
    array: np.ndarray, axes: str | None, rate: float | None = None, aspect: float | None = None
) -> Cine:
    """`axes` orders t (time), y (row) and x (column); a colour axis may follow them."""
    if array.dtype.kind not in "uif":
        raise InputError(f"it holds {array.dtype} values, not real grey levels")
    array = array.squeeze()
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 3 and axes is None):
        array, axes = array[None], "t" + (axes or "yx").replace("t", "")
    if array.ndim < 3 or array.shape[3:] not in ((), (3,), (4,)):
        raise InputError(f"its shape {array.shape} is not that of a cine loop (time, row, column)")
    if axes is None and array.shape[2] < min(array.shape[:2]):
        raise InputError(
            f"the axis order of shape {array.shape} is ambiguous: pass --axes tyx or --axes yxt"
        )
    if sorted(axes := axes or "tyx") != ["t", "x", "y"]:
        raise InputError(f"--axes must order t, y and x, as in tyx or yxt, not {axes!r}")
    array = np.moveaxis(array, [axes.index(name) for name in "tyx"], [0, 1, 2])
    check_size(*array.shape[:3])
    black, white = (0, 255) if array.dtype == np.uint8 else value_range(*_extremes(array))
    return Cine(
        lambda: (grey(to_bytes(frame, black, white)) for frame in array),
        rate,
        aspect,
        colourful=is_colourful(to_bytes(array[0], black, white)),
    )


def _extremes(array: np.ndarray) -> tuple[float, float]:
    """Of the finite values. NaN and -inf mark pixels outside the image, and read as black."""
    low, high = np.inf, -np.inf
    for frame in array:
        if (finite := frame[np.isfinite(frame)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    if low > high:
        raise InputError("it holds no finite value")
    return low, high


def read_npy(path: Path, axes: str | None) -> Cine:
    return from_array(np.lib.format.open_memmap(path, "r"), axes)


def read_nifti(path: Path, axes: str | None) -> Cine:
    import nibabel

    image: Any = nibabel.load(path)
    check_bytes(np.prod(image.shape, dtype=float) * image.get_data_dtype().itemsize)
    spacing = image.header.get_zooms()
    seconds = {"sec": 1, "msec": 1e-3}.get(image.header.get_xyzt_units()[1], 0)
    interval = float(spacing[3]) * seconds if len(spacing) > 3 else 0
    aspect = float(spacing[0] / spacing[1]) if spacing[0] != spacing[1] else None
    rate = 1 / interval if interval else None
    return from_array(np.asanyarray(image.dataobj), axes or "xyt", rate, aspect)
