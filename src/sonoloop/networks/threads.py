"""Keeps BLAS from holding the cores that the beamformer and the filter need."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """After even a small matrix product, BLAS's threads spin for longer than a frame lasts."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
