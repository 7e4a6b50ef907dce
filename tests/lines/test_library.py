"""The agent inside someone else's program."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import beating

from sonoloop import DiffusionModel, LineAgent, Replay, run

FRAMES = beating(4, (24, 32))
MODELS = ["neural", "kalman", "interpolate", "hold", "diffusion"]


def agent_with(model, **options):
    model = DiffusionModel(samples=2, steps=2) if model == "diffusion" else model
    return LineAgent((24, 32), 4, model=model, **options)


def means(agent, frames=FRAMES):
    return np.array([step.belief.mean for step in run(agent, Replay(frames))])


@pytest.mark.parametrize(("model", "task"), [*((m, None) for m in MODELS), ("neural", "ventricle")])
def test_a_pickled_agent_goes_on_alike_and_a_pickled_belief_samples_alike(model, task):
    agent = agent_with(model, task=task)
    *_, last = run(agent, Replay(FRAMES))
    twin, belief = pickle.loads(pickle.dumps((agent, last.belief)))
    assert np.array_equal(means(twin), means(agent))
    assert np.array_equal(belief.sample(2, seed=1), last.belief.sample(2, seed=1))


@pytest.mark.parametrize("model", MODELS)
def test_writing_to_a_belief_changes_no_later_one(model):
    seen = []
    for step in run(agent_with(model), Replay(FRAMES)):
        belief = step.belief
        seen.append(belief.mean.copy())
        for part in (*vars(belief).values(), *vars(belief.forecast).values(), *belief.measurement):
            if isinstance(part, np.ndarray):
                part[...] = 1
    assert np.array_equal(seen, means(agent_with(model)))


@pytest.mark.parametrize(
    ("model", "task"), [("diffusion", None), ("neural", lambda x: x[5:9].mean())]
)
def test_the_callers_pytorch_settings_change_nothing(model, task):
    expected = means(agent_with(model, task=task))
    with torch.inference_mode():
        assert np.array_equal(means(agent_with(model, task=task)), expected)
    torch.set_default_dtype(torch.float64)
    try:
        assert np.array_equal(means(agent_with(model, task=task)), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_tensor_that_needs_a_gradient_is_a_measurement():
    agent = agent_with("hold")
    lines = agent.act()
    belief = agent.perceive(torch.full((24, 4), 0.25, requires_grad=True))
    assert (belief.mean[:, lines] == 0.25).all()


FORKING = """
import multiprocessing, numpy as np, sonoloop

def work(_=None):
    models = "neural", sonoloop.DiffusionModel(samples=2, steps=1)
    agents = [sonoloop.LineAgent((256, 128), model=model) for model in models]
    return [agent.perceive(np.ones((256, len(agent.act())))).mean.mean() for agent in agents]

here = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert np.allclose(pool.map(work, [0])[0], here, atol=1e-4)
"""


def test_a_forked_worker_runs_after_its_parent_has_used_two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert subprocess.run([sys.executable, "-c", FORKING], timeout=200).returncode == 0


def test_the_agent_imports_no_pytorch_file_reader_or_plotting_library():
    script = (
        "import sys, sonoloop; agent = sonoloop.LineAgent(); agent.act();"
        "agent.perceive([[0.5] * 7] * 112).sample(1); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "av", "pydicom", "h5py", "PIL", "matplotlib", "sonoloop.files"}
