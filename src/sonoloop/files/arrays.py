"""Recordings stored as plain arrays: NumPy, MATLAB, NIfTI and MetaImage."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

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

SMALLEST_IMAGE = 16  # pixels a side, below which a variable is taken for a setting


class Stack(NamedTuple):
    """An array as stored, with what its file says of it."""

    values: np.ndarray
    axes: str | None = None  # the order of t (time), y (row) and x (column); colour may follow
    rate: float | None = None
    aspect: float | None = None


def oriented(values: np.ndarray, axes: str | None) -> np.ndarray:
    """`values` as (time, row, column[, colour])."""
    if values.dtype.kind not in "uif":
        raise InputError(f"it holds {values.dtype} values, not real numbers")
    if axes is not None and sorted(axes) not in (["t", "x", "y"], ["x", "y"]):
        raise InputError(f"--axes must order t, y and x, as in tyx or yxt, not {axes!r}")
    array = values.squeeze()
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 3 and len(axes or "") < 3):
        array, axes = array[None], "t" + (axes or "yx").replace("t", "")
    if array.ndim < 3 or array.shape[3:] not in ((), (3,), (4,)):
        raise InputError(f"its shape {array.shape} is not that of a cine loop (time, row, column)")
    if len(axes or "") == 2 or (axes is None and array.shape[2] < min(array.shape[:2])):
        raise InputError(
            f"the axis order of shape {array.shape} is ambiguous: pass --axes tyx or --axes yxt"
        )
    array = np.moveaxis(array, [(axes or "tyx").index(name) for name in "tyx"], [0, 1, 2])
    check_size(*array.shape[:3])
    return array


def as_cine(stack: Stack, axes: str | None = None) -> Cine:
    array = oriented(stack.values, axes or stack.axes)
    black, white = (0, 255) if array.dtype == np.uint8 else value_range(*extremes(array))
    return Cine(
        lambda: (grey(to_bytes(frame, black, white)) for frame in array),
        stack.rate,
        stack.aspect,
        colourful=is_colourful(to_bytes(array[0], black, white)),
    )


def extremes(array: np.ndarray) -> tuple[float, float]:
    """Of the finite values. NaN and -inf mark pixels outside the image, and read as black."""
    low, high = np.inf, -np.inf
    for frame in array:
        if (finite := frame[np.isfinite(frame)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    if low > high:
        raise InputError("it holds no finite value")
    return low, high


def _npy(path: Path) -> Stack:
    return Stack(np.lib.format.open_memmap(path, "r"))


def _only_image(variables: dict[str, Any]) -> np.ndarray:
    images = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and sum(n >= SMALLEST_IMAGE for n in value.shape) >= 2
    }
    if len(images) != 1:
        raise InputError(f"it must hold one image array, and has {', '.join(images) or 'none'}")
    return next(iter(images.values()))


def _npz(path: Path) -> Stack:
    with ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    with np.load(path) as variables:
        return Stack(_only_image(dict(variables)))


def _mat(path: Path) -> Stack:
    from sonoloop.files.formats.matlab import load_variables

    variables = load_variables(path)
    if {"rf", "param"} <= {name.lower() for name in variables}:
        raise InputError("it holds channel data, which `sonoloop doppler` reads")
    return Stack(_only_image(variables))


def _nifti(path: Path) -> Stack:
    import nibabel

    image: Any = nibabel.load(path)
    check_bytes(np.prod(image.shape, dtype=float) * image.get_data_dtype().itemsize)
    spacing = image.header.get_zooms()
    seconds = {"sec": 1, "msec": 1e-3}.get(image.header.get_xyzt_units()[1], 0)
    interval = float(spacing[3]) * seconds if len(spacing) > 3 else 0
    aspect = float(spacing[0] / spacing[1]) if spacing[0] != spacing[1] else None
    return Stack(np.asanyarray(image.dataobj), "xyt", 1 / interval if interval else None, aspect)


@contextmanager
def _silenced() -> Iterator[None]:
    """ITK prints its complaints to the process's standard error, as well as raising them."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _metaimage(path: Path) -> Stack:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    try:
        with _silenced():
            reader.ReadImageInformation()
            check_bytes(4 * np.prod(reader.GetSize(), dtype=float) * reader.GetNumberOfComponents())
            values = sitk.GetArrayFromImage(reader.Execute())
    except RuntimeError:
        raise InputError("this MetaImage is truncated or damaged, or lacks its data file") from None
    wide, tall = reader.GetSpacing()[:2]
    axes = "tyx" if reader.GetDimension() > 2 and reader.GetSize()[2] > 1 else "yx"
    return Stack(values, axes, aspect=wide / tall if wide != tall else None)


READERS: dict[str, Callable[[Path], Stack]] = {
    r"\.npy": _npy,
    r"\.npz": _npz,
    r"\.mat": _mat,
    r"\.nii(\.gz)?": _nifti,
    r"\.mh[ad]": _metaimage,
}


def read_stack(path: Path) -> Stack | None:
    """None if `path` is not named like an array file."""
    readers = (read for end, read in READERS.items() if re.search(f"{end}$", path.name.lower()))
    return next((read(path) for read in readers), None)
