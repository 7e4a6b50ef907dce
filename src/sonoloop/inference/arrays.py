"""Lets one function serve NumPy arrays, as deployed, and batches of tensors, as in training."""

import sys
from typing import Any

import numpy as np

Array = Any
"""A NumPy array or a PyTorch tensor. Functions that take one use only what both offer."""


def library_of(array: Array) -> Any:
    """The module `numpy` or `torch`, whichever made `array`."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def take(array: Array, index: Array) -> Array:
    """`array[:, index]`, which NumPy is several times slower at than at `take`."""
    return array.take(index, 1, mode="clip") if isinstance(array, np.ndarray) else array[:, index]


def least(array: Array, axis: int) -> Array:
    """The minimum along `axis`, without its index."""
    return np.minimum.reduce(array, axis) if isinstance(array, np.ndarray) else array.amin(axis)


def entries(array: Array) -> Array:
    """An index of every entry of a batch. For a single one it is 0, which is far quicker."""
    return 0 if len(array) == 1 else library_of(array).arange(len(array), device=array.device)


def stack(arrays: list[Array]) -> Array:
    """Along a new first axis. For NumPy's scalars, `np.stack` is slow."""
    xp = library_of(arrays[0])
    return np.array(arrays) if xp is np else xp.stack(arrays)
