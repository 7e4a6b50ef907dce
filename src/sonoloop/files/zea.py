"""Moved to files/formats."""

from sonoloop.files.formats.zea import write_zea

__all__ = ["write_zea"]
