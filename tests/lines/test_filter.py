"""What the shipped filter promises: it keeps what it measured, and it weighs noise."""

import numpy as np
import pytest
from support import beating

from sonoloop import LineAgent


def beliefs(frames, noise=0.0, **options):
    agent = LineAgent(frames.shape[1:], noise=noise, **options)
    seen = frames + noise * np.random.default_rng(0).standard_normal(frames.shape)
    return [agent.perceive(frame[:, agent.act()].clip(0, 1)) for frame in seen]


def decibels(mean, truth):
    return -10 * np.log10(np.square(mean - truth).mean() + 1e-12)


@pytest.mark.parametrize(("noise", "least"), [(0.0, 46), (0.02, 37)])
def test_a_frozen_frame_converges(noise, least):
    frames = np.repeat(beating(1), 56, 0)
    assert decibels(beliefs(frames, noise)[-1].mean, frames[0]) > least


@pytest.mark.parametrize("line", [20, 55, 90])
def test_a_still_mass_stays_once_a_line_has_crossed_it(line):
    frames, mass = beating(44) - 0.1, np.s_[8:12, line : line + 3]
    frames[10:, *mass] = 0.6
    run = beliefs(frames.clip(0))
    crossed = next(time for time in range(10, 26) if run[time].measured[mass].any())
    assert np.mean([belief.mean[mass].mean() > 0.33 for belief in run[crossed + 3 :]]) > 0.8


@pytest.mark.parametrize("model", ["neural", "kalman"])
def test_a_noisy_line_is_improved_on_and_left_in_doubt(model):
    frames = beating(12)
    belief = beliefs(frames, 0.1, model=model)[-1]
    measured, truth = belief.measurement.columns, frames[-1][:, belief.lines]
    assert decibels(belief.mean[:, belief.lines], truth) > decibels(measured, truth) + 1
    assert 0 < belief.std[belief.measured].min() <= np.median(belief.std[belief.measured]) < 0.1


def test_a_pin_in_black_water_is_not_taken_for_noise():
    frames, pins = np.zeros((30, 112, 112)), np.array([[15, 30], [40, 52], [66, 99], [90, 11]])
    frames[8:, *pins.T] = 1
    shown = [
        belief.mean[row, line]
        for belief in beliefs(frames, 0.1, group=4)[8:]
        for row, line in pins
        if line in belief.lines
    ]
    assert len(shown) > 10 and min(shown) > 0.4


def test_each_sample_is_trusted_by_its_own_noise():
    agent, noise = LineAgent((32, 32), 2), np.zeros((32, 2))
    noise[16:] = 1.0
    for _ in range(20):
        agent.perceive(np.full((32, len(agent.act())), 0.2))
    lines = agent.act()
    belief = agent.perceive(np.full((32, 2), 0.7), noise=noise)
    assert (belief.mean[:16, lines] == np.float32(0.7)).all()
    assert belief.mean[24:, lines].max() < 0.45


def test_a_sample_does_not_return_to_the_same_speckle_after_a_line_is_fired():
    """That would dot an M-mode. Where no line was fired, one seed does keep the speckle."""
    run = beliefs(beating(24))[8:]
    invented = np.array([belief.sample(1, 0)[0] - belief.mean for belief in run]).swapaxes(1, 2)
    fired = np.array([belief.measured[0] for belief in run[1:-1]])
    across = np.corrcoef(invented[:-2][fired].ravel(), invented[2:][fired].ravel())[0, 1]
    assert abs(across) < 0.3 < np.corrcoef(invented[:-1].ravel(), invented[1:].ravel())[0, 1]
