import numpy as np
import pytest
from support import beating, cli

pytest.importorskip("torch")

import torch

from sonoloop import dehaze_rf
from sonoloop.files.rf import read_rf
from sonoloop.haze.rf import PEAK, log_envelope, standardise
from sonoloop.haze.rf_priors import FRESH, RFPriors, compand, expand
from sonoloop.haze.training import simulate
from sonoloop.inference.diffusion import ddim, diffuse, noise_levels
from sonoloop.inference.separation import joint, tiled


def scene(rng, shape=(192, 64), level=-24):
    clean = simulate.tissue(10 ** (4 * (beating(1, shape)[0] - 1)), rng)
    return clean, clean + simulate.haze(shape, level, rng)


def error(rf, clean):
    peak = np.percentile(abs(clean), PEAK)
    return np.mean((log_envelope(rf, peak) - log_envelope(clean, peak)) ** 2)


def test_with_gaussian_priors_the_sampler_approaches_the_closed_form_split(rng):
    tissue, haze = torch.tensor([1.0, 0.2, 2.0]), torch.tensor([0.25, 1.0, 2.0])
    y = torch.tensor([1.0, -2.0, 0.7])
    priors = (lambda x, sigma, v=v: x * v / (v + sigma**2) for v in (tissue, haze))
    denoise, misses = joint(*priors, torch.add, y), []
    for steps in (10, 60, 1500):
        levels = noise_levels(steps, 5, 0.01)
        x, h = ddim(denoise, diffuse(torch.zeros(2, 2000, 3), 5, rng), levels, rng, FRESH)
        torch.testing.assert_close(x + h, y.expand_as(x))
        misses.append((x.mean(0) - y * tissue / (tissue + haze)).norm() / y.norm())
    assert misses[0] > misses[1] > misses[2] < 0.03


def test_companding_inverts():
    x = torch.linspace(-2, 2, 99)
    torch.testing.assert_close(expand(compand(x)), x)
    assert compand(torch.tensor(1.0)) == pytest.approx(1)


@pytest.mark.parametrize("shape", [(5, 9), (33, 32), (100, 71)])
def test_patches_blend_without_seams(shape, rng):
    x = torch.from_numpy(rng.normal(size=(1, 1, *shape)))
    torch.testing.assert_close(tiled(lambda x, sigma: sigma * x, 32, 8)(x, 3), 3 * x)
    offsets = iter(rng.random(99))
    stepped = tiled(lambda x, sigma: 0 * x + next(offsets), 32, 8)(x, 1)
    assert max(stepped.diff(dim=axis).abs().max() for axis in (2, 3)) < 0.3


@pytest.mark.parametrize("carrier", [0.06, 0.13, 0.25])
def test_any_sampling_rate_is_brought_to_the_priors(carrier):
    echo = np.hanning(800) * np.sin(2 * np.pi * carrier * np.arange(800))
    rf, _ = standardise(echo[:, None] + 3)
    assert abs(np.fft.rfft(rf[:, 0])).argmax() / len(rf) == pytest.approx(0.25, rel=0.15)


def test_haze_is_removed_and_the_parts_sum_to_the_whole(rng):
    clean, hazy = scene(rng)
    tissue, haze = dehaze_rf(1000 * hazy)
    np.testing.assert_allclose(tissue + haze, 1000 * hazy, atol=1e-3)
    assert error(tissue / 1000, clean) < 0.6 * error(hazy, clean)
    assert np.array_equal(dehaze_rf(hazy, 0)[0], hazy.astype(np.float32))
    assert not dehaze_rf(0 * hazy)[0].any()


@pytest.mark.parametrize("level", [-45, -39, -33, -21])
def test_the_result_is_no_worse_than_its_first_guess(level, rng):
    clean, hazy = scene(rng, (384, 64), level)
    standard = standardise(hazy)[0]
    peak = np.percentile(abs(standard), PEAK)
    guess = peak * RFPriors.load().find_haze(standard / peak, 1, 0, rng)[0]
    assert error(dehaze_rf(hazy)[0], clean) <= error(hazy - guess, clean)


@pytest.mark.parametrize("strength", [0.1, 2])
def test_overwhelming_haze_and_a_spike_give_finite_parts(strength, rng):
    rf = scene(rng)[1] + simulate.haze((192, 64), -6, rng)
    rf[50, 9] = 1000
    assert abs(dehaze_rf(rf, strength)[1]).max() < 2000


def test_clean_tissue_is_nearly_left_alone(rng):
    clean = simulate.rough_tissue(np.ones((192, 64)), rng)
    assert dehaze_rf(clean)[1].std() < 0.1 * clean.std()


def test_the_commands_take_a_users_rf(tmp_path, rng):
    for name in ("a", "b"):
        np.save(tmp_path / f"{name}.npy", (3000 * scene(rng, (96, 48))[1].T).astype(np.int16))
    files = tmp_path / "a.npy", tmp_path / "b.npy"
    trained = cli(
        "train", "haze-rf", *files, "--haze", files[0], "--steps", 1, "--out", tmp_path, "--json"
    )
    result = cli("dehaze", files[0], "--model", trained.json["model"], "--out", tmp_path, "--json")
    assert result.json["kind"] == "rf"
    whole = np.load(tmp_path / "dehazed.npy") + np.load(tmp_path / "haze.npy")
    np.testing.assert_allclose(whole[0], np.load(files[0]).T, atol=0.01)
    np.save(files[1], rng.normal(size=(64, 70)))
    assert cli("dehaze", files[1], "--out", tmp_path / "b").refused("--axes")


@pytest.mark.parametrize("name", ["MouseLiverRF", "EyeRoundOverChuck_5.0MHz_20V"])
def test_real_rf_with_added_haze_moves_closer_to_the_original(data, name, rng):
    clean = standardise(read_rf(data / f"rf/{name}.mha")[0])[0][:768, :96]
    hazy = clean + np.percentile(abs(clean), PEAK) * simulate.haze(clean.shape, -24, rng)
    assert error(dehaze_rf(hazy)[0], clean) < error(hazy, clean)
