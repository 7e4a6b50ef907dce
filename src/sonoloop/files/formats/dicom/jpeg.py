"""The JPEG processes that pydicom leaves to plug-ins: lossless, 12-bit and JPEG-LS."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from sonoloop.errors import InputError

# Markers of ITU-T T.81 and T.87.
LOSSLESS_FRAME, LS_FRAME, HUFFMAN_TABLES, RESTART_INTERVAL, SCAN = 0xC3, 0xF7, 0xC4, 0xDD, 0xDA
FRAME_HEADERS = (0xC0, 0xC1, 0xC2, LOSSLESS_FRAME, LS_FRAME)


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker and its body. The first scan's is the last, and runs to the stream's end."""
    at = 2
    while (marker := content[at + 1]) != SCAN:
        length = 1 if marker == 0xFF else 2 + int.from_bytes(content[at + 2 : at + 4])
        yield marker, content[at + 4 : at + length]
        at += length
    yield SCAN, content[at + 4 :]


def interleaves_samples(content: bytes) -> bool:
    """Whether this is the kind of colour JPEG-LS that FFmpeg decodes as a black picture."""
    segments = dict(_segments(content))
    components = segments[SCAN][0]
    return LS_FRAME in segments and components > 1 and segments[SCAN][2 + 2 * components] == 2


def decode(content: bytes, size: tuple[int, int]) -> np.ndarray:
    """The samples of a picture of `size` (rows, columns), with no colour conversion."""
    segments = list(_segments(content))
    process, header = next(segment for segment in segments if segment[0] in FRAME_HEADERS)
    precision, components = header[0], header[5]
    if (int.from_bytes(header[1:3]), int.from_bytes(header[3:5])) != size:
        raise InputError("its pictures are not of the size that it states")
    if precision > 8 and components > 1:
        raise InputError("it is colour JPEG of more than 8 bits, which sonoloop does not read")
    if process == LOSSLESS_FRAME and precision == 16:
        return _decode_deep_lossless(segments, size)
    decoder: Any = av.CodecContext.create("jpegls" if process == LS_FRAME else "mjpeg", "r")
    frame = decoder.decode(av.Packet(content))[0]
    if frame.format.is_rgb:
        return frame.to_ndarray(format="rgb24")
    if components > 1:
        full = "yuvj444p" if frame.format.name.startswith("yuvj") else "yuv444p"
        return np.moveaxis(frame.to_ndarray(format=full), 0, -1)
    plane, dtype = frame.planes[0], np.dtype("u2" if precision > 8 else "u1")
    values = np.frombuffer(plane, dtype).reshape(-1, plane.line_size // dtype.itemsize)
    # FFmpeg moves the samples to the top of their bytes.
    return values[: size[0], : size[1]] >> (8 * dtype.itemsize - precision)


def _decode_deep_lossless(segments: list[tuple[int, bytes]], size: tuple[int, int]) -> np.ndarray:
    """FFmpeg loses its place at a difference of 32768, which a black first pixel is."""
    from sonoloop.files.formats.dicom.lossless import decode_rows, huffman_lookup, intervals

    tables = {}
    for body in (body for marker, body in segments if marker == HUFFMAN_TABLES):
        while body:
            end = 17 + sum(body[1:17])
            tables[body[0]], body = (body[1:17], body[17:end]), body[end:]
    scan = segments[-1][1]
    lookup, predictor, shift = huffman_lookup(*tables[scan[2] >> 4]), scan[3], scan[5] & 15
    rows = int.from_bytes(dict(segments).get(RESTART_INTERVAL, b"")) // size[1] or size[0]
    picture = np.zeros(size, np.uint16)
    for start, coded in zip(range(0, size[0], rows), intervals(scan[6:]), strict=True):
        decode_rows(coded, lookup, predictor, 1 << (15 - shift), picture[start : start + rows])
    return picture << shift
