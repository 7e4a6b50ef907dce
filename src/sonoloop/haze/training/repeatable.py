"""Validation on random examples that are the same every time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def same_draws(device: torch.device) -> Iterator[None]:
    """Runs a block without gradients and from a fixed seed, leaving training's own stream alone."""
    with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        yield
