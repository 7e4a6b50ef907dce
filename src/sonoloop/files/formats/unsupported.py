"""Sound files that hold no loop that sonoloop reads, each named for what it is."""

import struct
from pathlib import Path

from sonoloop.errors import InputError

EXPORT = "export the loop as DICOM or video"
CLARIUS = f"Clarius raw data, which sonoloop does not read: {EXPORT}"
BY_SIGNATURE = (  # the offset, the bytes there, and what they mark
    (0, b"KRETZFILE", "a GE Kretz volume, a private format: convert it to NRRD with 3D Slicer"),
    (0, b"\x89LZO", f"compressed with LZO, like {CLARIUS}"),
    (257, b"ustar", f"a tar archive: unpack it. It may be {CLARIUS}"),
    (0, b"PK\x03\x04", "a zip archive or an office document: unpack it"),
    (0, b"\x1f\x8b", "compressed with gzip: unpack it"),
    (0, b"%PDF", "a PDF document"),
    (0, b"version https://git-lfs", "a Git LFS pointer: fetch the file with `git lfs pull`"),
    (8, b"WAVE", "audio, which `sonoloop doppler` reads"),
    (0, b"fLaC", "audio, which `sonoloop doppler` reads"),
    (4, b"ftypheic", "a HEIC photograph: save it as PNG"),
)
BY_SUFFIX = {
    ".raw": "bare pixels, which do not state their own size: name the .mhd or .nhdr beside it",
    ".zraw": "bare pixels, which do not state their own size: name the .mhd beside it",
    ".fhr": "a heart-rate trace, which `sonoloop doppler` reads",
    ".tvd": f"Telemed's private format: {EXPORT}",
    **dict.fromkeys((".b8", ".b32", ".bpr", ".rf"), f"Ultrasonix's private format: {EXPORT}"),
}


def _is_clarius_raw(head: bytes, size: int) -> bool:
    """Its header is five integers, and each frame follows a timestamp of 8 bytes."""
    _, frames, lines, samples, sample_size = struct.unpack("<5I", head[:20].ljust(20))
    return frames > 0 and size == 20 + frames * (8 + lines * samples * sample_size)


def refuse_if_known(path: Path, head: bytes) -> None:
    """`head` is the file's first 512 bytes."""
    if _is_clarius_raw(head, path.stat().st_size):
        raise InputError(f"it is {CLARIUS}")
    marked = (what for at, signature, what in BY_SIGNATURE if head.startswith(signature, at))
    if what := BY_SUFFIX.get(path.suffix.lower()) or next(marked, None):
        raise InputError(f"it is {what}")
