"""Turns a function of a PyTorch network into the graph that the run time uses."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sonoloop.networks.storage import Graph

OPSET = 18
Axes = Sequence[str | None]


class EntryPoint(NamedTuple):
    """A function that the run time can call, from tensors to a tensor or a tuple of them."""

    function: Callable[..., Any]
    inputs: Mapping[str, tuple[Tensor, Axes]]  # in order: an example, and its axes that may vary
    outputs: Sequence[str]


class _Traced(nn.Module):
    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def export_graph(network: nn.Module, entry: EntryPoint) -> Graph:
    """Traces `entry`, a function of `network`, whose weights must all differ from each other."""
    import onnx

    buffer: Any = BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Traced(network, entry.function).eval(),
            tuple(example for example, _ in entry.inputs.values()),
            buffer,
            input_names=list(entry.inputs),
            output_names=list(entry.outputs),
            dynamic_axes={
                name: {index: axis for index, axis in enumerate(axes) if axis}
                for name, (_, axes) in entry.inputs.items()
            },
            do_constant_folding=False,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    names = {
        weight.name: weight.name.removeprefix("network.") for weight in model.graph.initializer
    }
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, "weights")
        weight.ClearField("raw_data")
        weight.name = names[weight.name]
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.ClearField("doc_string")  # it would hold the paths of the machine that trained
    return Graph(model.SerializeToString(), tuple(names.values()))
