"""The closed loop that the line models learn in."""

import numpy as np
import pytest
import torch
from support import FAN, beating, cli, screen

from sonoloop import LineAgent
from sonoloop.acoustics.geometry import describe
from sonoloop.files.collection import Recording
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.lines.models.smoother import Smoother
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.smoother import SmootherNetwork
from sonoloop.lines.training import filter as filter_training
from sonoloop.lines.training.clips import Footage
from sonoloop.lines.training.lanes import Lane, lane_losses
from sonoloop.lines.training.rollouts import ClosedLoop, Episodes, Scanner

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def shaken(network):
    torch.manual_seed(0)
    for weight in network.requires_grad_(False).parameters():
        weight += 0.02 * torch.randn_like(weight)
    return network


@pytest.fixture(scope="module")
def small():
    """A filter of unusual widths, and its model file."""
    network = shaken(NeuralFilter((16, 32), (1, 1)))
    return network, network.to_file()


@pytest.fixture(scope="module")
def footage():
    return Footage([Recording(screen(frames=4), FAN)], [], torch.device("cpu"))


@pytest.mark.parametrize(("budget", "group", "noise"), [(3, 1, 0.0), (2, 4, 0.05)])
def test_training_fires_the_lines_that_the_agent_does(small, footage, budget, group, noise):
    """And so the graph is the PyTorch network too. The frames surprise it, and starve one side."""
    (network, file), shape = small, (21, 45)
    frames = beating(40, shape) * np.where(np.arange(45) < 12, 1.0, 0.02).astype(np.float32)
    frames[25:] = 1 - frames[25:]
    agent = LineAgent(shape, budget, group=group, noise=noise, model=NeuralModel(file))
    loop = ClosedLoop(Scanner((budget,), group, shape), footage, 1, 1)
    episodes = Episodes(*loop.start(network)[: len(Episodes._fields)])
    state, surprises = network.start(torch.zeros(1, *shape))[0], []
    for frame in frames:
        lines = loop.choose(episodes, budget, torch.tensor(noise**2), torch.tensor(1.0))
        assert lines[0].tolist() == agent.act().tolist()
        columns = torch.tensor(frame)[None, :, lines[0]]
        variance = torch.full_like(columns, noise**2)
        state, estimate = network(state, lines, columns, variance)
        estimate = estimate._make(x[:, :21, :45] for x in estimate)
        episodes = loop.observe(episodes, lines, columns, variance, estimate)
        belief = agent.perceive(frame[:, agent.act()])
        np.testing.assert_allclose(estimate.mean[0], belief.mean, atol=1e-3)
        assert episodes.surprise.item() == pytest.approx(belief.surprise, rel=1e-2)
        surprises.append(belief.surprise)
    assert max(surprises) > 2


def test_the_smoothers_graph_is_its_network():
    network = shaken(SmootherNetwork((16, 32)))
    means = beating(6, (13, 30)).reshape(2, 3, 13, 30)
    smoothed = Smoother(network.to_file())(*([(x, x / 10) for x in each] for each in means))
    expected = network(torch.tensor(means[None]), torch.tensor(means[None] / 10))
    np.testing.assert_allclose(smoothed, torch.cat(expected), atol=1e-4)


def test_clips_run_from_frozen_to_three_times_as_fast(footage):
    torch.manual_seed(0)
    clips = footage.fresh(400, 2, (16, 16))
    change = (clips[1] - clips[0]).abs().mean((1, 2))
    assert 0 <= clips.min() < clips.max() <= 1
    assert 0.02 < (change == 0).float().mean() < 0.2
    assert change.max() > 2 * change.median()


@pytest.mark.parametrize("device", DEVICES)
def test_lanes_give_the_gradient_of_their_mean_loss(device, rng):
    network = torch.nn.Linear(3, 1, bias=False).to(device)

    def advance(network, carried):
        return carried, network(carried[0]).sum()

    lanes = [Lane(advance, [torch.full((3,), x, device=device)], 1.0) for x in (1.0, 3.0)]
    next(lane_losses(network, lanes, rng)).backward()
    assert network.weight.grad.tolist() == [[2.0, 2.0, 2.0]]


@pytest.mark.parametrize("kind", ["smoother", "sampler", "kalman"])
def test_each_kind_trains_from_the_command_line(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(
        filter_training, "FINE_TUNING_SCANNERS", {Scanner((3, 0), 2, (20, 24)): 1.0}
    )
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", screen(frames=3))
    (others := tmp_path / "others.json").write_text(
        f'{{"c.npy": {{"geometry": "{describe(FAN)}"}}}}'
    )
    data = tmp_path / "a.npy", tmp_path / "b.npy", "--others", others, "--geometry", describe(FAN)
    figures = cli("train", kind, *data, "--steps", 2, "--out", tmp_path / "out", "--json").json
    assert figures["steps"] == 2
    assert np.isfinite([figures["loss"], *figures["validation"].values()]).all()
