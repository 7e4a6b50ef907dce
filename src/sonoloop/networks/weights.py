"""The base of every PyTorch network: how it is saved, loaded and handed to the run time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from sonoloop.errors import InputError
from sonoloop.networks.export import EntryPoint, export_graph
from sonoloop.networks.runtime import Function
from sonoloop.networks.storage import Graph, ModelFile, read_model

if hasattr(os, "register_at_fork"):  # OpenMP would wait for ever for the parent's threads
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def resolve_device(name: str | torch.device) -> torch.device:
    """The device called `name`, if this machine has it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {str(name)!r} is not available here") from error


@contextmanager
def own_settings() -> Iterator[None]:
    """Runs a block in float32, outside inference mode, whatever the calling program has set."""
    callers = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        torch.set_default_dtype(callers)


class Stored(nn.Module):
    """A network that can be saved and rebuilt. `settings` are its constructor's arguments."""

    kind: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def entry_points(self) -> dict[str, EntryPoint]:
        """The functions that must run without PyTorch, by name, with example inputs on the CPU."""
        return {}

    @own_settings()
    def graphs(self) -> dict[str, Graph]:
        """Each entry point as a graph, which fits any weights of these widths."""
        twin = deepcopy(self).cpu().eval().requires_grad_(False)
        with torch.random.fork_rng([]):
            for weight in twin.state_dict().values():
                if weight.is_floating_point():  # the exporter would merge equal tensors
                    weight.add_(1e-3 * torch.rand_like(weight))
            return {name: export_graph(twin, entry) for name, entry in twin.entry_points().items()}

    def numpy_function(self, name: str) -> Function:
        """The entry point `name`, on this network's device, called as its graph would be."""
        with own_settings(), torch.random.fork_rng([]):
            entry = self.entry_points()[name]

        @own_settings()
        def function(**arrays: np.ndarray) -> dict[str, np.ndarray]:
            result = entry.function(
                *(torch.tensor(arrays[n], device=self.device) for n in entry.inputs)
            )
            results = (result,) if isinstance(result, torch.Tensor) else result
            return {n: x.numpy(force=True) for n, x in zip(entry.outputs, results, strict=True)}

        return function

    def to_file(self) -> ModelFile:
        """The weights as they are now, with their graphs."""
        weights = {name: x.numpy(force=True).copy() for name, x in self.state_dict().items()}
        return ModelFile(self.kind, self.settings, weights, self.graphs())

    def dumps(self) -> bytes:
        """The content of this network's model file."""
        return self.to_file().dumps()

    @classmethod
    @own_settings()
    def from_file(cls, file: ModelFile, device: str | torch.device = "cpu") -> Self:
        """Builds the network that `file` holds, ready for inference."""
        try:
            with torch.random.fork_rng([]):  # building draws from the caller's stream
                network = cls(**file.settings)
            network.load_state_dict({name: torch.tensor(x) for name, x in file.weights.items()})
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"the file's weights do not fit today's {cls.kind} network: a model from an "
                "earlier release still runs on a CPU, but cannot be trained or run on a GPU"
            ) from error
        return network.place(device).eval().requires_grad_(False)

    @classmethod
    def load(cls, source: str | Path | None = None, device: str | torch.device = "cpu") -> Self:
        """Reads a file, or the shipped model of this kind, ready for inference."""
        return cls.from_file(read_model(source, cls.kind), device)

    @classmethod
    def for_training(cls, start: str | None) -> Self:
        """A new network, or one to fine-tune: the file `start`, or the shipped "default"."""
        if start is None:
            return cls()
        return cls.load(None if start == "default" else start).requires_grad_(True)

    def place(self, device: str | torch.device) -> Self:
        """Moves to `device`, in the memory layout that convolves fastest."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        return self.to(resolve_device(device))

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device
