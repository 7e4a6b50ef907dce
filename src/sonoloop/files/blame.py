"""Errors from reading a file, in one line that names the file and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sonoloop.errors import InputError


@contextmanager
def blaming(path: Path, kind: str) -> Iterator[None]:
    """Wraps the reading of `path`, which should be `kind`, such as "a cine loop"."""
    try:
        if path.is_file() and not path.stat().st_size:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # decoders have no common error type
        detail = " ".join(str(getattr(error, "strerror", None) or error).split())[:160]
        raise InputError(f"{path}: it is truncated, damaged or not {kind} ({detail})") from error
