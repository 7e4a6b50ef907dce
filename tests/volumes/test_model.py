"""The volume model and its policies, on the generated heart and against closed forms."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, minimum_filter

import sonoloop
from sonoloop import LineAgent
from sonoloop.acoustics.heart import beating_heart
from sonoloop.lines.choosing.volumes import POLICIES
from sonoloop.lines.models.volume import VolumeModel, kernels
from sonoloop.lines.models.volume.covariance import Covariance, curves_in_time, first_powers

SHAPE, BUDGET = (32, 32, 32), 64


@cache
def heart(rate=20.0, count=24):
    return np.stack(list(beating_heart((32, 48, 48), count, rate)))[:, :, 8:40, 8:40]


def scanned(volumes, noise=0.0, **options):
    agent = LineAgent(volumes.shape[1:], **{"budget": BUDGET, "noise": noise} | options)
    rng, beliefs = np.random.default_rng(0), []
    for volume in volumes:
        columns = volume.reshape(len(volume), -1)[:, agent.act()]
        beliefs.append(agent.perceive(columns + noise * rng.normal(size=columns.shape)))
    return beliefs


def psnr(means, truth):
    means = [getattr(x, "mean") if isinstance(x, sonoloop.LineBelief) else x for x in means]  # noqa: B009
    return float(np.mean(-10 * np.log10(np.square(means - truth).mean((1, 2, 3)) + 1e-12)))


def coverage(beliefs, truth):
    mean, std = (np.array([getattr(b, name) for b in beliefs]) for name in ("mean", "std"))
    return (abs(mean - truth) <= 1.645 * std)[(std > 0) & (mean > 0.05)].mean()


def test_the_solver_agrees_with_lapack(rng):
    factors = rng.normal(size=(5, 12, 20))
    matrices, sides = factors @ factors.mT, rng.normal(size=(5, 12, 3))
    expected = np.linalg.solve(matrices, sides)
    kernels.solve(np.tril(matrices), sides)
    assert sides == pytest.approx(expected)


def test_learning_finds_the_covariance_that_made_the_data(rng):
    sites = rng.integers(0, [12, 12, 4], (16, 40, 3)).astype(np.int32)
    powers, in_time = np.zeros_like(first_powers()), curves_in_time(1 - np.eye(4))
    powers[3, 0], powers[1, 4] = 0.02, 0.005  # a broad, still part, and a fine, fleeting one
    true, noise = Covariance.of((12, 12), powers, in_time), np.full((16, 40), 1e-4)
    values = np.linalg.cholesky(true.among(sites, noise)) @ rng.normal(size=(16, 40, 200))
    learned = Covariance.of((12, 12), first_powers(), in_time)
    for _ in range(60):
        learned = learned.refined(sites, noise, values)
    assert learned.between(sites, sites) == pytest.approx(true.between(sites, sites), abs=1.5e-3)


def test_it_beats_each_baseline_and_is_calibrated():
    beliefs = scanned(heart())
    ours = psnr(beliefs, heart())
    planes = {"group": (32, 1), "budget": 2, "model": "interpolate", "policy": "golden"}
    assert ours > psnr(scanned(heart(), policy="golden"), heart())
    assert ours > psnr(scanned(heart(), policy="random"), heart()) + 0.5
    assert ours > psnr(scanned(heart(), model="hold", policy="sweep"), heart()) + 6
    assert ours > psnr(scanned(heart(), **planes), heart()) + 6
    assert 0.85 < coverage(beliefs, heart()) < 0.95
    last = beliefs[-1]
    assert np.array_equal(last.mean[last.measured], heart()[-1][last.measured])
    assert np.array_equal(last.std == 0, last.measured)
    assert np.median(
        last.sample(30).std(0)[~last.measured] / last.std[~last.measured]
    ) == pytest.approx(1, abs=0.1)


def test_it_forgets_a_scene_that_is_new_in_every_volume(rng):
    scenes = gaussian_filter(rng.normal(size=(10, *SHAPE)), (0, 1, 3, 3)).astype(np.float32)
    scenes = (0.5 + 0.1 * scenes / scenes.std()).clip(0, 1)
    alone = [scanned(scene[None], policy="golden")[0] for scene in scenes[4:]]
    assert psnr(scanned(scenes, policy="golden")[4:], scenes[4:]) > psnr(alone, scenes[4:]) - 0.3


@pytest.mark.parametrize(
    "options", [{}, {"group": 2, "budget": 16}, {"group": (32, 1), "budget": 5}]
)
def test_a_frozen_volume_converges_and_then_thaws(options):
    volumes = np.concatenate([heart()[[0] * 48], heart()[5:15, :, ::-1]])
    beliefs = scanned(volumes, **options)
    assert psnr(beliefs[47:48], volumes[47:48]) > 50
    fresh = scanned(volumes[48:], **options)
    assert psnr(beliefs[53:], volumes[53:]) > psnr(fresh[5:], volumes[53:]) - 1.5


def test_noise_is_averaged_away():
    beliefs = scanned(heart(), 0.05)
    assert psnr(beliefs, heart()) > psnr(scanned(heart()), heart()) - 2.5
    assert 0.83 < coverage(beliefs, heart()) < 0.96
    miss = (beliefs[-1].mean - heart()[-1])[beliefs[-1].measured]
    assert miss.std() < 0.04


def test_hindsight_helps_and_a_lag_of_0_is_live():
    beliefs = scanned(heart())
    measured = [belief.measurement for belief in beliefs]
    assert psnr(sonoloop.review(measured, SHAPE).mean, heart()) > psnr(beliefs, heart()) + 0.7
    assert np.array_equal(sonoloop.review(measured[:5], SHAPE, lag=0).mean[4], beliefs[4].mean)


@pytest.mark.parametrize(
    ("group", "budget", "rounds"), [(1, 36, 1), ((2, 2), 9, 2), ((24, 1), 2, 2)]
)
def test_no_block_waits_longer_than_the_docs_say(rng, group, budget, rounds):
    volumes = np.zeros((100, 8, 24, 24), np.float32)
    volumes[:, :, :5, :5] = rng.random((100, 8, 5, 5))  # all that is uncertain lies in one corner
    waited, longest = np.zeros((24, 24)), 0
    for belief in scanned(volumes, group=group, budget=budget):
        waited += len(belief.lines)
        longest = max(longest, minimum_filter(waited, 3)[1:-1, 1:-1].max())
        waited.flat[belief.lines] = 0
    assert longest <= rounds * 24 * 24


@given(st.data())
def test_any_shape_group_and_dropped_lines_give_a_sound_belief(data):
    shape = data.draw(st.tuples(st.integers(1, 6), st.integers(1, 14), st.integers(1, 14)))
    group = tuple(
        data.draw(st.sampled_from([1, min(2, side), min(3, side), side])) for side in shape[1:]
    )
    budget = data.draw(st.integers(1, (shape[1] // group[0]) * (shape[2] // group[1])))
    model = data.draw(st.sampled_from(["volume", "volume", "interpolate"]))
    noise, level = data.draw(st.sampled_from([0, 0.1])), data.draw(st.sampled_from([0, 1]))
    for policy in POLICIES:
        agent = LineAgent(shape, budget, group=group, policy=policy, model=model, noise=noise)
        rng = np.random.default_rng(0)
        for kept in (0, None, 1, 0, None):
            lines = agent.act()
            assert len(set(lines.tolist())) == budget * group[0] * group[1]
            columns = level * rng.random((shape[0], len(lines[:kept])))
            belief = agent.perceive(columns, lines[:kept])
            assert belief.mean.shape == belief.std.shape == shape
            assert belief.mean.dtype == belief.std.dtype == np.float32
            assert (abs(belief.mean - 0.5) <= 0.5).all() and (belief.std < 0.7).all()


def test_an_agent_pickles_in_the_middle_of_an_exam():
    agent, volumes = LineAgent(SHAPE, BUDGET), heart().reshape(24, 32, -1)
    agent.perceive(volumes[0][:, agent.act()]).mean[:] = 0
    twins = agent, pickle.loads(pickle.dumps(agent))
    first, second = (twin.perceive(volumes[1][:, twin.act()]) for twin in twins)
    assert np.array_equal(first.mean, second.mean)
    assert np.array_equal(first.mean, scanned(heart()[:2])[1].mean)


def test_interpolation_is_straight_between_planes():
    belief = scanned(heart()[:1], group=(32, 1), budget=4, model="interpolate", policy="golden")[0]
    planes = np.unique(belief.lines % 32)
    expected = np.apply_along_axis(lambda x: np.interp(range(32), planes, x[planes]), 2, heart()[0])
    assert belief.mean == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("device", ["cpu:0", "cuda"])
def test_pytorch_gives_the_same_volumes(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    ours, theirs = (
        scanned(heart()[:6], policy="golden", model=VolumeModel(name))[-1]
        for name in ("cpu", device)
    )
    assert theirs.mean == pytest.approx(ours.mean, abs=1e-3)
    assert theirs.std == pytest.approx(ours.std, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "lines", "planes"), [("valve", 27.5, 26.3), ("fetal", 31.8, 32.5)]
)
def test_real_hearts(data, name, lines, planes):
    volumes = np.load(data / f"volumes/{name}.npz")["volumes"] / np.float32(255)
    beliefs = scanned(volumes, budget=144)
    assert psnr(beliefs, volumes) > max(
        lines, psnr(scanned(volumes, budget=144, policy="golden"), volumes)
    )
    assert 0.85 < coverage(beliefs, volumes) < 0.95
    assert psnr(scanned(volumes, budget=8, group=(48, 1)), volumes) > planes
