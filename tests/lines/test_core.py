"""Measurements, actions and specifications, and the conventional scanner built from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from skimage.metrics import structural_similarity
from support import beating

from sonoloop import InputError, LineAgent, Replay, run
from sonoloop.lines.actions import Actions
from sonoloop.lines.evaluation.metrics import gaussian_crps, similarity
from sonoloop.lines.measurement import measurement_of


def test_a_line_that_arrives_twice_is_weighted_by_its_precision():
    lines, columns, variance = measurement_of((1, 9), [5, 2, 5], [[0.2, 0.9, 0.7]], [0.1, 0.3, 0.2])
    assert lines.tolist() == [2, 5]
    np.testing.assert_allclose(columns, [[0.9, (0.2 * 100 + 0.7 * 25) / 125]], rtol=1e-6)
    np.testing.assert_allclose(variance, [[0.09, 1 / 125]], rtol=1e-6)
    assert measurement_of((1, 9), [5, 5], [[0.2, 0.4]]).columns == pytest.approx(0.3)


def test_noise_may_carry_a_value_out_of_range_but_not_far():
    assert measurement_of((1, 9), [5], [[-0.1]], 0.05).columns == 0
    for columns, noise in (([[-0.1]], 0), ([[255]], 0.05), ([[0.5]], -1), ([[0.5]], [1, 1])):
        with pytest.raises(InputError):
            measurement_of((1, 9), [5], columns, noise)


@given(st.data())
def test_any_aims_become_whole_blocks_that_do_not_overlap(data):
    lateral = data.draw(st.lists(st.integers(1, 13), min_size=1, max_size=2))
    actions = Actions(tuple(lateral), tuple(data.draw(st.integers(1, side)) for side in lateral))
    every = st.integers(0, np.prod(lateral) - 1)
    aims = data.draw(st.lists(every, min_size=1, max_size=actions.most, unique=True))
    left = np.zeros(lateral, bool)
    left.flat[actions.fire(np.array(aims))] = True
    for _ in aims:
        corner = np.unravel_index(left.argmax(), lateral)
        block = left[tuple(slice(at, at + n) for at, n in zip(corner, actions.group, strict=True))]
        assert block.sum() == actions.lines_each
        block[...] = False
    assert not left.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 2.5}, "budget must be a whole number, not a number"),
        ({"group": 4, "budget": 29}, "budget must be from 1 to 28, not 29"),
        ({"group": (2, 2)}, "group .* does not fit"),
        ({"noise": float("nan")}, "noise must be a number"),
        ({"shape": (8192, 2048)}, "past the limit"),
        ({"policy": "os:system"}, "unknown policy"),
    ],
)
def test_a_bad_setting_is_named_in_plain_words(settings, message):
    with pytest.raises(InputError, match=message):
        LineAgent(**settings)


def test_a_refused_change_leaves_the_agent_as_it_was():
    agent = LineAgent(mean_budget=5, model="hold")
    with pytest.raises(InputError, match="unknown policy"):
        agent.configure(budget=3, policy="mine:policy")
    agent.configure(policy="golden")
    assert (agent.spec.mean_budget, agent.spec.budget, agent.spec.policy) == (5, None, "golden")


@pytest.mark.parametrize(("budget", "group"), [(5, 1), (2, 4)])
def test_hold_with_sweep_is_a_conventional_scanner(budget, group):
    frames, shown, each = beating(9, (8, 24)), np.zeros((8, 24), np.float32), budget * group
    agent = LineAgent((8, 24), budget, group=group, model="hold", policy="sweep")
    for number, (frame, step) in enumerate(zip(frames, run(agent, Replay(frames)), strict=False)):
        lines = np.arange(number * each, (number + 1) * each) % 24
        shown[:, lines] = frame[:, lines]
        assert np.array_equal(step.belief.mean, shown)
        assert np.array_equal(step.belief.std == 0, step.belief.measured)


@pytest.mark.parametrize("shape", [(30, 40), (12, 14, 16)])
def test_ssim_is_scikit_images(shape, rng):
    truth = rng.random(shape)
    image = (truth + 0.2 * rng.normal(size=shape)).clip(0, 1)
    local = structural_similarity(image, truth, win_size=7, data_range=1, full=True)[1]
    assert similarity(image, truth) == pytest.approx(local.mean())


def test_crps_is_the_integral_that_defines_it():
    below = integrate.quad(lambda x: stats.norm.cdf(x, 0.3, 0.2) ** 2, -9, 0)[0]
    above = integrate.quad(lambda x: stats.norm.sf(x, 0.3, 0.2) ** 2, 0, 9)[0]
    assert gaussian_crps(np.array(0.3), np.array(0.2)) == pytest.approx(below + above)
