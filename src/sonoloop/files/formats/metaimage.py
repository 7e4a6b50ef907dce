"""ITK's MetaImage: lines of `Key = value`, then the pixels (.mha) or their file's name (.mhd)."""

import zlib
from math import prod
from pathlib import Path

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.arrays import LPS_TO_RAS, Stack, third_axis
from sonoloop.files.formats.detached import beside
from sonoloop.files.formats.plus import with_plus_fields
from sonoloop.files.pixels import MAX_FRAMES, check_bytes

TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8",
    "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip
LONGEST_LINE = 2**16


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and the place where the header ends."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:
            line = file.readline(LONGEST_LINE).decode("utf-8-sig", "replace")
            key, equals, value = line.partition("=")
            if not line or (line.strip() and not equals):
                raise InputError("its header is truncated, or is not a MetaImage's")
            fields[key.strip()] = value.strip()
        return fields, file.tell()


def data_files(path: Path) -> list[Path]:
    """The files that hold the pixels, in order."""
    fields, end = _header(path)
    name = fields["ElementDataFile"]
    if name.upper() == "LOCAL":
        return [path]
    if name.split()[0].upper() == "LIST":
        names = [line.strip() for line in path.read_bytes()[end:].decode().splitlines()]
        return [beside(path, name) for name in names if name]
    if "%" in name and len(words := name.rsplit(maxsplit=3)) == 4:
        first, last, step = map(int, words[1:])
        return [beside(path, words[0] % n) for n in range(first, last + 1, step)[:MAX_FRAMES]]
    return [beside(path, name)]


def _numbers(fields: dict[str, str], names: tuple[str, ...], default: np.ndarray) -> np.ndarray:
    """The first of the synonyms `names` that the header has."""
    given = next((fields[name] for name in names if name in fields), "").split()
    return np.array(given, float).reshape(default.shape) if len(given) == default.size else default


def _is_set(fields: dict[str, str], *names: str) -> bool:
    return any(fields.get(name, "")[:1] in ("T", "t", "1") for name in names)


def read_metaimage(path: Path) -> Stack:
    fields, end = _header(path)
    sizes = [int(n) for n in fields.get("DimSize", "").split()]
    kind = fields.get("ElementType", "").removeprefix("MET_").removesuffix("_ARRAY")
    if not 2 <= len(sizes) <= 4 or kind not in TYPES:
        raise InputError("it is a MetaImage, but not of a picture, a loop or volumes")
    big_endian = _is_set(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    dtype = np.dtype((">" if big_endian else "<") + TYPES[kind])
    shape = (*sizes[::-1], int(fields.get("ElementNumberOfChannels", 1)))
    check_bytes(prod(shape) * dtype.itemsize)
    rank = len(sizes)
    spacing = _numbers(fields, ("ElementSpacing", "ElementSize"), np.ones(rank))
    directions = _numbers(fields, ("TransformMatrix", "Rotation", "Orientation"), np.eye(rank))
    origin = _numbers(fields, ("Offset", "Position", "Origin"), np.zeros(rank))
    affine, spatial = np.eye(4), min(rank, 3)
    affine[:spatial, :spatial] = (directions.T * spacing)[:spatial, :spatial]
    affine[:spatial, 3] = origin[:spatial]
    axes = "tzyx"[-rank:]
    if rank == 3:
        listed = fields.get("Kinds", "").split()[2:] in (["list"], ["time"])
        axes = ("t" if listed else third_axis(spacing)) + "yx"

    def load() -> np.ndarray:
        files = data_files(path)
        count = prod(shape) // len(files)
        parts = [_values(file, end if file == path else 0, fields, dtype, count) for file in files]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(shape)

    return with_plus_fields(Stack(shape, load, axes + "c", LPS_TO_RAS @ affine), fields)


def _values(
    file: Path, start: int, fields: dict[str, str], dtype: np.dtype, count: int
) -> np.ndarray:
    size, skipped = count * dtype.itemsize, int(fields.get("HeaderSize", 0))
    start = max(file.stat().st_size - size, 0) if skipped < 0 else start + skipped
    content: np.ndarray = np.memmap(file, np.uint8, "r")[start:]
    if "BinaryData" in fields and not _is_set(fields, "BinaryData"):
        content = np.array(content.tobytes().split(), float).astype(dtype).view(np.uint8)
    elif _is_set(fields, "CompressedData"):
        inflate = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either zlib's or gzip's header
        content = np.frombuffer(inflate.decompress(content.data, size), np.uint8)
    if len(content) < size:
        raise InputError(f"it is truncated: {len(content)} of its {size} bytes of pixels are there")
    return np.asarray(content[:size]).view(dtype)
