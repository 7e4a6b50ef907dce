import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sonoloop.information import entropy

MODELS = [
    entropy.gaussian_entropy,
    entropy.pixelwise_entropy,
    entropy.mixture_entropy,
    entropy.pixelwise_mixture_entropy,
]


@given(st.integers(0, 999), st.integers(2, 12), st.integers(2, 12), st.floats(0.01, 4))
def test_gaussian_entropies_match_scipy_with_more_or_fewer_samples_than_pixels(seed, n, d, noise):
    samples = np.random.default_rng(seed).normal(size=(n, d))
    covariance = np.cov(samples.T) + noise * np.eye(d)
    full = stats.multivariate_normal(cov=covariance).entropy()
    apart = stats.norm(scale=covariance.diagonal() ** 0.5).entropy().sum()
    assert entropy.gaussian_entropy(samples, noise) == pytest.approx(full)
    assert entropy.pixelwise_entropy(samples, noise) == pytest.approx(apart)


def test_the_mixture_meets_its_limits(rng):
    one = stats.multivariate_normal(cov=0.5 * np.eye(3)).entropy()
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    assert entropy.conditional_entropy(0.5, 3) == pytest.approx(one)
    assert entropy.mixture_entropy(np.ones((4, 3)), 0.5, weights) == pytest.approx(one)
    far = 100 * rng.normal(size=(4, 3))
    assert entropy.mixture_entropy(far, 0.5, weights) == pytest.approx(one + stats.entropy(weights))
    assert entropy.mixture_entropy(far, 0.5) == pytest.approx(one + np.log(4))


@pytest.mark.parametrize("model", MODELS)
def test_a_noisier_action_has_more_entropy_but_teaches_less(model, rng):
    samples, noise = np.tile(rng.normal(size=(8, 3)), (2, 1, 1)), np.array([0.5, 5.0])
    assert np.diff(model(samples, noise)) > 0
    quiet, loud = entropy.information_gain(model, samples, noise)
    assert quiet > loud > 0
