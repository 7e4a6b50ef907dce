"""Runs a stored network on NumPy arrays: by ONNX Runtime on a CPU, and by PyTorch elsewhere."""

import ctypes
import os
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
import onnxruntime

from sonoloop.errors import InputError, require_torch
from sonoloop.networks.storage import Graph, ModelFile, read_model

if TYPE_CHECKING:
    from sonoloop.networks.weights import Stored

Function = Callable[..., dict[str, np.ndarray]]
"""Takes a graph's inputs as keywords, and returns its outputs by name."""

Definition = Callable[[], "type[Stored]"]
"""Imports a network's PyTorch class. It is called only where PyTorch is needed."""

MOST_THREADS = 4  # measured on the line filter: more only wait for each other
KEPT_FUNCTIONS = 8  # for each network, one for each shape in recent use

onnxruntime.disable_telemetry_events()


def thread_count() -> int:
    """The threads that one network may use: OMP_NUM_THREADS, or one for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(os.environ.get("OMP_NUM_THREADS") or cores or 1), MOST_THREADS)


class Network:
    """A model file, ready to run. It can be pickled, and used in a forked process."""

    def __init__(self, file: ModelFile, definition: Definition, device: str = "cpu") -> None:
        self.file, self.definition, self.device = file, definition, str(device)
        self._functions: dict[tuple[Any, ...], Function] = {}
        _NETWORKS.add(self)
        if self.device != "cpu":
            _ = self.module  # so that a missing device is reported now

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.file, self.definition, self.device)

    @property
    def settings(self) -> dict[str, Any]:
        return self.file.settings

    @cached_property
    def module(self) -> Any:
        """The same network in PyTorch, for gradients and for devices other than the CPU."""
        require_torch(f"running this {self.file.kind} model on {self.device}")
        return self.definition().from_file(self.file, self.device)

    def function(
        self, name: str = "forward", *, threads: int | None = None, **sizes: int
    ) -> Function:
        """The entry point `name`. Fixing the `sizes` of its named axes lets it run faster.

        `threads` caps those that it uses: a small graph is quickest on one.
        """
        key = name, threads, *sizes.items()
        if (function := self._functions.get(key)) is None:
            if self.device == "cpu":
                # Only a format 1 file of unusual widths has no graphs, and PyTorch then makes them.
                graphs = self.file.graphs or self.module.graphs()
                function = _open_graph(graphs[name], self.file, sizes, threads or MOST_THREADS)
            else:
                function = self.module.numpy_function(name)
            recent = list(self._functions.items())[1 - KEPT_FUNCTIONS :]
            self._functions = dict([*recent, (key, function)])
        return function


def load_network(
    kind: str, source: str | Path | None, definition: Definition, device: str = "cpu"
) -> Network:
    """The network in the file `source`, or the shipped one of `kind`, which is read only once."""
    if source is None:
        return _shipped(kind, definition, str(device))
    return Network(read_model(source, kind), definition, device)


@cache
def _shipped(kind: str, definition: Definition, device: str) -> Network:
    return Network(read_model(None, kind), definition, device)


def _open_graph(graph: Graph, file: ModelFile, sizes: dict[str, int], threads: int) -> Function:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(thread_count(), threads)
    options.log_severity_level = 4  # a failure is raised below, and need not be printed too
    # Between calls the cores belong to the caller.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)
    try:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(file.weights[n]) for n in graph.weights]
        options.add_external_initializers(list(graph.weights), values)
        session = onnxruntime.InferenceSession(graph.onnx, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(f"the file's weights do not fit a {file.kind} model") from error
    session.weights = file.weights, values  # it may point into them, so they must live as long
    inputs, outputs = ([x.name for x in xs] for xs in (session.get_inputs(), session.get_outputs()))

    def function(**arrays: np.ndarray) -> dict[str, np.ndarray]:
        results = session.run(outputs, {name: arrays[name] for name in inputs})
        return dict(zip(outputs, results, strict=True))

    return function


def _forget_parents_threads() -> None:
    """A fork copies sessions without their threads, and using or freeing one waits for those."""
    for network in _NETWORKS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(network._functions))
        network._functions = {}


_NETWORKS: WeakSet[Network] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_threads)
