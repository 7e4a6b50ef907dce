"""Moved to files/export.py."""

from pathlib import Path

from sonoloop.files.formats.dicom.writing import write_dicom as write
from sonoloop.files.pixels import Cine


def write_dicom(path: Path, cine: Cine, length: int, description: str) -> None:
    write(path, cine, description)
