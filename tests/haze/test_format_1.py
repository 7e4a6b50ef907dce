"""Model files of format 1 give the results that release 3c752b9 gave, which are recorded here."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import sonoloop
from sonoloop.acoustics.geometry import Sector

pytest.importorskip("torch")

FAN = Sector(x=75, y=2, near=6, far=165, left=-26, right=26)
DOWN, ACROSS, TIME = np.arange(170)[:, None], np.arange(150), np.arange(11)[:, None, None]
LOOP = [0.14715, 0.08169, 0.29343, 0.05082, 0.2544, 0.10524, 0.3547, 0.19232, 0.11477]
STREAM = [0.0753, 0.06545, 0.18008, 0.31672, 0.10768, 0.07464]
RF = [0.02558, -0.00407, -0.03097, -0.00862, -0.01857, -0.00328, 0.54703, 0.00017]


def format_1(path, kind, widths, network, prefix=""):
    """A file with seeded weights in the shapes of `network`'s."""
    rng, weights = np.random.default_rng(0), {}
    for name, tensor in sorted(network.state_dict(prefix=prefix).items()):
        spread = 0.5 / np.sqrt(tensor[0].numel()) if tensor.ndim > 1 else 0.05
        weights[name] = rng.normal(0, spread, tensor.shape).astype(np.float16)
    header = {"format": 1, "kind": kind, "settings": {"widths": widths}}
    save_file(weights, path, {"sonoloop": json.dumps(header)})
    return path


def check(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_a_b_mode_model(tmp_path):
    from sonoloop.networks.patches import PatchNet

    widths = [24, 40, 56, 72]
    model = format_1(tmp_path / "old", "haze", widths, PatchNet(3, 1, 4, widths), "body.")
    loop = 0.4 + 0.25 * np.sin(DOWN / 17 + TIME / 3) * np.cos(ACROSS / 11)
    loop += np.random.default_rng(0).uniform(-0.1, 0.1, loop.shape)
    clear = sonoloop.dehaze(loop, 0.8, geometry=FAN, model=model)
    check(clear[[0, 5, 10], 60:150:40, 70].ravel(), LOOP)
    assert np.array_equal(
        sonoloop.dehaze(loop, 0.8, geometry=FAN, model=model, device="cuda"), clear
    )
    live = np.stack([*map(sonoloop.Dehazer(geometry=FAN, model=model), loop)])
    check(live[[0, 10], 60:150:40, 70].ravel(), STREAM)


def test_an_rf_model(tmp_path):
    from sonoloop.haze.rf_priors import RFPriors

    model = format_1(tmp_path / "old", "haze-rf", [32, 48], RFPriors([32, 48]))
    rf = np.random.default_rng(0).normal(size=(96, 40)) * np.geomspace(1, 0.02, 40)
    check(sonoloop.dehaze_rf(rf, steps=4, model=model)[1][10:90:20, [3, 30]].ravel(), RF)
