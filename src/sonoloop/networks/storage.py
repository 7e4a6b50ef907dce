"""Model files: safetensors that hold a network's weights and the ONNX graphs that run them.

A graph names the weights that it uses and holds none itself, so each weight is stored once.
docs/results.md has the layout. Nothing here needs PyTorch.
"""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sonoloop.errors import InputError

FORMAT = 2
SHIPPED = Path(__file__).parent.parent / "weights"
FORMAT_1_GRAPHS = SHIPPED / "format-1"
GRAPH_PREFIX = "graph/"


class Graph(NamedTuple):
    """One function of a network, as a serialised ONNX model without its weights."""

    onnx: bytes
    weights: tuple[str, ...]  # the names of those that it reads


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The content of a model file. `settings` are the arguments that build its network."""

    kind: str
    settings: dict[str, Any]
    weights: dict[str, np.ndarray] = field(repr=False)
    graphs: dict[str, Graph] = field(default_factory=dict, repr=False)

    def dumps(self) -> bytes:
        """The file's bytes. Weights are rounded to float16; float64 statistics are kept."""
        header = {
            "format": FORMAT,
            "kind": self.kind,
            "settings": self.settings,
            "graphs": {name: graph.weights for name, graph in self.graphs.items()},
        }
        tensors = {
            name: np.array(value, np.float16 if value.dtype == np.float32 else None, order="C")
            for name, value in self.weights.items()
        }
        for name, graph in self.graphs.items():
            tensors[GRAPH_PREFIX + name] = np.frombuffer(graph.onnx, np.uint8)
        return save(tensors, {"sonoloop": json.dumps(header)})


def shipped_path(kind: str) -> Path:
    """The file of the model of this kind that comes with sonoloop."""
    return SHIPPED / f"{kind}.safetensors"


def read_model(source: str | Path | None, kind: str | None = None) -> ModelFile:
    """Reads the file `source`, or the shipped model of `kind`. A file of another kind is refused.

    Float16 weights come back as float32, and files of an earlier format are migrated.
    """
    path = shipped_path(str(kind)) if source is None else Path(source)
    model, version = _parse(path)
    if kind is not None and model.kind != kind:
        raise InputError(f"{path} holds a {model.kind} model, not a {kind} one")
    return _from_format_1(model) if version == 1 else model


def _parse(path: Path) -> tuple[ModelFile, int]:
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["sonoloop"])
            if header["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer sonoloop")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        graphs = {
            name: Graph(tensors.pop(GRAPH_PREFIX + name).tobytes(), tuple(used))
            for name, used in header.get("graphs", {}).items()
        }
        weights = {
            name: value.astype(np.float32) if value.dtype == np.float16 else value
            for name, value in tensors.items()
        }
        return ModelFile(header["kind"], header["settings"], weights, graphs), header["format"]
    except (SafetensorError, KeyError, TypeError, OSError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is missing, or is not a sonoloop model") from error


def _from_format_1(model: ModelFile) -> ModelFile:
    """Format 1 held weights alone, so this adds the graphs of the network that they belong to.

    Where that network has since changed, its graphs are kept, without weights, in
    `FORMAT_1_GRAPHS`. Where it has not, they are the shipped model's.
    """
    for folder in (FORMAT_1_GRAPHS, SHIPPED):
        for path in sorted(folder.glob("*.safetensors")):
            if path.stem == model.kind:
                template = _parse(path)[0]
                fits = all(model.settings.get(k) == v for k, v in template.settings.items())
                return replace(model, graphs=template.graphs) if fits else model
    return model
