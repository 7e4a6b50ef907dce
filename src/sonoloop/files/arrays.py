"""What the array formats have in common: named axes, spacing, and the choice of one array."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import isclose

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.pixels import (
    Cine,
    check_size,
    grey,
    is_colourful,
    to_bytes,
    value_range,
)

SMALLEST_IMAGE = 16  # pixels a side, below which a variable is taken for a setting
NOT_A_SLICE_SPACING = (1.0, 1.54)  # mm: what ITK, and the CAMUS data set, put on a time axis
THICKEST_SLICE = 10.0  # mm; a larger step is a frame time in milliseconds
MOST_NAMES = 8  # that an error lists
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Stack:
    """An array, as its file's header describes it. `load` reads the values."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    axes: str | None = None  # a letter each: t (time), z (slice), y (row), x (column), c (colour)
    affine: np.ndarray | None = None  # (4, 4): from the index (x, y, z) to millimetres, in RAS
    rate: float | None = None  # frames a second
    times: tuple[float, ...] | None = None  # seconds
    is_lines: bool = False  # y is depth and x counts scan lines
    from_matlab: bool = False  # where time is usually the last axis

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """Height and width in metres. A spacing of exactly 1 is what writers put for none."""
        if self.affine is None:
            return None
        wide, tall = np.linalg.norm(self.affine[:3, :2], axis=0).tolist()
        stated = min(wide, tall) > 0 and not np.allclose([wide, tall], 1)
        return (tall / 1e3, wide / 1e3) if stated else None

    @property
    def holds_volumes(self) -> bool:
        """Whether three of its axes are space."""
        if self.axes is not None:
            return sum(a in "xyz" and n > 1 for a, n in zip(self.axes, self.shape, strict=True)) > 2
        sides = [n for n in self.shape if n > 1]
        return len(sides) == 4 and sides[3] > 4 and not (self.from_matlab and sides[2] == 3)


def third_axis(spacing: np.ndarray) -> str:
    """`z` if a 3D file's spacing (x, y, third), in millimetres, is that of slices, or else `t`."""
    *plane, step = spacing
    if any(isclose(step, usual, rel_tol=1e-4) for usual in NOT_A_SLICE_SPACING):
        return "t"
    return "z" if min(plane) / 4 <= step <= THICKEST_SLICE else "t"


def choose(shapes: Mapping[str, tuple[int, ...]], name: str | None) -> str:
    """Which of a file's arrays to read: `name`, or the only one that is as large as an image."""
    images = [key for key, shape in shapes.items() if sum(n >= SMALLEST_IMAGE for n in shape) > 1]
    if name in shapes or (name is None and len(images) == 1):
        return name or images[0]
    if not images:
        raise InputError("it holds no image array")
    listed = ", ".join(f"{key} {shapes[key]}" for key in images[:MOST_NAMES])
    listed += ", and more" * (len(images) > MOST_NAMES)
    fault = f"it has no array {name!r}, but" if name else f"it holds {len(images)} image arrays:"
    raise InputError(f"{fault} {listed}; to choose, add :{images[0]} to the file's name")


def oriented(stack: Stack, axes: str | None = None) -> np.ndarray:
    """The values as (time, row, column[, colour]). `axes` is the user's word, which comes first."""
    if axes is not None and sorted(axes) not in (["t", "x", "y"], ["x", "y"]):
        raise InputError(f"--axes must order t, y and x, as in tyx or yxt, not {axes!r}")
    array = real_values(stack).squeeze()
    if stack.axes is not None:
        named = "".join(a for a, n in zip(stack.axes, stack.shape, strict=True) if n > 1)
        if "c" in named:
            array, named = np.moveaxis(array, named.index("c"), -1), named.replace("c", "")
        if axes is None and len(named) == 2:  # one picture, in whichever plane
            named = "xy" if named in ("xy", "xz", "yz", "xt", "yt") else "yx"
        elif axes is None and "z" in named:
            named = named.translate({ord("z"): next(iter({"t", "x", "y"} - set(named)), "z")})
        axes = axes or named
    elif stack.from_matlab and array.ndim == 4 and array.shape[2] == 3:
        array, axes = np.moveaxis(array, 2, -1), axes or "yxt"
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4) and _is_still(array, axes)):
        array, axes = array[None], "t" + (axes or "yx").replace("t", "")
    if array.ndim < 3 or array.shape[3:] not in ((), (3,), (4,)) or len(axes or "") > 3:
        raise InputError(f"its shape {array.shape} is not that of a cine loop (time, row, column)")
    if axes is None and array.shape[2] < min(array.shape[:2]):
        axes = "yxt" if stack.from_matlab and _is_steady_along_last_axis(array) else "yx"
    if len(axes or "") == 2:
        raise InputError(
            f"the axis order of shape {array.shape} is ambiguous: pass --axes tyx or --axes yxt"
        )
    array = np.moveaxis(array, [(axes or "tyx").index(name) for name in "tyx"], [0, 1, 2])
    check_size(*array.shape[:3])
    return array


def real_values(stack: Stack) -> np.ndarray:
    if (values := stack.load()).dtype.kind not in "uif":
        raise InputError(f"it holds {values.dtype} values, not real numbers")
    return values


def _is_still(array: np.ndarray, axes: str | None) -> bool:
    """Whether a last axis of 3 or 4 is colour."""
    return len(axes) == 2 if axes else array.shape[2] == 3


def _is_steady_along_last_axis(array: np.ndarray) -> bool:
    """A loop's mean brightness changes far less from frame to frame than from row to row."""
    thinned = np.nan_to_num(array[::2, ::2], neginf=0).astype(np.float32)
    return bool(3 * thinned.mean((0, 1)).std() < thinned.mean((1, 2)).std())


def _swells_and_shrinks(frames: np.ndarray) -> bool:
    """Whether the imaged area grows and falls again, as it does in slices through a pyramid."""
    picks = np.linspace(0, len(frames) - 1, min(len(frames), 32)).astype(int)
    area = np.array([np.count_nonzero(frames[n, ::2, ::2] > 0) for n in picks])
    share = area / max(area.max(), 1)
    once = abs(np.diff(share)).sum() < 2.1 - share[0] - share[-1]  # one rise, and one fall
    gradually = np.mean((share > 0.05) & (share < 0.8)) > 0.25
    return bool(max(share[[0, -1]]) < 0.6 and once and gradually)


def as_cine(stack: Stack, axes: str | None = None) -> Cine:
    if stack.holds_volumes and (axes is None or sum(n > 1 for n in stack.shape) > 3):
        raise InputError(
            f"it holds volumes, {stack.shape}, whose slices are not frames: `sonoloop scan` reads "
            "them (if a 3D file's third axis is really time, pass --axes)"
        )
    array = oriented(stack, axes)
    if axes is None and stack.times is None and _swells_and_shrinks(array):
        raise InputError(
            "its frames look like slices through one volume: pass --volume, or --axes if they "
            "really follow each other in time"
        )
    black, white = black_and_white(array)
    size, stated = stack.pixel_size, (stack.axes or "").replace("z", "t")
    if size and axes and (axes.find("x") < axes.find("y")) != (stated.find("x") < stated.find("y")):
        size = size[1], size[0]
    return Cine(
        lambda: (grey(to_bytes(frame, black, white)) for frame in array),
        stack.rate,
        colourful=is_colourful(to_bytes(array[0], black, white)),
        pixel_size=size,
        times=stack.times if stack.times and len(stack.times) == len(array) else None,
        is_lines=stack.is_lines,
        echoes_only=stack.is_lines,
    )


def black_and_white(array: np.ndarray) -> tuple[float, float]:
    """The values of `array` (time, ...) that are shown as black and as white."""
    return (0, 255) if array.dtype == np.uint8 else value_range(*extremes(array))


def extremes(array: np.ndarray) -> tuple[float, float]:
    """Of the finite values. NaN and -inf mark pixels outside the image, and read as black."""
    low, high = np.inf, -np.inf
    for frame in array:
        if (finite := frame[np.isfinite(frame)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    if low > high:
        raise InputError("it holds no finite value")
    return low, high
