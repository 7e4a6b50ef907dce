"""Checks a frame of channel data before anything is believed of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError

DEAD, LOUD = 0.01, 30.0  # an element's energy over its neighbours' median
NEIGHBOURS = 7  # over which that median is taken
MOST_FAULTY = 0.25  # share of the elements that fired
MOST_CLIPPED = 0.1  # share of the samples that the picture is made from
SMALLEST_RAIL = 15  # a whole-numbered signal that peaks below this is faint, and not clipped


class Health(NamedTuple):
    """What was wrong with the latest frame of channel data."""

    faulty: np.ndarray  # the elements that were silent, or far louder than their neighbours
    clipped: np.ndarray | None = None  # (sample,): the share of traces at the converter's limit


def examine(
    echoes: ArrayLike, shape: tuple[int, int, int], fired: np.ndarray, window: slice
) -> tuple[np.ndarray, Health]:
    """`echoes` as float32 or complex64, with its faulty elements silenced, or an error.

    `fired` (element,) says which elements transmitted, and `window` which samples are imaged.
    """
    given = np.asarray(echoes)
    if given.shape != shape:
        raise InputError(
            f"channel data must have shape {shape}, (sample, element, transmit), not {given.shape}"
        )
    if given.dtype.kind not in "iufc":
        raise InputError(f"channel data must hold numbers, not {given.dtype}")
    traces = np.ascontiguousarray(given.T, np.complex64 if given.dtype.kind == "c" else np.float32)
    parts = traces.view(np.float32).reshape(*traces.shape, -1)[:, :, window]
    imaged = parts.reshape(*traces.shape[:2], -1)
    with np.errstate(all="ignore"):
        energy = np.vecdot(imaged, imaged).sum(0)
        outside = traces[..., : window.start].sum() + traces[..., window.stop :].sum()
    if not np.isfinite(energy.sum() + outside):
        raise InputError("channel data must hold no NaN or infinite values")
    if not energy.any():
        raise InputError("the channel data are all zero at the depths that are imaged")
    faulty = _faulty(energy, fired)
    if energy[faulty].any():
        traces = traces * ~faulty[:, None]  # not in place: it may be the caller's array
    peaks = imaged.max(2)[:, ~faulty]
    rail, clipped = peaks.max(), None
    if (peaks == rail).sum() > 2 and not (rail < SMALLEST_RAIL and given.dtype.kind in "iu"):
        clipped = np.zeros(shape[0])
        clipped[window] = (abs(parts[:, ~faulty]) >= rail).mean((0, 1, 3))
        if (share := clipped[window].mean()) > MOST_CLIPPED:
            raise InputError(f"{share:.0%} of the samples are clipped: lower the receive gain")
    return traces.T, Health(np.flatnonzero(faulty & (fired | (energy > 0))), clipped)


def _faulty(energy: np.ndarray, fired: np.ndarray) -> np.ndarray:
    around = np.arange(len(energy))[:, None] + np.arange(NEIGHBOURS) - NEIGHBOURS // 2
    mirrored = len(energy) - 1 - abs(len(energy) - 1 - abs(around))
    usual = np.sort(energy.take(mirrored, mode="clip"))[:, NEIGHBOURS // 2]
    faulty = (energy <= DEAD * usual) | ((energy > LOUD * usual) & (usual > 0))
    if (count := (faulty & fired).sum()) > MOST_FAULTY * fired.sum():
        raise InputError(
            f"{count} of the {fired.sum()} elements that fired are dead or faulty, "
            f"from element {(faulty & fired).argmax()} on: check the probe and its connector"
        )
    return faulty
