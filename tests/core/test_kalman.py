from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beating

from sonoloop import LineAgent
from sonoloop.information.greedy import reduce_variance
from sonoloop.lines.models.kalman import ROUNDING


def random_covariance(rng, n):
    factor = rng.normal(size=(n, n + 2))
    return factor @ factor.T / n


def test_the_filter_equals_conditioning_the_joint_gaussian_of_all_frames():
    width, frames = 12, beating(5, (6, 12))
    agent = LineAgent((6, width), 3, model="kalman", policy="random")
    seen = []
    for time, frame in enumerate(frames):
        lines = agent.act()
        belief = agent.perceive(frame[:, lines])
        seen += [(time, line) for line in lines]

    prior = agent.model.start((6, width), None)[0].prior
    stationary = prior.stationary.astype(float)
    slow, fast = stationary[:width, :width], stationary[width:, width:]
    decays, level = prior.decay[[0, -1]].astype(float), float(prior.level)
    lag = abs(np.subtract.outer(range(5), range(5)))
    joint = np.kron(decays[0] ** lag, slow) + np.kron(decays[1] ** lag, fast)
    index = [time * width + line for time, line in seen]
    gain = np.linalg.solve(
        joint[np.ix_(index, index)] + ROUNDING * np.eye(15), joint[index, -width:]
    )
    values = np.stack([frames[time][:, line] for time, line in seen], 1)
    np.testing.assert_allclose(belief.mean, ((values - level) @ gain + level).clip(0, 1), atol=2e-4)
    variance = (joint[-width:, -width:] - joint[-width:, index] @ gain).diagonal()
    ratio = (belief.std**2 / variance)[:, ~belief.measured[0]]
    np.testing.assert_allclose(ratio, np.broadcast_to(ratio[:, :1], ratio.shape), rtol=2e-3)


def remaining(covariance, weight, picks):
    picks = list(picks)
    explained = covariance[:, picks] @ np.linalg.solve(
        covariance[np.ix_(picks, picks)], covariance[picks]
    )
    return np.trace((np.diag(weight) if weight.ndim == 1 else weight) @ (covariance - explained))


@given(st.integers(0, 10**6), st.integers(2, 8), st.booleans())
def test_each_greedy_pick_is_the_best_given_the_earlier_ones(seed, n, signed):
    rng = np.random.default_rng(seed)
    covariance = random_covariance(rng, n)
    weight = random_covariance(rng, n) / n if signed else rng.uniform(0.1, 1, n)
    picks = reduce_variance(covariance, weight, n).tolist()
    assert sorted(picks) == list(range(n))
    for count in range(1, n):
        done = picks[: count - 1]
        best = min(remaining(covariance, weight, [*done, j]) for j in picks[count - 1 :])
        assert remaining(covariance, weight, picks[:count]) == pytest.approx(best, abs=1e-3)


def test_greedy_sets_come_close_to_the_best_of_all_sets(rng):
    for _ in range(20):
        covariance, weight = random_covariance(rng, 8), np.ones(8)
        best = min(remaining(covariance, weight, c) for c in combinations(range(8), 3))
        found = remaining(covariance, weight, reduce_variance(covariance, weight, 3))
        assert covariance.trace() - found > 0.85 * (covariance.trace() - best)
