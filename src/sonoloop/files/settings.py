"""Settings that people type, in TOML."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError
from sonoloop.files.blame import blaming

LONGEST = 2**22


def read_settings(path: Path, known: Collection[str]) -> dict[str, Any]:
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
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"unknown setting {unknown[0]!r}: choose from {', '.join(known)}")
    return settings
