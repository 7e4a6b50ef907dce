import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoloop import InputError
from sonoloop.inference import particles


class Walk:
    def __init__(self, offset=0.0):
        self.offset = offset

    def initial(self, count, rng):
        return rng.normal(size=count)

    def transition(self, states, rng):
        return 0.9 * states + 0.5 * rng.normal(size=len(states))

    def log_likelihood(self, states, y):
        return self.offset - 0.5 * (y - states) ** 2 / 0.4


@pytest.mark.parametrize("offset", [0, -1e6])
def test_it_agrees_with_the_kalman_filter_however_small_the_likelihoods(offset, rng):
    model, mean, variance = Walk(offset), 0.0, 1.0
    cloud = particles.start(model, 50_000, rng)
    for y in np.sin(np.arange(25) / 2):
        cloud = particles.update(model, cloud, y)
        gain = variance / (variance + 0.4)
        mean, variance = mean + gain * (y - mean), (1 - gain) * variance
        assert (cloud.mean, cloud.std) == pytest.approx((mean, variance**0.5), abs=0.015)
        np.testing.assert_allclose(np.exp(cloud.log_weights), cloud.weights)
        cloud = particles.predict(model, cloud, rng)
        mean, variance = 0.9 * mean, 0.81 * variance + 0.25


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 90))
def test_resampling_gives_each_particle_its_share_to_within_one(seed, n, count):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(n, 0.3))
    chosen = particles.systematic(weights, count, rng)
    assert len(chosen) == count
    assert abs(np.bincount(chosen, minlength=n) - count * weights).max() < 1


def test_an_impossible_observation_is_an_error(rng):
    with pytest.raises(InputError, match="likelihood"):
        particles.update(Walk(-np.inf), particles.start(Walk(), 9, rng), 0.0)
