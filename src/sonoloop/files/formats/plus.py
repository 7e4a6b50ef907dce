"""The fields that the PLUS toolkit adds to the header of a MetaImage or NRRD sequence.

An orientation has a letter for the x axis and one for the y axis. F and N mean that the axis runs
far from the probe or near to it; M and U, towards its marked or unmarked side.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sonoloop.files.arrays import Stack
from sonoloop.files.pixels import DECIBELS

IQ_TYPES = ("RF_IQ_LINE", "RF_I_LINE_Q_LINE")  # I and Q alternate along a line, or between lines


def with_plus_fields(stack: Stack, header: Mapping[str, Any]) -> Stack:
    """`stack`, whose axes are in C order, with depth running down and its frames timed.

    I/Q data become their envelope in dB. Frames that PLUS marks as invalid are left out.
    """
    fields = {key.lower().replace(" ", ""): str(value).strip() for key, value in header.items()}
    orientation = fields.get("ultrasoundimageorientation", "").upper()[:2]
    stamps = _each_frame(fields, "timestamp")
    if not (orientation or stamps) or stack.axes is None:
        return stack
    axes, sides = stack.axes, dict(zip(stack.axes, stack.shape, strict=True))
    if "t" not in axes:  # in a sequence, the third axis is time whatever its spacing
        axes = axes.replace("z", "t") if len(stamps) != 1 or sides.get("z", 1) == 1 else axes
    count = stack.shape[axes.index("t")] if "t" in axes else 1
    status = _each_frame(fields, "imagestatus")
    kept = [n for n in range(count) if status.get(n, "OK").upper() == "OK"] or list(range(count))
    sideways, kind = orientation[:1] in ("F", "N"), fields.get("ultrasoundimagetype", "").upper()
    affine = stack.affine
    if sideways:
        axes = axes.translate(str.maketrans("xy", "yx"))
        affine = None if affine is None else affine[:, [1, 0, 2, 3]]
    halved = axes.index("y" if kind == IQ_TYPES[0] else "x") if kind in IQ_TYPES else None
    shape = [len(kept) if name == "t" else n for name, n in zip(axes, stack.shape, strict=True)]
    if halved is not None:
        shape[halved], affine = shape[halved] // 2, None

    def load() -> np.ndarray:
        values = stack.load()
        if len(kept) < count:
            values = values.take(kept, axes.index("t"))
        if halved is not None:
            values = _envelope_in_decibels(values, halved)
        return np.flip(values, axes.index("y")) if "N" in orientation else values

    times = tuple(float(stamps[n]) for n in kept) if set(kept) <= set(stamps) else None
    is_lines = sideways or kind.startswith("RF")
    return replace(
        stack,
        shape=tuple(shape),
        load=load,
        axes=axes,
        affine=affine,
        times=times,
        is_lines=is_lines,
    )


def _each_frame(fields: Mapping[str, str], name: str) -> dict[int, str]:
    found = ((re.fullmatch(rf"seq_frame(\d+)_{name}", key), value) for key, value in fields.items())
    return {int(match[1]): value for match, value in found if match}


def _envelope_in_decibels(values: np.ndarray, axis: int) -> np.ndarray:
    pairs = np.arange(values.shape[axis] // 2) * 2
    envelope = np.hypot(*(values.take(pairs + n, axis).astype(np.float32) for n in (0, 1)))
    return 20 * np.log10(np.maximum(envelope / max(envelope.max(), 1e-30), 10 ** (-DECIBELS / 20)))
