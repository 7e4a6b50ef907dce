"""Data files that a MetaImage or NRRD header names."""

from pathlib import Path

from sonoloop.errors import InputError


def beside(header: Path, name: str) -> Path:
    """The data file `name`. It must lie in the header's folder, or a header could read any file."""
    relative = Path(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        relative = Path(relative.name)
    if not (data := header.parent / relative).is_file():
        raise InputError("the data file that its header names is not in its folder")
    return data
