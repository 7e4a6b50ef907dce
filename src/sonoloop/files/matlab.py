"""Moved to files/formats."""

from sonoloop.files.formats.matlab import load_variables

__all__ = ["load_variables"]
