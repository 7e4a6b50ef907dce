import numpy as np
import pytest
from support import FAN, cli, screen

from sonoloop import dehaze, dehaze_rf
from sonoloop.acoustics.geometry import describe, inside
from sonoloop.files.cine import bundled_loop, open_cine
from sonoloop.haze.bmode import split_haze

pytest.importorskip("torch")

import torch

from sonoloop.haze.network import GRID, RAMP, STEEPENING, blur, confidence, limit_edges

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_a_cavity_proposed_in_an_even_picture_becomes_a_gentle_slope():
    guide, proposal = torch.full((1, GRID, GRID), 0.3), torch.zeros(1, GRID, GRID)
    proposal[..., 20:] = 0.3
    removed = limit_edges(proposal, guide)[0, 32]
    assert removed.diff().min() > -1e-6
    assert removed.diff().max() == pytest.approx(RAMP, abs=1e-6)
    assert removed[[0, -1]].tolist() == pytest.approx([0, 0.3])


def test_an_edge_that_the_picture_has_may_be_deepened():
    guide, proposal = torch.full((1, GRID, GRID), 0.5), torch.zeros(1, GRID, GRID)
    guide[..., 20:] = proposal[..., 20:] = 0.3
    torch.testing.assert_close(limit_edges(proposal, guide), proposal)


@pytest.mark.parametrize("seed", range(5))
def test_no_proposal_can_make_an_edge_that_the_picture_lacks(seed):
    torch.manual_seed(seed)
    guide = (0.4 + 0.5 * blur(torch.randn(1, GRID, GRID), 4.0)).clamp(0, 1)
    proposal = guide * (blur(torch.randn(1, GRID, GRID), 1.0 + seed) > 0)
    removed = limit_edges(proposal, guide)
    assert ((removed >= 0) & (removed <= guide + 1e-6)).all()
    for axis in (1, 2):
        for sign in (1, -1):
            allowed = RAMP + STEEPENING * (sign * guide.diff(dim=axis)).relu()
            excess = sign * (guide - removed).diff(dim=axis) - allowed
            assert excess.quantile(0.99) < 0.25 * RAMP
            assert excess.max() < 2 * RAMP


@pytest.mark.parametrize(
    ("level", "blood", "removed", "resolved"),
    [
        (0.1, 1, 0.1, True),  # thin haze, removed
        (0.3, 0, 0, True),  # tissue, kept
        (0, 0.5, 0, True),  # nothing at stake
        (0.3, 0.5, 0.15, False),  # a coin toss
        (0.3, 1, 0, False),  # haze left in place
        (0.3, 1, 0.3, False),  # haze thick enough to hide a wall
    ],
)
def test_what_counts_as_resolved(level, blood, removed, resolved):
    assert (confidence(*torch.tensor([level, blood, removed])) > 0.5) == resolved


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_training_needs_marks_and_writes_a_usable_model(tmp_path, device):
    loop = screen(frames=3)
    (folder := tmp_path / "loops").mkdir()
    for name in "abc":
        np.save(folder / f"{name}.npy", loop)
    arguments = "train", "haze", folder, "--steps", 2, "--out", tmp_path, "--json"
    arguments += "--from", "default", "--device", device, "--geometry", describe(FAN)
    assert cli(*arguments).refused("regions.npz")
    region = inside(FAN, loop.shape[1:])
    for name in "bc":
        marks = {"septum": loop[:1] > 100, "cavity": region & (loop[:1] < 50)}
        np.savez(folder / f"{name}-regions.npz", frames=[0], **marks)
    heart = next(open_cine(bundled_loop()).frames()) / 255
    assert dehaze(heart, model=cli(*arguments).json["model"]).mean() < heart.mean()


@needs_gpu
def test_a_gpu_gives_what_the_cpu_gives(rng):
    heart = np.stack([*open_cine(bundled_loop()).frames()]) / 255
    on_cpu, on_gpu = (split_haze(heart, device=device) for device in ("cpu", "cuda"))
    assert on_gpu.haze.any()
    np.testing.assert_allclose(on_gpu.tissue, on_cpu.tissue, atol=1 / 255)
    rf = rng.normal(size=(128, 48)) * np.geomspace(1, 0.02, 48)
    first, second = (dehaze_rf(rf, device=device)[1] for device in ("cpu", "cuda"))
    assert (first - second).std() < 0.05 * first.std()
