"""What every cine reader returns, and the conversions to 8-bit grey that they share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from sonoloop.acoustics.geometry import Geometry
from sonoloop.errors import InputError

MAX_SIDE = 8192
MAX_FRAMES = 1_000_000
MAX_BYTES = 16 * 2**30  # of an array that has to be held in memory whole
DECIBELS = 60.0  # the range shown of an image stored in dB
USUAL_RATE = 30.0  # frames a second, where a file states none
RATES = (0.1, 20_000)  # frames a second; a header outside these holds a placeholder
COLOURED_SHARE = 0.4  # of lit pixels; a colour Doppler box covers less


Box = tuple[int, int, int, int]
"""Top, bottom, left and right, in pixels. All four edges belong to the box."""


@dataclass(frozen=True)
class StatedRegion:
    """A B-mode image on the screen, as the file describes it."""

    box: Box
    pixel_size: tuple[float, float] | None = None  # metres: a pixel's height, and its width
    origin: tuple[float, float] | None = None  # (row, column) of depth 0: the probe's face or apex
    geometry: Geometry | None = None  # the exact outline, where the file gives one


@dataclass(frozen=True)
class Cine:
    """A recording, with what its file states. Each call of `frames` streams it anew."""

    frames: Callable[[], Iterator[np.ndarray]]  # uint8 (row, column)
    rate: float | None = None  # frames a second
    aspect: float | None = None  # a pixel's width over its height
    colourful: bool = False
    regions: tuple[StatedRegion, ...] = ()  # two or more on a split screen
    strips: tuple[Box, ...] = ()  # stated not to be B-mode: spectra, M-mode, traces, grey bars
    pixel_size: tuple[float, float] | None = None  # metres: height, width; of the first region
    times: tuple[float, ...] | None = None  # seconds from the first frame, where each is stated
    lossy: bool = False  # whether the pixels have ever been through lossy compression
    is_lines: bool = False  # the frames are already (depth, line), not a picture of a screen
    layout: Geometry | None = None  # where those lines lie, with millimetres in place of pixels
    echoes_only: bool = False  # stated to be a scanner's image data, with nothing drawn on it

    @property
    def box(self) -> Box | None:
        """The first stated region's."""
        return self.regions[0].box if self.regions else None


def timing(
    rate: float | None, times: Sequence[float] | None
) -> tuple[float | None, tuple[float, ...] | None]:
    """A stated rate and frame times, as far as they are plausible. Times then start at 0.

    Without a rate, it is that of the usual interval, which a dropped frame does not change.
    """
    intervals = np.diff(times if times is not None else [])
    if times is None or not len(intervals) or not (np.isfinite(intervals) & (intervals > 0)).all():
        times = None
    else:
        usual = intervals[abs(intervals / np.quantile(intervals, 0.5, method="lower") - 1) < 0.5]
        rate = rate or 1 / float(usual.mean())
        times = tuple(float(time - times[0]) for time in times)
    return (rate, times) if rate and RATES[0] <= rate <= RATES[1] else (None, None)


def check_size(frames: int, rows: int, columns: int) -> None:
    """Refuses a size, as a header states it, before anything is allocated."""
    if min(frames, rows, columns) < 1:
        raise InputError("it holds no frames")
    if max(rows, columns) > MAX_SIDE or frames > MAX_FRAMES:
        raise InputError(
            f"it claims {frames} frames of {columns}x{rows}; "
            f"the limits are {MAX_FRAMES} frames and {MAX_SIDE} pixels a side"
        )


def check_bytes(count: float) -> None:
    if count > MAX_BYTES:
        raise InputError(f"it claims {count / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def grey(picture: np.ndarray) -> np.ndarray:
    """The luma of a uint8 picture, (row, column) or (row, column, 3 or 4)."""
    return picture if picture.ndim == 2 else np.asarray(Image.fromarray(picture).convert("L"))


def to_bytes(values: np.ndarray, black: float, white: float) -> np.ndarray:
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return np.ascontiguousarray(values)
    scaled = (np.nan_to_num(values.astype(np.float32), nan=black) - black).clip(0, white - black)
    return np.ascontiguousarray(np.rint(scaled * (255 / (white - black))).astype(np.uint8))


def oscillates(low: float, high: float) -> bool:
    """Whether values that run from `low` to `high` swing about zero, as RF does."""
    return high > -0.2 * low and low < -0.1 * high


def value_range(low: float, high: float) -> tuple[float, float]:
    """Black and white for an array whose finite values run from `low` to `high`."""
    if oscillates(low, high):
        raise InputError(
            f"its values ({low:.3g} to {high:.3g}) are neither grey levels nor dB; "
            "if it is RF, `sonoloop dehaze` reads it"
        )
    if low < min(-2, -high):
        return max(high, 0) - DECIBELS, max(high, 0)
    return 0, next((top for top in (1, 255) if high <= 1.05 * top), high)


def is_colourful(picture: np.ndarray) -> bool:
    """Whether hue varies apart from brightness. In a tinted B-mode image, it does not."""
    if picture.ndim == 2:
        return False
    step = max(1, max(picture.shape) // 128)
    small = np.ascontiguousarray(picture[::step, ::step, :3])
    lit = small.max(-1) > 40
    colours, level = small[lit].astype(float), grey(small)[lit] // 8
    stray = 0
    for value in np.unique(level):
        alike = colours[level == value]
        stray += int((abs(alike - np.median(alike, 0)).max(1) > 12).sum())
    return bool(stray > COLOURED_SHARE * lit.sum())
