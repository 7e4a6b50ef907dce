"""The errors that sonoloop raises on purpose."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line that names the cause."""


class TurnError(RuntimeError):
    """`perceive` was called without the `act` that it answers."""


def lookup(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """The choice called `name`, or an error that lists the valid names."""
    if name not in choices:
        raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(choices)}")
    return choices[name]


def require_torch(purpose: str) -> None:
    """Says what to install, if PyTorch is missing. `purpose` completes "... needs PyTorch"."""
    if find_spec("torch") is None:
        raise InputError(f"{purpose} needs PyTorch: run pip install 'sonoloop[torch]'")
