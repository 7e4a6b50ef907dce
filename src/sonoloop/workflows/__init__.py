"""What each command does, as a function that Python programs can call too."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Passes `items` through, and may show how far `what` has come towards `total`."""

    def __call__(self, items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]: ...


def silently(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    return items
