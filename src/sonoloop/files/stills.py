"""Single pictures."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sonoloop.files.arrays import Stack, as_cine
from sonoloop.files.pixels import Cine, check_size, to_bytes

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp")


def read_picture(path: Path) -> np.ndarray:
    """A picture as it is displayed: uint8 (row, column), or (row, column, 3 or 4)."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
        check_size(1, stored.height, stored.width)
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):
            return to_bytes(np.asarray(image), 0, 2**16 - 1)
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        return np.asarray(image.convert(mode))


def read_still(path: Path) -> Cine:
    picture = read_picture(path)
    return as_cine(Stack(picture[..., :3] if picture.ndim == 3 else picture, "yx"))
