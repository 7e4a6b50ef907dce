"""From stored values to the grey levels that a DICOM viewer would show."""

from collections.abc import Callable, Iterator

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi

from sonoloop.errors import InputError
from sonoloop.files.pixels import grey, is_colourful, to_bytes

Show = Callable[[np.ndarray], np.ndarray]
NEAR = 8  # grey levels within which two samples count as equal
PARTIAL_RANGE = (16, 235)  # black and white of YBR_PARTIAL


def _bits(tags: pydicom.Dataset) -> int:
    if not 1 < tags.BitsStored <= tags.BitsAllocated <= 16:
        raise InputError(f"its samples have {tags.BitsStored} bits; sonoloop reads 2 to 16")
    return int(tags.BitsStored)


def _through(table: np.ndarray) -> Show:
    """Looks each value up by its low bits, which also drops any overlay in the unused ones."""
    if np.array_equal(table, np.arange(256)):
        return lambda values: values.astype(np.uint8, copy=False)
    return lambda values: table.take(values, 0, mode="wrap")


def grey_display(tags: pydicom.Dataset, frames: Callable[[], Iterator[np.ndarray]]) -> Show:
    """Through the file's display window, or else over the bits that its values use."""
    levels = 2 ** _bits(tags)
    values = np.arange(levels)
    if tags.get("PixelRepresentation"):
        values[levels // 2 :] -= levels
    centre, width = (np.ravel(tags.get(name) or 0)[0] for name in ("WindowCenter", "WindowWidth"))
    if width > 1:
        offset = apply_modality_lut(values, tags) - centre
        match tags.get("VOILUTFunction"):  # the formulas of DICOM PS3.3 C.11.2.1
            case "SIGMOID":
                shown = 0.5 + 0.5 * np.tanh(2 * offset / width)
            case "LINEAR_EXACT":
                shown = offset / width + 0.5
            case _:
                shown = (offset + 0.5) / (width - 1) + 0.5
    elif tags.get("VOILUTSequence"):
        white = 2 ** tags.VOILUTSequence[0].LUTDescriptor[2] - 1
        shown = apply_voi(apply_modality_lut(values, tags).astype(int), tags) / white
    elif levels > 256:
        top = max(int(values.take(frame, mode="wrap").max()) for frame in frames())
        shown = values / (2 ** max(top.bit_length(), 8) - 1)
    else:
        shown = values / values.max()
    table = to_bytes(shown, 0, 1)
    return _through(255 - table if tags.PhotometricInterpretation == "MONOCHROME1" else table)


def palette_display(tags: pydicom.Dataset, first: np.ndarray) -> tuple[Show, bool]:
    """The display, and whether the frame `first` is a colour picture."""
    values = np.arange(2 ** _bits(tags))
    if "RedPaletteColorLookupTableData" in tags:
        entries, start, _ = tags.RedPaletteColorLookupTableDescriptor
        palette = _palette(tags, entries or 2**16)
        colours = palette[(values - start).clip(0, len(palette) - 1)]
    else:  # a segmented palette
        colours = apply_color_lut(values, tags)[:, :3]
        colours = to_bytes(colours, 0, np.iinfo(colours.dtype).max)
    return _through(grey(colours[None])[0]), is_colourful(colours.take(first, 0, mode="wrap"))


def _palette(tags: pydicom.Dataset, entries: int) -> np.ndarray:
    """uint8 (entry, 3). An entry of two bytes may have its value in either, whatever is stated."""
    stored = [tags[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue")]
    little_endian = tags.file_meta.TransferSyntaxUID.is_little_endian
    if not isinstance(stored[0], bytes):
        stored, little_endian = [np.array(words, "<u2").tobytes() for words in stored], True
    content = np.stack([np.frombuffer(table, np.uint8) for table in stored], -1)
    low, high = (content[n::2] for n in ((0, 1) if little_endian else (1, 0)))
    if len(content) < 2 * entries:  # two entries to a word, the first in its low byte
        return np.stack([low, high], 1).reshape(-1, 3)
    roughness = [abs(np.diff(lane.astype(int), axis=0)).sum() for lane in (low, high)]
    smoother = 4 * roughness[0] < roughness[1] and 2 * len(np.unique(low)) >= len(np.unique(high))
    return low if smoother or not high.any() else high


def colour_display(tags: pydicom.Dataset, first: np.ndarray) -> tuple[Show, bool]:
    """The display, and whether the frame `first` is a colour picture.

    Converters often leave the wrong label on RGB or YBR. An ultrasound picture is mostly black
    and grey, which the two write so differently that the pixels can overrule the label.
    """
    white, label = 2 ** _bits(tags) - 1, tags.PhotometricInterpretation
    first = to_bytes(first, 0, white)
    samples = first[::4, ::4].astype(int)
    grey_as_ybr = (abs(samples[..., 1:] - 128).max(-1) < NEAR).mean()
    grey_as_rgb = (np.ptp(samples, axis=-1) < NEAR).mean()
    is_ybr = label.startswith(("YBR_FULL", "YBR_PARTIAL"))
    if abs(grey_as_ybr - grey_as_rgb) > 0.15:
        is_ybr = grey_as_ybr > grey_as_rgb
    if not is_ybr:
        return lambda values: grey(to_bytes(values, 0, white)), is_colourful(first)
    rgb = Image.frombytes("YCbCr", first.shape[1::-1], first.tobytes()).convert("RGB")
    span = PARTIAL_RANGE if "PARTIAL" in label else (0, white)
    return lambda values: to_bytes(values[..., 0], *span), is_colourful(np.asarray(rgb))
