"""Model files that commit 3c752b9 wrote give the results that it gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from sonoloop import LineAgent
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.lines.models.sampler import Sampler

RECORDED = Path(__file__).with_name("format-1.json")  # layers, and that commit's results
SHAPE = (9, 14)


def seeded_file(kind, folder):
    recorded, rng = json.loads(RECORDED.read_text())[kind], np.random.default_rng(0)
    weights = {}
    for name, shape in recorded["layers"].items():
        usual = {"log_power": -6.5, "memory": 2.0, "level": 0.2}.get(name.split(".")[-1], 0.0)
        weights[name] = np.array(usual + 0.03 * rng.standard_normal(shape), np.float16)
    header = {"format": 1, "kind": kind, "settings": recorded["settings"]}
    save_file(weights, path := folder / f"{kind}.safetensors", {"sonoloop": json.dumps(header)})
    return path


def last_belief(path):
    agent, rng = LineAgent(SHAPE, model=path), np.random.default_rng(1)
    for count in (3, 1, 0, 5, 2):
        agent.act()
        lines = rng.choice(SHAPE[1], count, replace=False)
        belief = agent.perceive(rng.uniform(0.2, 0.4, (SHAPE[0], count)), lines)
    return belief


def drawn(sampler):
    mean, std = np.random.default_rng(2).random((2, *SHAPE), np.float32)
    return sampler.draw(mean, std / 10, 1, np.random.default_rng(3))


@pytest.mark.parametrize("kind", ["neural", "kalman"])
def test_a_filter_gives_the_same_belief_for_the_same_lines(kind, tmp_path):
    belief, recorded = last_belief(seeded_file(kind, tmp_path)), json.loads(RECORDED.read_text())
    np.testing.assert_allclose([belief.mean, belief.std], recorded[kind]["result"], atol=2e-5)


def test_a_sampler_draws_the_same_frame(tmp_path):
    frames, recorded = drawn(Sampler(seeded_file("sampler", tmp_path))), RECORDED.read_text()
    np.testing.assert_allclose(frames, json.loads(recorded)["sampler"]["result"], atol=2e-5)


def test_a_filter_runs_on_the_cpu_whatever_device_is_named(tmp_path):
    assert NeuralModel(seeded_file("neural", tmp_path), "cuda").network.device == "cpu"
