"""Gives a recurrent network the entry points that `lines.models.recurrent` runs."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from sonoloop.networks.export import Axes, EntryPoint


def recurrent_entry_points(
    network: Any, blank: Tensor, inputs: Mapping[str, tuple[Tensor, Axes]]
) -> dict[str, EntryPoint]:
    """From `network.start(blank)` and `network(state, *inputs)`.

    Both return two named tuples of tensors, the state and the images.
    """
    state, images = network.start(blank)
    carried = {
        f"state.{name}": (x.clone(), [f"state.{name}.{axis}" for axis in range(x.ndim)])
        for name, x in state._asdict().items()
    }
    outputs = [*(f"next.{name}" for name in state._fields), *images._fields]

    def start(blank: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.clone() for part in network.start(blank) for x in part)

    def step(*given: Tensor) -> tuple[Tensor, ...]:
        after, images = network(state._make(given[: len(state)]), *given[len(state) :])
        return *after, *(image.clone() for image in images)  # which the caller may write to

    return {
        "start": EntryPoint(start, {"blank": (blank, (None, "depth", "width"))}, outputs),
        "step": EntryPoint(step, {**carried, **inputs}, outputs),
    }
