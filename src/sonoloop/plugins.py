"""Loads a user's own code, named as `module:object`.

Only a command line, a study file or a Python caller may name code. Text from the wire, the live
page, a run file or a model file never reaches this module.
"""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from sonoloop.errors import InputError


def names_code(text: object) -> bool:
    """Whether `text` has the form `module:object`."""
    return (
        isinstance(text, str)
        and not text.endswith(".safetensors")
        and bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", text))
    )


def import_object(text: str, home: Path | None = None) -> Any:
    """The object that `text` names, or an instance of it if it is a class.

    The module is sought in the folder `home`, by default the current one, and then as usual.
    """
    module, _, attributes = text.partition(":")
    folder = str(home or Path.cwd())
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    try:
        found: Any = import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
        return found() if isinstance(found, type) else found
    except Exception as error:  # the user's module may fail in any way
        raise InputError(f"cannot load {text}: {type(error).__name__}: {error}") from error
