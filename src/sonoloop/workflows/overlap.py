"""Drawing one frame while the next is being worked out."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def overlapped(
    function: Callable[[T], R], items: Iterable[T], ahead: int
) -> Generator[R, None, None]:
    """`map`, with `function` in a second thread, while this one makes up to `ahead` more items."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(1) as worker:
        for item in items:
            pending.append(worker.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
