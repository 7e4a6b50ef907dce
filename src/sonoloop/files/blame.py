"""Errors from reading a file, in one line that names the file and the cause.

A file's name is often a patient's, and a decoder's own message may repeat it, or quote the file's
tags. So that text is kept apart from `FileError.cause`, which is all that may be written down.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sonoloop.errors import InputError


class FileError(InputError):
    """The file `path` cannot be used. `cause` is in our words, `detail` in a library's."""

    def __init__(self, path: Path, cause: str, detail: str = "") -> None:
        super().__init__(path, cause, detail)
        self.path, self.cause, self.detail = path, cause, detail

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" + (f" ({self.detail})" if self.detail else "")


@contextmanager
def blaming(path: Path, kind: str) -> Iterator[None]:
    """Wraps the reading of `path`, which should be `kind`, such as "a cine loop"."""
    try:
        if path.is_file() and not path.stat().st_size:
            raise InputError("the file is empty")
        yield
    except FileError:  # it names the very file already, such as one frame of a folder
        raise
    except InputError as error:
        raise FileError(path, str(error)) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        cause = os.strerror(error.errno) if error.errno else "it cannot be opened"
        raise FileError(path, cause) from error
    except Exception as error:  # decoders have no common error type
        detail = " ".join(str(getattr(error, "strerror", None) or error).split())[:160]
        raise FileError(path, f"it is truncated, damaged or not {kind}", detail) from error
