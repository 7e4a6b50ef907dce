"""Checks settings against their declared types and ranges, wherever they come from."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from sonoloop.errors import InputError

T = TypeVar("T")

PLAIN_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    "null": "nothing",
}


def checked(kind: type[T], given: Mapping[str, Any]) -> T:
    """`given` as the msgspec structure or dataclass `kind`, or an error that names the setting."""
    try:
        return msgspec.convert(msgspec.to_builtins(dict(given), enc_hook=_builtin), kind)
    except msgspec.ValidationError as error:
        raise InputError(_in_plain_words(str(error))) from error


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Names the first setting that is not `known`, and lists those that are."""
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"unknown setting {unknown[0]!r}: choose from {', '.join(known)}")


def _builtin(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else repr(value)


def _in_plain_words(message: str) -> str:
    """Rewords "Expected `int` >= 1 - at `$.budget`" as "budget must be a whole number >= 1"."""
    fault, _, place = message.partition(" - at `$.")
    fault = fault.replace("Object contains unknown field", "unknown setting")
    fault = fault.replace("Object missing required field", "missing setting")
    if not fault.startswith("Expected"):
        return f"{place.rstrip('`')}: {fault}" if place else fault

    def words(types: re.Match[str]) -> str:
        names = [name for name in types[1].split(" | ") if name != "null"] or ["null"]
        return " or ".join(PLAIN_WORDS.get(name, name) for name in names)

    wanted = re.sub(r"`(.*?)`", words, fault.removeprefix("Expected ")).replace(", got", ", not")
    return f"{place.rstrip('`')} must be {wanted}"
