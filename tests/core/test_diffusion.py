"""Analytic priors stand in for the network, so every moment has a closed form."""

import numpy as np
import pytest
import torch

from sonoloop.inference import guidance
from sonoloop.inference.diffusion import (
    SOLVERS,
    diffuse,
    dpm_solver,
    noise_levels,
    score,
    score_matching_loss,
)

MEAN = torch.tensor([1.0, -2.0, 0.5])
COVARIANCE = torch.tensor([[1.0, 0.6, 0.2], [0.6, 1.5, -0.4], [0.2, -0.4, 0.7]])
A, Y, NOISE = torch.tensor([[1.0, 0.5, 0.0]]), torch.tensor([1.5]), 0.3**2
OPERATOR = guidance.Linear(lambda x: x @ A.T, lambda y: y @ torch.linalg.pinv(A).T)
CENTRES, SHARES, WIDTH = torch.tensor([-1.0, 3.0]), torch.tensor([0.3, 0.7]), 0.5
STEPS = {"sde": 200, "ddim": 200, "dpm": 40}


def shrinkage(sigma):
    return COVARIANCE @ torch.linalg.inv(COVARIANCE + sigma**2 * torch.eye(3))


def gaussian(x, sigma):
    return MEAN + (x - MEAN) @ shrinkage(sigma)


def mixture(x, sigma):
    variance = WIDTH**2 + sigma**2
    blame = (SHARES.log() - (x - CENTRES) ** 2 / (2 * variance)).softmax(1)
    return (blame * (CENTRES + (x - CENTRES) * WIDTH**2 / variance)).sum(1, keepdim=True)


def draw(solver, denoise, size=3):
    rng, levels = np.random.default_rng(0), noise_levels(STEPS[solver], 200, 0.01)
    return SOLVERS[solver](denoise, diffuse(torch.zeros(20_000, size), 200, rng), levels, rng)


def misfit(samples, mean, covariance):
    """The relative errors of the mean and of the covariance."""
    return (
        float((samples.mean(0) - mean).norm() / mean.norm()),
        float((samples.T.cov() - covariance).norm() / covariance.norm()),
    )


def posterior():
    gain = COVARIANCE @ A.T / (A @ COVARIANCE @ A.T + NOISE)
    return MEAN + gain @ (Y - A @ MEAN), COVARIANCE - gain @ A @ COVARIANCE


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_recovers_the_priors_moments(solver):
    assert max(misfit(draw(solver, gaussian), MEAN, COVARIANCE)) < 0.05
    samples, mean = draw(solver, mixture, 1), SHARES @ CENTRES
    assert max(misfit(samples, mean, SHARES @ (CENTRES - mean) ** 2 + WIDTH**2)) < 0.05
    assert (samples < 1).float().mean() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_pseudo_inverse_guidance_with_the_exact_covariance_recovers_the_posterior(solver):
    def solve(residual, sigma):
        return residual / (A @ (sigma**2 * shrinkage(sigma)) @ A.T + NOISE)

    guided = guidance.pseudo_inverse(gaussian, OPERATOR, Y, solve=solve)
    assert max(misfit(draw(solver, guided), *posterior())) < 0.05


def test_dps_is_biased_by_as_much_as_the_manual_says():
    samples = draw("sde", guidance.dps(gaussian, OPERATOR.apply, Y, lambda sigma: NOISE))
    mean, covariance = posterior()
    kept = float((samples @ A.T).var() / (A @ covariance @ A.T))
    assert misfit(samples, mean, covariance)[0] == pytest.approx(0.10, abs=0.02)
    assert kept == pytest.approx(0.49, abs=0.03)


def test_dps_follows_a_nonlinear_measurement():
    guided = guidance.dps(mixture, torch.tanh, torch.tensor(-0.8), lambda sigma: 0.05)
    assert (draw("sde", guided, 1) < 1).float().mean() > 0.95


@pytest.mark.parametrize("guide", [guidance.projection, guidance.pseudo_inverse])
def test_exact_measurements_are_met(guide):
    assert (draw("ddim", guide(gaussian, OPERATOR, Y)) @ A.T - Y).abs().max() < 0.02


def test_a_warm_start_keeps_the_distribution_and_remembers_the_sample():
    before, rng = draw("dpm", gaussian), np.random.default_rng(1)
    after = dpm_solver(gaussian, diffuse(before, 0.5, rng), noise_levels(12, 0.5, 0.01), rng)
    assert max(misfit(after, MEAN, COVARIANCE)) < 0.05
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] > 0.8


def test_tweedies_formula_gives_the_score():
    x = torch.tensor([[0.3, 1.0, -1.0]], requires_grad=True)
    density = torch.distributions.MultivariateNormal(MEAN, COVARIANCE + 0.49 * torch.eye(3))
    torch.testing.assert_close(
        score(gaussian, x, 0.7), torch.autograd.grad(density.log_prob(x), x)[0]
    )


def test_score_matching_is_least_for_the_true_denoiser():
    torch.manual_seed(0)
    clean, sigma = 2 * torch.randn(50_000, 1), torch.full((50_000,), 1.0)
    low, best, high = (
        score_matching_loss(lambda x, _, g=gain: g * x, clean, sigma, 2) for gain in (0.7, 0.8, 0.9)
    )
    assert best == pytest.approx(1, rel=0.02)
    assert best < min(low, high)


def test_the_fast_solver_matches_diffusers(rng):
    from diffusers import EDMDPMSolverMultistepScheduler

    theirs = EDMDPMSolverMultistepScheduler(sigma_min=0.01, sigma_max=20, sigma_data=1)
    theirs.set_timesteps(16)
    x = start = diffuse(torch.zeros(5, 3), 20, rng)
    for time, sigma in zip(theirs.timesteps, theirs.sigmas.tolist(), strict=False):
        skip, out = 1 / (1 + sigma**2), sigma / (1 + sigma**2) ** 0.5
        x = theirs.step((gaussian(x, sigma) - skip * x) / out, time, x).prev_sample
    ours = dpm_solver(gaussian, start, noise_levels(16, 20, 0.01), rng)
    torch.testing.assert_close(ours, x, atol=1e-4, rtol=1e-4)
