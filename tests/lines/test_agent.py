import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import beating

import sonoloop
from sonoloop import InputError, LineAgent, Replay, TurnError
from sonoloop.lines.choosing.policies import POLICIES
from sonoloop.lines.evaluation.replay import errors

MODELS = ["neural", "kalman", "interpolate"]


def means(agent, frames):
    return np.stack([step.belief.mean for step in sonoloop.run(agent, Replay(frames))])


@given(st.sampled_from(MODELS), st.sampled_from(list(POLICIES)), st.data())
def test_any_shape_and_budget_gives_a_sound_belief(model, policy, data):
    shape = data.draw(st.tuples(st.integers(1, 30), st.integers(1, 30)))
    budget = data.draw(st.integers(1, shape[1]))
    agent = LineAgent(shape, budget, model=model, policy=policy)
    for frame in beating(3, shape):
        lines = agent.act()
        belief = agent.perceive(frame[:, lines])
        assert len(set(lines)) == budget
        assert belief.mean.shape == belief.std.shape == shape
        assert belief.mean.dtype == belief.std.dtype == np.float32
        assert 0 <= belief.mean.min() <= belief.mean.max() <= 1
        assert np.array_equal(belief.mean[:, lines], frame[:, lines])
        assert np.array_equal(belief.std == 0, belief.measured)
    samples = belief.sample(2)
    assert np.isfinite(samples).all()
    assert (samples[..., lines] == frame[:, lines]).all()


@pytest.mark.parametrize("model", MODELS)
def test_lines_that_were_not_fired_change_nothing(model, rng):
    frames = beating(6, (40, 48))
    steps = list(sonoloop.run(LineAgent((40, 48), 4, model=model), Replay(frames)))
    fired = np.stack([step.belief.measured for step in steps])
    altered = np.where(fired, frames, rng.random(frames.shape, np.float32))
    again = means(LineAgent((40, 48), 4, model=model), altered)
    assert np.array_equal(again, [step.belief.mean for step in steps])


def test_the_seed_alone_decides_the_run():
    frames = beating(5, (32, 32))
    agent = LineAgent((32, 32), 3, policy="random", seed=4)
    first = means(agent, frames)
    agent.reset()
    for step, mean in zip(sonoloop.run(agent, Replay(frames)), first, strict=True):
        step.belief.sample(2)
        assert np.array_equal(step.belief.mean, mean)
    assert not np.array_equal(first, means(LineAgent((32, 32), 3, policy="random", seed=5), frames))


@pytest.mark.parametrize(
    ("columns", "lines", "cause"),
    [
        (np.zeros((3, 16)), None, "shape"),
        (np.full((16, 3), np.nan), None, "NaN"),
        (np.full((16, 3), 1.5), None, r"\[0, 1\]"),
        (np.full((16, 3), -0.1), None, r"\[0, 1\]"),
        (np.zeros((16, 3), complex), None, "real"),
        (np.zeros((16, 2)), [4, 16], "from 0 to 15"),
        (np.zeros((16, 1)), [1.5], "whole"),
    ],
)
def test_a_bad_measurement_is_refused_and_leaves_the_agent_as_it_was(columns, lines, cause):
    frames = beating(3, (16, 16))
    agent = LineAgent((16, 16), 3)
    for frame, expected in zip(frames, means(LineAgent((16, 16), 3), frames), strict=True):
        with pytest.raises(TurnError, match="act"):
            agent.perceive(frame[:, :3])
        asked = agent.act()
        with pytest.raises(InputError, match=cause):
            agent.perceive(columns, lines)
        assert np.array_equal(agent.act(), asked)
        assert np.array_equal(agent.perceive(frame[:, asked]).mean, expected)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("arrived", [[], [9], [12, 2, 7, 3]])
def test_the_scanner_may_drop_or_change_lines(model, arrived):
    agent, frame = LineAgent((16, 16), 3, model=model), beating(1, (16, 16))[0]
    agent.act()
    belief = agent.perceive(frame[:, arrived], lines=arrived)
    assert np.array_equal(belief.mean[:, arrived], frame[:, arrived])
    assert belief.measured[0].sum() == len(arrived)
    assert np.isfinite(belief.std).all()
    assert len(agent.act()) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 113}, "budget"),
        ({"budget": 2.5}, "budget"),
        ({"shape": (0, 4)}, "shape"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"model": "nueral"}, "neural, kalman"),
        ({"model": "absent.safetensors"}, "missing"),
        ({"policy": "best"}, "information"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        LineAgent(**options)


def test_a_users_own_policy_is_followed():
    agent = LineAgent((8, 8), 2, policy=lambda forecast, budget, rng: [forecast.frame, 7])
    steps = sonoloop.run(agent, Replay(beating(5, (8, 8))), steps=3)
    assert [step.action.tolist() for step in steps] == [[0, 7], [1, 7], [2, 7]]


def test_interpolation_is_numpys():
    agent, frame = LineAgent((8, 40), 5, model="interpolate"), beating(1, (8, 40))[0]
    lines = agent.act()
    expected = [np.interp(range(40), lines, row[lines]) for row in frame]
    np.testing.assert_allclose(agent.perceive(frame[:, lines]).mean, expected, atol=1e-6)


def test_it_recovers_from_a_cut_within_ten_frames():
    first, second = beating(30, seed=1), beating(14, seed=2)[:, ::-1]
    after = means(LineAgent(), np.concatenate([first, second]))[39:]
    fresh = means(LineAgent(), second)[9:]
    assert errors(after, second[9:])["psnr"] > errors(fresh, second[9:])["psnr"] - 1


@pytest.mark.parametrize("model", ["neural", "kalman"])
def test_a_long_run_does_not_drift(model):
    period = beating(25, (32, 48))
    result = means(LineAgent((32, 48), 4, model=model), np.tile(period, (60, 1, 1)))
    early, late = (
        errors(x.reshape(-1, *period.shape), period) for x in (result[100:300], result[-200:])
    )
    assert late["psnr"] > early["psnr"] - 0.3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu():
    frames = beating(5)
    cpu, cuda = (means(LineAgent(policy="golden", device=d), frames) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, atol=1e-2)
