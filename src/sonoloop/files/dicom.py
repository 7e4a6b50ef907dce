"""Moved to files/formats."""

from sonoloop.files.formats.dicom import write_dicom

__all__ = ["write_dicom"]
