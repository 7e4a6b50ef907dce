"""MATLAB files of every version. From -v7.3 on they are HDF5."""

import warnings
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, choose
from sonoloop.files.pixels import check_bytes

HDF5_OFFSET = 512  # a -v7.3 file starts with a text header of this length
DEEPEST, MOST_ITEMS = 32, 1_000_000  # structs and cells within each other, and in all
CHANNEL_VARIABLES = (  # any of these sets of names, in lower case, marks channel data
    {"rf", "param"},  # MUST
    {"rcvdata"},  # Verasonics
    {"exp_data"},  # Bristol's full-matrix captures
    {"data", "fs"},
)


def _is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(HDF5_OFFSET + 4)
    if head.startswith(b"# Created by Octave"):
        raise InputError("it is in Octave's text format: save it again with -v7")
    return head[HDF5_OFFSET:] == b"\x89HDF"


def variable_names(path: Path) -> list[str]:
    """The names alone, which are quick to read."""
    if _is_hdf5(path):
        import h5py

        with h5py.File(path) as file:
            return [name for name in file if not name.startswith("#")]
    return list(_shapes(path) or load_variables(path))


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Of the variables in a file before -v7.3. SciPy cannot list one that holds a MATLAB object."""
    from scipy.io import whosmat

    try:
        return {name: shape for name, shape, _ in whosmat(path)}
    except TypeError:
        return {}


def holds_channel_data(path: Path) -> bool:
    names = {name.lower() for name in variable_names(path)}
    return any(marks <= names for marks in CHANNEL_VARIABLES)


def load_variables(path: Path) -> dict[str, Any]:
    """The variables by name, alike for every version.

    Structs are dictionaries, and cells and struct arrays are lists, unless they hold one item.
    Arrays lose their axes of length 1, and `[]` is an array of size 0.
    """
    if _is_hdf5(path):
        import h5py

        with h5py.File(path) as file:
            return _Hdf5Reader().read(file, 0)
    from scipy.io import loadmat

    check_bytes(sum(map(prod, _shapes(path).values())))
    with warnings.catch_warnings(action="ignore"):  # of objects, which are of no use here
        variables = loadmat(path, simplify_cells=True)
    return {name: _listed(value) for name, value in variables.items() if name[:2] != "__"}


def _listed(value: Any) -> Any:
    """SciPy gives some cells as lists and others as arrays of objects."""
    if hasattr(value, "_fieldnames"):
        value = {name: getattr(value, name) for name in value._fieldnames}
    if isinstance(value, dict):
        return {name: _listed(item) for name, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == object and value.size:
        value = list(value.ravel("F"))
    return [_listed(item) for item in value] if isinstance(value, list) else value


class _Hdf5Reader:
    """Follows a -v7.3 file's references, and counts what it reads, since they can form loops."""

    def __init__(self) -> None:
        self.items = self.bytes = 0

    def read(self, node: Any, depth: int) -> Any:
        import h5py

        from sonoloop.files.formats.hdf5 import members

        self.items += 1
        if depth > DEEPEST or self.items > MOST_ITEMS:
            raise InputError("its structs and cells are nested past the limit")
        if isinstance(node, h5py.Dataset):
            return self._array(node, depth)
        nodes = {name: item for name, item in members(node).items() if not name.startswith("#")}
        fields = {name: self.read(item, depth + 1) for name, item in nodes.items()}
        # A struct array keeps each field as a list of references, with no class of its own.
        unclassed = ["MATLAB_class" not in item.attrs for item in nodes.values()]
        if fields and all(unclassed) and all(isinstance(x, list) for x in fields.values()):
            return [dict(zip(fields, x, strict=True)) for x in zip(*fields.values(), strict=True)]
        return fields

    def _array(self, data: Any, depth: int) -> Any:
        kind = data.attrs.get("MATLAB_class", b"")
        if data.attrs.get("MATLAB_empty"):
            return np.empty(0)
        self.bytes += prod(data.shape) * data.dtype.itemsize
        check_bytes(self.bytes)
        values = np.asarray(data[()])
        if values.dtype == object:
            items = [self.read(data.file[reference], depth + 1) for reference in values.ravel()]
            return items[0] if len(items) == 1 else items
        if kind in (b"char", "char"):
            return values.T.astype("<u2").tobytes().decode("utf-16-le", "replace")
        if values.dtype.names:
            values = values["real"] + 1j * values["imag"]
        return values.item() if values.size == 1 else values.T.squeeze()


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Every array within `value`, named like `scan.frames` or `ImgData.2`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _arrays(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, np.ndarray):
        yield name, value


def read_mat(path: Path, name: str | None = None) -> Stack:
    if name is None and holds_channel_data(path):
        raise InputError(
            "it holds channel data, which `sonoloop scan` and `sonoloop doppler` read "
            "(for an image in it, add :VARIABLE to the file's name)"
        )
    arrays = dict(_arrays(load_variables(path), ""))
    values = arrays[choose({key: array.shape for key, array in arrays.items()}, name)]
    return Stack(values.shape, lambda: values, from_matlab=True)
