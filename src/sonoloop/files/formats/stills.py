"""Single pictures, and TIFF stacks."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from sonoloop.errors import InputError
from sonoloop.files.arrays import extremes
from sonoloop.files.pixels import Cine, check_size, grey, is_colourful, to_bytes, value_range

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp")
TIFF_DESCRIPTION = 270  # the tag's number


def _pages(path: Path) -> Iterator[np.ndarray]:
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of damage, and then raises
        stored = Image.open(path)
    with stored:
        # A camera's JPEG may carry a second picture, which is a preview and not a frame.
        pages = iter([stored]) if stored.format == "MPO" else ImageSequence.Iterator(stored)
        while True:
            with warnings.catch_warnings(action="ignore"):
                if (page := next(pages, None)) is None:
                    return
                picture = _displayed(page)
            yield picture


def _displayed(page: Image.Image) -> np.ndarray:
    check_size(1, page.height, page.width)
    image = ImageOps.exif_transpose(page)
    if image.mode == "F":
        values = np.asarray(image)
        return to_bytes(values, *value_range(*extremes(values)))
    if image.mode.startswith("I"):
        return to_bytes(np.asarray(image), 0, 2**16 - 1)
    opaque = "L" if image.mode == "L" else "RGB"
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else opaque))


def read_picture(path: Path) -> np.ndarray:
    """A picture as it is displayed: uint8 (row, column), or (row, column, 3 or 4)."""
    return next(_pages(path))


def read_still(path: Path) -> Cine:
    with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
        lossy = stored.format in ("JPEG", "MPO") or stored.info.get("compression") == "jpeg"
        lossy |= stored.format == "WEBP" and b"VP8L" not in path.read_bytes()[:4096]
        stated = _imagej_fields(stored)
    if "spacing" in stated and int(stated.get("slices", 1)) > 1:
        raise InputError("it is a stack of slices, which are not frames: save it as NRRD or NIfTI")
    interval = float(stated.get("finterval", 0))
    return Cine(
        lambda: map(grey, _pages(path)),
        1 / interval if interval > 0 else None,
        colourful=is_colourful(read_picture(path)),
        lossy=lossy,
    )


def _imagej_fields(stored: Image.Image) -> dict[str, str]:
    """ImageJ describes a TIFF stack in lines of `key=value`."""
    text = str(getattr(stored, "tag_v2", {}).get(TIFF_DESCRIPTION, ""))
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.M)) if text.startswith("ImageJ") else {}
