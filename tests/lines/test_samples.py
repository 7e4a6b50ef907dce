import numpy as np
import pytest
from support import beating, cli, screen

import sonoloop
from sonoloop import DiffusionModel, Forecast, InputError, LineAgent, Replay
from sonoloop.lines.choosing.policies import POLICIES
from sonoloop.lines.evaluation.metrics import gaussian_crps
from sonoloop.lines.evaluation.replay import errors
from sonoloop.lines.models.diffusion import GUIDES
from sonoloop.lines.training.sampler import sample_crps


def beliefs(agent, frames):
    return [step.belief for step in sonoloop.run(agent, Replay(frames))]


@pytest.mark.parametrize("guidance", GUIDES)
def test_the_diffusion_agent_reconstructs_and_repeats(guidance):
    frames = beating(4, (40, 64))
    agent = LineAgent((40, 64), 8, model=DiffusionModel(samples=3, guidance=guidance))
    belief = beliefs(agent, frames)[-1]
    assert errors(belief.mean, frames[-1])["mae"] < 0.6 * abs(frames[-1] - frames.mean()).mean()
    assert np.array_equal(belief.mean[:, belief.lines], frames[-1][:, belief.lines])
    samples = belief.sample(3)
    np.testing.assert_allclose(samples.mean(0), belief.mean, atol=1e-6)
    assert sum(np.array_equal(sample, belief.likeliest) for sample in samples) == 1
    agent.reset()
    assert np.array_equal(beliefs(agent, frames)[-1].mean, belief.mean)


def test_guidance_that_overshoots_does_not_diverge():
    model = DiffusionModel(samples=2, warm=6, steps=30)
    model.prior.body.head.weight *= 30  # a prior that guidance throws about
    belief = beliefs(LineAgent((24, 32), 4, model=model), beating(3, (24, 32)))[-1]
    assert np.isfinite(belief.mean).all() and np.isfinite(belief.std).all()


@pytest.mark.parametrize("options", [{"samples": 1}, {"frames": 5}, {"solver": "euler"}])
def test_bad_diffusion_settings_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DiffusionModel(**options)


@pytest.mark.parametrize("policy", ["information", "logdet", "pixelwise", "mixture", "reweighting"])
def test_each_policy_visits_both_uncertain_places(policy, rng):
    spread = np.full(112, 0.001)
    spread[9:12], spread[30] = 0.1, 0.08
    group = np.r_[0:9, 9, 9, 9, 12:112]  # lines 9 to 11 say the same

    def draw(n, rng):
        return spread * rng.normal(size=(n, 20, 112))[..., group]

    covariance = np.outer(spread, spread) * (group[:, None] == group)
    forecast = Forecast(0, np.zeros((20, 112)), np.tile(spread**2, (20, 1)), covariance, draw)
    picks = POLICIES[policy](forecast, 3 if policy == "reweighting" else 2, rng)
    assert {9, 30} <= set(group[picks])


def test_samples_have_the_beliefs_spread_and_a_fixed_seed_steadies_them():
    run = beliefs(LineAgent(), beating(12))[6:]
    spread = run[-1].sample(20).std(0, ddof=1).mean()
    assert spread == pytest.approx(run[-1].std.mean(), rel=0.25)
    free, steady = (np.stack([b.sample(1, s)[0] - b.mean for b in run]) for s in (None, 0))
    assert abs(np.diff(steady, axis=0)).mean() < 0.6 * abs(np.diff(free, axis=0)).mean()


def test_both_forms_of_crps_agree(rng):
    estimate = sample_crps(rng.normal(1, 2, (3, 200_000)), 0.0).mean()
    assert estimate == pytest.approx(gaussian_crps(np.array(1.0), np.array(2.0)), rel=0.01)


@pytest.mark.parametrize(
    "options", [("--show", "sample"), ("--model", "diffusion", "--samples", 2)]
)
def test_scan_can_show_a_sample(tmp_path, options):
    np.save(path := tmp_path / "loop.npy", screen(frames=2))
    result = cli("scan", path, "--shape", 32, 48, *options, "--out", tmp_path, "--json")
    assert result.json["psnr"] > 15
