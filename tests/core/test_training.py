import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import beating, cli
from torch import nn

from sonoloop import InputError, LineAgent
from sonoloop.networks.weights import Stored
from sonoloop.training import fit as training
from sonoloop.training.fit import Job, Plan, checkpoint_of, fit
from sonoloop.training.optimiser import orthogonalise

TARGET = torch.linspace(-1, 1, 64).reshape(8, 8)


class Map(Stored):
    kind = "map"

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(8, 8))


def job():
    def losses(network, rng):
        while True:
            yield (network.weight - TARGET).square().mean()

    return Job(Map(), losses, lambda n: {"error": (n.weight - TARGET).abs().max().item()}, 0.15)


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    whole, broken, plan = tmp_path / "whole", tmp_path / "broken", Plan(5, steps=200)
    assert fit(job(), whole, plan).validation["error"] < 0.1

    def kill(progress):
        if progress.steps == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(job(), broken, plan, watch=kill)
    assert not broken.exists()
    with pytest.raises(InputError, match="other data"):
        fit(job(), broken, plan, identity="others")
    steps = []
    fit(job(), broken, plan, watch=lambda progress: steps.append(progress.steps))
    assert steps[0] == 71
    assert broken.read_bytes() == whole.read_bytes()
    assert not checkpoint_of(broken).exists()


def test_training_that_only_does_harm_keeps_the_start(tmp_path):
    harmful = replace(job(), validate=lambda network: {"error": network.weight.abs().max().item()})
    progress = fit(harmful, tmp_path / "map", Plan(5, steps=40))
    assert (progress.best_step, progress.start, progress.validation) == (
        0,
        {"error": 0},
        {"error": 0},
    )
    assert not Map.load(tmp_path / "map").weight.any()


def test_the_best_weights_are_kept_and_not_the_last(tmp_path):
    scores = iter([10, 20, 30, 25, 24, 23, 22, 21, 20])
    seen = []

    def validate(network):
        seen.append(network.weight.clone())
        return {"psnr": next(scores)}

    progress = fit(replace(job(), validate=validate), tmp_path / "map", Plan(5, steps=80))
    assert (progress.best_step, progress.validation) == (20, {"psnr": 30})
    torch.testing.assert_close(Map.load(tmp_path / "map").weight, seen[2].half().float())


def test_the_time_limit_ends_training_with_weights(tmp_path):
    progress = fit(job(), tmp_path / "map", Plan(0.002, steps=10**9))
    assert progress.steps < 10**9
    assert Map.load(tmp_path / "map").weight.any()


def test_weights_that_do_not_fit_their_network_are_refused(tmp_path):
    other = Map()
    other.weight = nn.Parameter(torch.zeros(3))
    (path := tmp_path / "map").write_bytes(other.dumps())
    with pytest.raises(InputError, match="do not fit"):
        Map.load(path)


def test_orthogonalising_evens_the_singular_values():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 13)
    assert torch.linalg.svdvals(orthogonalise(matrix)).sub(1).abs().max() < 0.35


@pytest.fixture
def loops(tmp_path):
    (folder := tmp_path / "loops").mkdir()
    for seed in range(3):
        np.save(folder / f"{seed}.npy", beating(6, (48, 48), seed))
    return folder


@pytest.mark.parametrize("kind", ["neural", "kalman", "diffusion"])
def test_the_command_writes_a_model_that_the_agent_loads(tmp_path, loops, kind):
    arguments = "train", kind, loops, "--geometry", "lines", "--steps", 1, "--out", tmp_path
    figures = cli(*arguments, "--json").json
    agent = LineAgent((16, 16), 2, model=figures["model"])
    assert np.isfinite(agent.perceive(np.ones((16, len(agent.act())))).mean).all()
    assert cli(*arguments).refused("exists")


def test_two_processes_train_as_one_does(tmp_path, loops, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # threads would add in another order
    common = ["train", "sampler", loops, "--geometry", "lines", "--steps", "3", "--batches", "2"]
    subprocess.run(
        [sys.executable, "-m", "sonoloop", *common, "--out", tmp_path / "one"], check=True
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run([*launch, "-m", "sonoloop", *common, "--out", tmp_path / "two"], check=True)
    one, two = (load_file(tmp_path / name / "sampler.safetensors") for name in ("one", "two"))
    assert one["body.head.weight"].abs().max() > 5e-5
    torch.testing.assert_close(one, two, atol=0, rtol=0)
