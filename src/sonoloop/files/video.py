"""Moved to files/formats."""

from sonoloop.files.formats.video import write_video

__all__ = ["write_video"]
