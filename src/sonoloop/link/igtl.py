"""OpenIGTLink's messages. Header version 1 goes out; 1 and 2 come in."""

import json
import struct
from collections.abc import Callable, Iterator
from math import prod
from time import time
from typing import Any, NamedTuple

import numpy as np
from fastcrc import crc64

from sonoloop.errors import InputError

HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, time, size of the body, its CRC
EXTENDED = struct.Struct(">HHII")  # its own size, the metadata's header's and body's, an id
IMAGE = struct.Struct(">HBBBB3H12f3H3H")
STRING = struct.Struct(">HH")  # encoding, length
SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
BIG_ENDIAN, LITTLE_ENDIAN, LPS, ASCII = 1, 2, 2, 3
MAX_BODY = 256 * 2**20
LONGEST_STRING = 2**16 - 1  # bytes: its length is stated in 16 bits
STATUS = struct.Struct(">Hq20s")  # code, sub-code, name
STATUS_OK = 1


class FramingError(InputError):
    """The stream cannot be followed any further."""


class Message(NamedTuple):
    version: int
    kind: str
    device: str
    crc: int
    body: bytearray | None  # None if it was too large to be worth reading

    def content(self) -> memoryview:
        """The body, checked, without version 2's extended header and metadata."""
        if self.body is None:
            raise InputError(f"the {self.kind} message is larger than any that is awaited")
        if crc64.ecma_182(self.body) != self.crc:
            raise InputError(f"the {self.kind} message failed its CRC check")
        if self.version == 1:
            return memoryview(self.body)
        start, index, metadata, _ = _unpack(EXTENDED, memoryview(self.body))
        if not EXTENDED.size <= start <= len(self.body) - index - metadata:
            raise InputError("the extended header does not fit the message")
        return memoryview(self.body)[start : len(self.body) - index - metadata]

    def json(self) -> dict[str, Any]:
        """The object in a STRING message."""
        _, length = _unpack(STRING, content := self.content())
        try:
            value = json.loads(bytes(content[STRING.size :][:length]))
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise InputError("the STRING message does not hold a JSON object")
        return value

    def image(self) -> np.ndarray:
        """The pixels (k, j, i) of an IMAGE message. Two components are read as I and Q."""
        fields = _unpack(IMAGE, content := self.content())
        (_, components, scalar, endian, _), size = fields[:5], fields[5:8]
        if (
            scalar not in SCALARS
            or endian not in (BIG_ENDIAN, LITTLE_ENDIAN)
            or components not in (1, 2)
        ):
            raise InputError(
                "the image needs a known scalar type and byte order, and 1 or 2 components"
            )
        if fields[20:] != (0, 0, 0, *size):
            raise InputError("the image is a sub-volume: send it whole")
        kind = np.dtype((">" if endian == BIG_ENDIAN else "<") + SCALARS[scalar])
        if len(content) - IMAGE.size != prod(size) * components * kind.itemsize:
            raise InputError(f"the image's pixels do not match its size, {size}")
        pixels = np.frombuffer(content, kind, offset=IMAGE.size).astype(kind.newbyteorder("="))
        if components == 2:
            with np.errstate(all="ignore"):
                pixels = pixels.astype(np.float32, copy=False).view(np.complex64)
        return pixels.reshape(size[::-1])


def _unpack(layout: struct.Struct, content: memoryview) -> tuple[Any, ...]:
    if len(content) < layout.size:
        raise InputError("the message is shorter than its own header")
    return layout.unpack_from(content)


class Parser:
    """Cuts a stream of bytes, however it is split, into messages.

    `most_bytes` says how large a body of each type is worth keeping. A larger one is given as soon
    as its header has come, without its body, which is then passed over as it arrives.
    """

    def __init__(self, most_bytes: Callable[[str], int] = lambda kind: MAX_BODY) -> None:
        self._most_bytes, self._pending, self._skipping = most_bytes, bytearray(), 0

    @property
    def in_message(self) -> bool:
        return bool(self._pending or self._skipping)

    def feed(self, data: bytes) -> Iterator[Message]:
        self._pending += data
        while True:
            skipped = min(self._skipping, len(self._pending))
            del self._pending[:skipped]
            self._skipping -= skipped
            if len(self._pending) < HEADER.size:
                return
            version, kind, device, _, size, crc = HEADER.unpack_from(self._pending)
            if version not in (1, 2):
                raise FramingError(f"header version {version} is not OpenIGTLink's 1 or 2")
            if size > MAX_BODY:
                raise FramingError(f"a message of {size} bytes is past the limit of {MAX_BODY}")
            kind, device = (name.partition(b"\0")[0].decode("latin-1") for name in (kind, device))
            if size > self._most_bytes(kind):
                body, self._skipping = None, HEADER.size + size
            elif len(self._pending) < HEADER.size + size:
                return
            elif len(self._pending) > 2 * (HEADER.size + size):
                body, self._skipping = (
                    self._pending[HEADER.size : HEADER.size + size],
                    HEADER.size + size,
                )
            else:  # the buffer becomes the body, and only what follows it is copied
                body, self._pending = self._pending, self._pending[HEADER.size + size :]
                del body[HEADER.size + size :], body[: HEADER.size]
            yield Message(version, kind, device, crc, body)


def pack(kind: str, device: str, *body: bytes | memoryview) -> bytes:
    """A whole message. The body may come in parts, which are then copied only once."""
    stamp, crc = int(time() * 2**32), 0
    for part in body:
        crc = crc64.ecma_182(part, crc)
    names = kind.encode("latin-1"), device.encode("latin-1")
    return b"".join([HEADER.pack(1, *names, stamp, sum(map(len, body)), crc), *body])


def pack_json(device: str, value: dict[str, Any]) -> bytes:
    text = json.dumps(value, separators=(",", ":")).encode()
    if len(text) > LONGEST_STRING:
        raise InputError(f"the {device} does not fit into OpenIGTLink's {LONGEST_STRING} bytes")
    return pack("STRING", device, STRING.pack(ASCII, len(text)) + text)


class Placed(NamedTuple):
    """Pixels with their place in the room, in millimetres, as a viewer such as 3D Slicer needs."""

    pixels: np.ndarray  # (j, i) or (k, j, i)
    steps: np.ndarray  # (3, 3): the rows lead from one pixel to the next along i, j and k, in LPS
    centre: np.ndarray  # (3,) of the whole image


def pack_image(device: str, image: np.ndarray | Placed) -> bytes:
    """The pixels are (j, i) or (k, j, i); complex64 becomes two components."""
    pixels, steps, centre = image if isinstance(image, Placed) else (image, np.eye(3), np.zeros(3))
    size = (*pixels.shape[::-1], 1)[:3]
    scalar = next(code for code, name in SCALARS.items() if name == pixels.real.dtype.str[1:])
    placement = (*steps.ravel().tolist(), *centre.tolist())
    components = 1 + np.iscomplexobj(pixels)
    head = IMAGE.pack(1, components, scalar, LITTLE_ENDIAN, LPS, *size, *placement, 0, 0, 0, *size)
    values = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
    return pack("IMAGE", device, head, values.reshape(-1).view(np.uint8).data)
