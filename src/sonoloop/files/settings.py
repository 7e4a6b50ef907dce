"""Settings that people type, in TOML."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.settings import refuse_unknown

LONGEST = 2**22


def read_settings(path: Path, known: Collection[str]) -> dict[str, Any]:
    """The table in `path`, which may hold only the settings `known`."""
    with blaming(path, "TOML in UTF-8"):
        if path.stat().st_size > LONGEST:
            raise InputError(f"it is longer than the limit of {LONGEST} bytes")
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{error}; a path with backslashes needs 'single quotes'"
                if "\\" in str(error) or "hex" in str(error)
                else str(error)
            ) from error
        refuse_unknown(settings, known)
    return settings
