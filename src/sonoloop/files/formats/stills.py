"""Single pictures, and TIFF stacks."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from sonoloop.files.arrays import extremes
from sonoloop.files.pixels import Cine, check_size, grey, is_colourful, to_bytes, value_range

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp")


def _pages(path: Path) -> Iterator[np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        stored = Image.open(path)
    with stored:
        # A camera's JPEG may carry a second picture, which is a preview and not a frame.
        for page in [stored] if stored.format == "MPO" else ImageSequence.Iterator(stored):
            check_size(1, page.height, page.width)
            image = ImageOps.exif_transpose(page)
            if image.mode == "F":
                values = np.asarray(image)
                yield to_bytes(values, *value_range(*extremes(values)))
            elif image.mode.startswith("I"):
                yield to_bytes(np.asarray(image), 0, 2**16 - 1)
            else:
                opaque = "L" if image.mode == "L" else "RGB"
                yield np.asarray(image.convert("RGBA" if image.has_transparency_data else opaque))


def read_picture(path: Path) -> np.ndarray:
    """A picture as it is displayed: uint8 (row, column), or (row, column, 3 or 4)."""
    return next(_pages(path))


def read_still(path: Path) -> Cine:
    return Cine(lambda: map(grey, _pages(path)), colourful=is_colourful(read_picture(path)))
