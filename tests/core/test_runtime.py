"""Model files, and running them with and without PyTorch."""

import json
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import beating

from sonoloop import DiffusionModel, InputError, LineAgent, Replay, run
from sonoloop.networks import storage
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.runtime import load_network
from sonoloop.networks.weights import Stored

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Toy(Stored):
    kind = "toy"

    def __init__(self, widths=(8, 16)):
        super().__init__(widths=list(widths))
        self.body = PatchNet(1, 2, 2, widths)

    def forward(self, image):
        return self.body(image)

    def entry_points(self):
        example = torch.zeros(1, 1, 9, 11), ("batch", None, "rows", "columns")
        return {"forward": EntryPoint(self.forward, {"image": example}, ["out"])}


def definition():
    return Toy


def trained(widths=(8, 16)):
    torch.manual_seed(0)
    network = Toy(widths).requires_grad_(False)
    for weight in network.parameters():
        weight.copy_((0.1 * torch.randn_like(weight)).half())
    return network


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@settings(max_examples=4)
@given(widths=st.lists(st.integers(8, 30), min_size=1, max_size=3), side=st.integers(5, 30))
def test_a_file_of_any_widths_runs_as_its_definition_does(tmp_path_factory, device, widths, side):
    network, image = trained(widths), torch.rand(2, 1, side, 17)
    (path := tmp_path_factory.mktemp("toy") / "toy.safetensors").write_bytes(network.dumps())
    loaded = pickle.loads(pickle.dumps(load_network("toy", path, definition, device)))
    result = loaded.function()(image=image.numpy())["out"]
    np.testing.assert_allclose(result, network(image), atol=1e-4 if device == "cpu" else 1e-2)
    assert device != "cpu" or "module" not in vars(loaded)


def format_1(path, kind, settings, weights):
    header = {"sonoloop": json.dumps({"format": 1, "kind": kind, "settings": settings})}
    save_file(
        {name: np.array(x, np.float16, order="C") for name, x in weights.items()}, path, header
    )
    return path


def test_a_format_1_file_gets_its_graphs_from_the_shipped_model_or_else_from_pytorch(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(storage, "SHIPPED", tmp_path)
    (tmp_path / "toy.safetensors").write_bytes(Toy().dumps())
    for widths, borrowed in (((8, 16), True), ((12,), False)):
        network, image = trained(widths), torch.rand(1, 1, 8, 8)
        path = format_1(tmp_path / "old", "toy", network.settings, network.to_file().weights)
        loaded = load_network("toy", path, definition)
        np.testing.assert_allclose(
            loaded.function()(image=image.numpy())["out"], network(image), atol=1e-4
        )
        assert bool(loaded.file.graphs) == borrowed


def test_weights_that_do_not_fit_their_graph_are_refused(tmp_path):
    file = trained().to_file()
    file.weights["body.stem.bias"] = np.zeros(3, np.float32)
    (path := tmp_path / "toy").write_bytes(file.dumps())
    with pytest.raises(InputError, match="do not fit"):
        load_network("toy", path, definition).function()


def test_a_format_1_diffusion_prior_gives_what_it_gave(tmp_path):
    from sonoloop.networks.denoiser import DenoiserNet

    rng, prior = np.random.default_rng(0), DenoiserNet(2, widths=(16, 24))
    weights = {
        name: 0.05 * rng.normal(size=x.shape) for name, x in sorted(prior.state_dict().items())
    }
    model = DiffusionModel(
        format_1(tmp_path / "old", "diffusion", prior.settings, weights), samples=2
    )
    *_, last = run(
        LineAgent((16, 16), 3, model=model, policy="golden"), Replay(beating(3, (16, 16)))
    )
    np.testing.assert_allclose(last.belief.mean[5, ::4], [0.187, 0.1936, 0.1355, 0.1375], atol=2e-3)


@cuda
@pytest.mark.parametrize("model", ["neural", "kalman", "diffusion"])
def test_a_line_agent_on_a_gpu_agrees_with_the_cpu(model):
    def errors(device):
        agent, frames = (
            LineAgent((48, 48), 6, model=model, policy="golden", device=device),
            beating(4, (48, 48)),
        )
        return np.abs([step.belief.mean for step in run(agent, Replay(frames))] - frames).mean()

    assert errors("cuda") == pytest.approx(errors("cpu"), rel=0.03)
