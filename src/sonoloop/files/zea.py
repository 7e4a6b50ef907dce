"""Moved to files/export.py."""

from pathlib import Path

from sonoloop.files.formats.zea import write_zea as write
from sonoloop.files.pixels import Cine


def write_zea(path: Path, cine: Cine, length: int, description: str) -> None:
    write(path, cine, description)
