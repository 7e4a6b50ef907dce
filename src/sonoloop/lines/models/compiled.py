"""The neural filter on ONNX Runtime, which is about twice as quick on a CPU as PyTorch.

neural.onnx is `NeuralFilter.forward` as a graph, for any shape and without weights, so nothing
is compiled at start-up. After changing the filter, write it again with
`python -m sonoloop.lines.models.compiled`; a test fails until the two agree.
"""

from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from sonoloop.inference.kalman import Gaussian
from sonoloop.lines.networks.filter import PATCH, Layout, NeuralFilter, NeuralState
from sonoloop.lines.networks.kalman import NOISE, Estimate, KalmanState, Prior

GRAPH = Path(__file__).with_name("neural.onnx")
SETTINGS = {"widths": [32, 48, 96], "memory": 24}  # of the filters that the graph fits
MOST_THREADS = 4  # more only wait for each other
INPUTS = {  # and their axes that vary
    "decay": ("parts",),
    "noise": ("parts", "parts"),
    "kalman_mean": (None, "depth", "parts"),
    "kalman_covariance": (None, "parts", "parts"),
    "rows": ("depth",),
    "positions": ("width",),
    "down": ("depth", "tall"),
    "across": ("wide", "width"),
    "hidden": (None, None, "tall", "wide"),
    "predicted": (None, "depth", "width"),
    "doubt": (None, "depth", "width"),
    "last": (None, "depth", "width"),
    "lines": (None, "k"),
    "columns": (None, "depth", "k"),
    "whiten": (None, "k", "k"),
}

onnxruntime.disable_telemetry_events()


def _flatten(state: NeuralState, lines: Tensor, columns: Tensor) -> list[np.ndarray]:
    """ONNX has no Cholesky factorisation, so that small step is done here.

    It is done in NumPy: PyTorch would wake its own threads, which then spin against ONNX Runtime's.
    """
    prior, gaussian, _ = state.kalman
    arrays = [x.numpy() for x in (*prior, *gaussian, *state.layout, *state[2:], lines, columns)]
    fired, count = arrays[-2][0], lines.shape[1]
    both = np.concatenate([fired, fired + state.predicted.shape[2]])
    marginal = arrays[3][0, both[:, None], both].reshape(2, count, 2, count).sum((0, 2))
    factor = np.linalg.cholesky(marginal + NOISE * np.eye(count))
    return [*arrays, np.linalg.inv(factor)[None].astype(np.float32)]


class _Flat(nn.Module):
    def __init__(self, network: NeuralFilter) -> None:
        super().__init__()
        self.network = network

    def forward(self, *x: Tensor) -> tuple[Tensor, ...]:
        kalman = KalmanState(Prior(*x[:2]), Gaussian(*x[2:4]), x[0])
        state, estimate = self.network(NeuralState(kalman, Layout(*x[4:8]), *x[8:12]), *x[12:])
        return *state.kalman.predicted, state.hidden, state.doubt, *estimate


class Compiled:
    """Called as `network` is, for one image at a time."""

    def __init__(self, network: NeuralFilter) -> None:
        self.network = network
        self._session = lru_cache(4)(self._open)

    @staticmethod
    def fits(network: nn.Module) -> bool:
        return (
            isinstance(network, NeuralFilter)
            and network.settings == SETTINGS
            and network.device.type == "cpu"
        )

    def prepare(self, shape: tuple[int, int]) -> None:
        """Does now what would otherwise delay the first frame."""
        self._session(*shape)

    def _open(self, depth: int, width: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(torch.get_num_threads(), MOST_THREADS)
        # Between frames the cores belong to the caller.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        sizes = depth, width, 2 * width, -(-depth // PATCH), -(-width // PATCH)
        for name, size in zip(("depth", "width", "parts", "tall", "wide"), sizes, strict=True):
            options.add_free_dimension_override_by_name(name, size)
        used = {
            f"network.{name}": x.contiguous().numpy()
            for name, x in self.network.state_dict().items()
        }
        del used["network.kalman.log_power"], used["network.kalman.memory"]  # the state holds these
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(x) for x in used.values()]
        options.add_external_initializers(list(used), values)
        session = onnxruntime.InferenceSession(
            GRAPH.read_bytes(), options, ["CPUExecutionProvider"]
        )
        session.weights = used, values  # it may point into them, so they must live as long
        return session

    def __call__(
        self, state: NeuralState, lines: Tensor, columns: Tensor
    ) -> tuple[NeuralState, Estimate]:
        if not lines.numel():
            return self.network(state, lines, columns)
        feed = dict(zip(INPUTS, _flatten(state, lines, columns), strict=True))
        outputs = self._session(*state.predicted.shape[1:]).run(None, feed)
        mean, covariance, hidden, doubt, *rest = map(torch.from_numpy, outputs)
        estimate, kalman = (
            Estimate(*rest),
            state.kalman._replace(predicted=Gaussian(mean, covariance)),
        )
        images = estimate.next_mean, doubt, estimate.mean.clone()  # the caller may write to its own
        return NeuralState(kalman, state.layout, hidden, *images), estimate


def export() -> None:
    import onnx

    network = NeuralFilter(**SETTINGS).eval().requires_grad_(False)  # type: ignore[arg-type]
    for weight in network.parameters():
        weight.add_(1e-3 * torch.randn_like(weight))  # the exporter would merge equal tensors
    # Sides that need padding keep that step in the trace.
    example = _flatten(
        network.start(1, (21, 30))[0], torch.tensor([[3, 9, 20]]), torch.rand(1, 21, 3)
    )
    axes = {
        name: {i: axis for i, axis in enumerate(names) if axis} for name, names in INPUTS.items()
    }
    buffer: Any = BytesIO()
    torch.onnx.export(
        _Flat(network), tuple(map(torch.from_numpy, example)),
        buffer, input_names=list(INPUTS), dynamic_axes=axes,
        do_constant_folding=False, opset_version=18, dynamo=False,
    )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, "weights")
        weight.ClearField("raw_data")
    GRAPH.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    export()
