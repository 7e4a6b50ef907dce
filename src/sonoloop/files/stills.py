"""Moved to files/formats."""

from sonoloop.files.formats.stills import SUFFIXES, read_picture

__all__ = ["SUFFIXES", "read_picture"]
