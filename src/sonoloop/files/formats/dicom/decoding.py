"""From a DICOM file to the stored values of each frame, one frame at a time."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate, generate_fragments, generate_frames, parse_basic_offsets
from pydicom.filereader import read_file_meta_info
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from sonoloop.errors import InputError
from sonoloop.files.pixels import check_bytes

JPEG_SYNTAXES = (  # pydicom decodes these only with plug-ins
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    *uid.JPEGLSTransferSyntaxes,
)
PYDICOM_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEG2000Lossless, uid.RLELossless)
PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10")  # in either byte order
END_OF_IMAGE = b"\xff\xd9"
META_START = 144  # bytes of preamble and group length, before what the group length counts


@contextmanager
def opened(path: Path) -> Iterator[tuple[pydicom.Dataset, BinaryIO]]:
    """The tags, and the file, placed at the element that holds the pixels."""
    with path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):
            inflated = _inflated(path, file)
            tags = pydicom.dcmread(inflated or file, stop_before_pixels=True, force=True)
        if inflated or "TransferSyntaxUID" not in tags.file_meta:
            implicit = tags.original_encoding[0]
            plain = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            tags.file_meta.TransferSyntaxUID = plain
        yield tags, inflated or file


def _inflated(path: Path, file: BinaryIO) -> BinaryIO | None:
    """The data set of a deflated file, within the limit on memory. None for any other file."""
    has_preamble = file.read(132).endswith(b"DICM")
    meta = read_file_meta_info(path) if has_preamble else pydicom.Dataset()
    file.seek(0)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return None
    file.seek(META_START + meta.FileMetaInformationGroupLength)
    inflate, content = zlib.decompressobj(-zlib.MAX_WBITS), BytesIO()
    while block := file.read(2**16):
        content.write(inflate.decompress(block))
        check_bytes(content.tell())
    content.seek(0)
    return content


def _enter_pixels(file: BinaryIO) -> str:
    """Steps over the pixel element's header, and returns its value representation."""
    header = file.read(8)
    if header[:4] not in PIXEL_DATA_TAGS:
        raise InputError("this DICOM file is truncated, or holds no pixels")
    if header[4:6] in (b"OB", b"OW", b"UN") and header[6:] == b"\0\0":
        file.read(4)
        return header[4:6].decode()
    return "OW"


def video_stream(path: Path) -> bytes:
    """The MPEG stream, which may be split over any number of fragments."""
    with opened(path) as (_, file):
        _enter_pixels(file)
        parse_basic_offsets(file)
        return b"".join(generate_fragments(file))


def stored_frames(path: Path) -> Iterator[np.ndarray]:
    """Each frame as (row, column) or (row, column, 3), with no colour conversion."""
    with opened(path) as (tags, file):
        syntax = tags.file_meta.TransferSyntaxUID
        if syntax not in (*uid.UncompressedTransferSyntaxes, *PYDICOM_SYNTAXES, *JPEG_SYNTAXES):
            kind = "a private one" if syntax.is_private else syntax.name
            raise InputError(f"its DICOM transfer syntax, {kind}, is not one that sonoloop reads")
        with warnings.catch_warnings(action="ignore"):
            options = as_pixel_options(tags, pixel_keyword="PixelData")
        options["pixel_vr"] = _enter_pixels(file)
        total = options["number_of_frames"]
        options.pop("extended_offsets", None)
        options.update(number_of_frames=1)
        options.setdefault("planar_configuration", 0)
        if syntax.is_encapsulated:
            contents = generate_frames(file, number_of_frames=total)
        else:
            padding = _frame_bytes(options) % 2 if total == 1 else 0
            contents = (file.read(_frame_bytes(options) + padding) for _ in count())
        for number in range(1, total + 1):
            content = next(contents, b"")
            if not _is_whole(content, syntax, options):
                raise InputError(f"it is truncated at frame {number} of {total}")
            with warnings.catch_warnings(action="ignore"):
                frame = _decode(content, syntax, options)
            yield frame


def _frame_bytes(options: dict[str, Any]) -> int:
    halved = options["photometric_interpretation"].endswith("_422")
    samples = 2 if halved else options["samples_per_pixel"]
    return options["rows"] * options["columns"] * samples * options["bits_allocated"] // 8


def _is_whole(content: bytes, syntax: uid.UID, options: dict[str, Any]) -> bool:
    if not syntax.is_encapsulated:
        return len(content) >= _frame_bytes(options)
    # FFmpeg would decode a cut-off picture without a word.
    return END_OF_IMAGE in content[-64:] if syntax in JPEG_SYNTAXES else bool(content)


def _decode(content: bytes, syntax: uid.UID, options: dict[str, Any]) -> np.ndarray:
    if syntax in JPEG_SYNTAXES:
        from sonoloop.files.formats.dicom import jpeg

        if not jpeg.interleaves_samples(content):
            return jpeg.decode(content, (options["rows"], options["columns"]))
        if not get_decoder(syntax).is_available:
            raise InputError("its JPEG-LS interleaves colour samples: pip install pyjpegls for it")
    if syntax.is_encapsulated:
        content = encapsulate([content])
        if syntax != uid.RLELossless:  # a JPEG stream has its own layout, whatever the tag says
            options = options | {"planar_configuration": 0}
    elif options["photometric_interpretation"].endswith("_422"):
        options = options | {"photometric_interpretation": "YBR_FULL_422"}
    return get_decoder(syntax).as_array(content, raw=True, **options)[0]
