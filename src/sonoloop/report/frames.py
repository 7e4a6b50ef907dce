"""Pictures for a report, compressed as they arrive so that memory stays flat."""

import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import Any, Self
from weakref import finalize

import numpy as np
from PIL import Image

BEST_QUALITY, WORST_QUALITY = 92, 40  # of JPEG; at 92 a grey level is about 1 in 255 off
# What one stream may add to a page. Chromium reads about 150 MB of a page in a second.
MOST_BYTES = 64 * 2**20
SMALLEST_SIDE = 128  # pixels, below which a picture is never shrunk
LONGEST_SIDE = 16384  # pixels of a canvas, in Safari
IN_MEMORY = 2**20  # bytes, beyond which a stream moves to a nameless temporary file
CHUNK = 32  # frames in one element of the page


class Frames:
    """The pictures of one layer, one for each frame. A single picture is shown in every frame.

    A picture is (row, column), or a volume (depth, azimuth, elevation), and all have one shape.
    It may be bool, uint8, or floats. `low` and `high` are the values shown as the two ends of the
    colour scale: floats are clipped to them, and uint8 spans them as it is.

    Args:
        expected: The number of pictures to come. A long recording is compressed harder, and at
            last shrunk, so that its report still opens quickly.
        exact: Store without loss, as bool pictures always are.
    """

    def __init__(
        self, expected: int = 1, low: float = 0.0, high: float = 1.0, exact: bool = False
    ) -> None:
        self.low, self.high, self.exact = float(low), float(high), exact
        self.shape: tuple[int, ...] = ()
        self.count, self.shrink = 0, 1  # by now, `shrink` pixels a side are stored as one
        self._allowance, self._quality = MOST_BYTES / max(expected, 1), BEST_QUALITY
        self._spool = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 (closed with this object)
        finalize(self, self._spool.close)

    @classmethod
    def of(
        cls,
        pictures: Iterable[np.ndarray],
        low: float = 0.0,
        high: float = 1.0,
        exact: bool = False,
    ) -> Self:
        """Pictures that are in memory already. For a still, pass `[picture]`."""
        pictures = list(pictures)
        frames = cls(len(pictures), low, high, exact)
        for picture in pictures:
            frames.append(picture)
        return frames

    @classmethod
    def live(cls, shape: tuple[int, ...], low: float = 0.0, high: float = 1.0) -> Self:
        """Stands for pictures that the live page is sent one by one."""
        frames = cls(1, low, high)
        frames.shape = shape
        return frames

    def append(self, picture: np.ndarray) -> None:
        """Adds the next frame's picture."""
        if not self.count:
            self.shape = picture.shape
            rows = picture.size // picture.shape[-1]
            self.exact |= picture.dtype == bool or max(rows, picture.shape[-1]) > LONGEST_SIDE
        if picture.shape != self.shape:
            raise ValueError(f"a picture of shape {picture.shape} follows ones of {self.shape}")
        levels = self.levels(picture)
        content = zlib.compress(levels.tobytes(), 1) if self.exact else self._jpeg(levels)
        self._spool.write(b64encode(content) + b"\n")
        self.count += 1

    def levels(self, picture: np.ndarray) -> np.ndarray:
        """`picture` as uint8 steps along the colour scale. NaN counts as `low`."""
        if picture.dtype == np.uint8:
            return picture
        if picture.dtype == bool:
            return picture * np.uint8(255)
        scaled = (picture - self.low) * (255 / (self.high - self.low or 1)) + 0.5
        return np.fmin(np.fmax(scaled, 0), 255).astype(np.uint8)

    def _jpeg(self, levels: np.ndarray) -> bytes:
        """Steers the quality towards the allowance, and shrinks where that is not enough."""
        image = Image.fromarray(levels.reshape(-1, levels.shape[-1]))
        shrunk = image.reduce(self.shrink) if self.shrink > 1 else image
        shrunk.save(buffer := BytesIO(), "jpeg", quality=self._quality)
        excess = buffer.tell() / self._allowance
        may_shrink = levels.ndim == 2 and min(shrunk.size) > SMALLEST_SIDE
        if excess > 1.2 and self._quality == WORST_QUALITY and may_shrink:
            self.shrink += 1
        step = -13 if excess > 1.5 else -1 if excess > 1 else 1 if excess < 0.9 else 0
        self._quality = min(max(self._quality + step, WORST_QUALITY), BEST_QUALITY)
        return buffer.getvalue()

    def describe(self) -> dict[str, Any]:
        """What the page needs to decode and label the pictures."""
        return {name: getattr(self, name) for name in _DESCRIBED}

    def chunks(self) -> Iterator[str]:
        """The pictures in base 64, one a line, `CHUNK` lines at a time."""
        self._spool.seek(0)
        while lines := b"".join(self._spool.readline() for _ in range(CHUNK)):
            yield lines.decode()


_DESCRIBED = "shape", "count", "low", "high", "exact", "shrink"
