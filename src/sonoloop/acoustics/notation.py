"""Geometries as the text that `--geometry` takes: a kind's name, and its fields' values."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from sonoloop.errors import InputError, lookup


def describe(geometry: Any) -> str:
    """The text that `parse` reads, such as `linear:left=0,right=99,top=0,bottom=49`."""
    values = ",".join(f"{key}={round(value, 3):g}" for key, value in asdict(geometry).items())
    return f"{geometry.name}:{values}"


def parse(text: str, kinds: Mapping[str, Any], what: str = "geometry") -> Any:
    """An instance of one of the dataclasses `kinds`, or None for `lines`. `what` names them."""
    name, _, values = "".join(text.lower().split()).partition(":")
    if (kind := lookup(what, name, {**kinds, "lines": None})) is None:
        return None
    try:
        numbers = {k: float(v) for k, v in (item.split("=") for item in values.split(","))}
        if not all(abs(number) < 1e6 for number in numbers.values()):
            raise ValueError
        return kind(**numbers)
    except InputError:
        raise
    except (TypeError, ValueError):
        form = ",".join(f"{field.name}=N" for field in fields(kind))
        raise InputError(f"cannot read the geometry {text!r}: write {name}:{form}") from None
