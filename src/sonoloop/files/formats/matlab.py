"""MATLAB files."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat

from sonoloop.errors import InputError
from sonoloop.files.pixels import check_bytes


def load_variables(path: Path) -> dict[str, Any]:
    """The variables by name, with structs as dictionaries."""
    try:
        check_bytes(8 * sum(np.prod(shape, dtype=float) for _, shape, _ in whosmat(path)))
    except NotImplementedError:
        raise InputError("MATLAB's -v7.3 format is not read: save it again with -v7") from None
    variables = loadmat(path, simplify_cells=True)
    return {name: value for name, value in variables.items() if not name.startswith("__")}
