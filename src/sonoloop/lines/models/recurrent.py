"""Runs any recurrent network whose entry points follow one convention.

`start` takes `blank`, an image (1, depth, line) of zeros. `step` takes one frame's inputs. Either
may return outputs named `next.X`, and each comes back to `step` as the input `state.X`, until it
is replaced. The axes of that input are named `state.X.0`, `state.X.1` and so on, and are fixed
before the graph is compiled. Other outputs are images, which may be larger than `blank`.
"""

from pathlib import Path

import numpy as np

from sonoloop.networks.runtime import Definition, Network, load_network
from sonoloop.networks.storage import FORMAT_1_GRAPHS, ModelFile, read_model

Arrays = dict[str, np.ndarray]

ONE_THREAD_PIXELS = 40_000  # measured: in smaller images, threads only wait for each other


def threads_for(image: np.ndarray) -> int:
    """The `threads` to ask of `Network.function` for such images, where 0 means all."""
    return int(image.size <= ONE_THREAD_PIXELS)


def open_network(
    kind: str, weights: str | Path | ModelFile | None, definition: Definition, device: str
) -> Network:
    """`load_network`, which here also takes weights that are still in training."""
    if isinstance(weights, ModelFile):
        return Network(weights, definition, device)
    frozen = FORMAT_1_GRAPHS / f"{kind}.safetensors"
    elsewhere = weights is not None and str(device) != "cpu" and frozen.exists()
    if elsewhere and read_model(weights, kind).graphs == read_model(frozen).graphs:
        device = "cpu"  # a format 1 file's network is now only a graph
    return load_network(kind, weights, definition, device)


class Recurrence:
    """`network`, for images of one `shape` (depth, line)."""

    def __init__(self, network: Network, shape: tuple[int, ...]) -> None:
        self.network, self.shape = network, shape
        self._sizes: dict[str, int] = {}

    def start(self) -> tuple[Arrays, Arrays]:
        """The first state and images. It compiles `step`, which would delay the first frame."""
        blank = np.zeros((1, *self.shape), np.float32)
        state, images = self._sorted({}, self.network.function("start", threads=1)(blank=blank))
        self._sizes = {
            f"{name}.{axis}": n for name, x in state.items() for axis, n in enumerate(x.shape)
        }
        self._sizes["depth"], self._sizes["width"] = self.shape
        self._sizes["threads"] = threads_for(blank)
        self.network.function("step", **self._sizes)
        return state, images

    def step(self, state: Arrays, **inputs: np.ndarray) -> tuple[Arrays, Arrays]:
        """The next state, and this frame's images (depth, line). Inputs have no batch axis."""
        batched = {name: x[None] for name, x in inputs.items()}
        return self._sorted(state, self.network.function("step", **self._sizes)(**state, **batched))

    def _sorted(self, state: Arrays, outputs: Arrays) -> tuple[Arrays, Arrays]:
        state, images, (depth, width) = dict(state), {}, self.shape
        for name, value in outputs.items():
            if name.startswith("next."):
                state[f"state.{name[5:]}"] = value
            else:
                images[name] = np.ascontiguousarray(value[0, :depth, :width])
        return state, images
