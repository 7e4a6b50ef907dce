import numpy as np
import pytest
import torch
from support import beating, cli, screen

import sonoloop
from sonoloop import InputError, LineAgent, Replay
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import resample


def beliefs(frames, **options):
    agent = LineAgent(frames.shape[1:], **options)
    return [step.belief for step in sonoloop.run(agent, Replay(frames))]


def corner(image):
    return image[20:40, 8:24].mean()


@pytest.mark.parametrize(
    "options", [{}, {"policy": "pixelwise"}, {"policy": "reweighting"}, {"task": corner}]
)
@pytest.mark.parametrize("line", [2, 71, 109])
def test_a_new_mass_shows_within_sixteen_frames(options, line):
    frames = beating(28) * (np.arange(112) < 50)
    mass = np.hypot(*np.ogrid[-60:52, -line : 112 - line]) <= 2.5
    frames[12:, mass] = 0.9
    assert max(belief.mean[mass].max() for belief in beliefs(frames, **options)[12:]) > 0.8


def test_a_mean_budget_holds_and_spends_on_motion():
    still = np.repeat(beating(1), 30, 0)
    counts = [
        len(b.lines)
        for b in beliefs(np.concatenate([still, beating(90)[::3]] * 2), mean_budget=6.5)
    ]
    assert np.mean(counts) == pytest.approx(6.5, rel=0.05)  # it ends in motion, and so in debt
    assert np.mean(counts[31:39]) > np.mean(counts[20:30])


def error_over(target, frames):
    return np.mean(abs([b.mean for b in beliefs(frames, target_error=target)] - frames)) / target


@pytest.mark.parametrize("target", [0.01, 0.02])
def test_a_target_error_is_not_passed_on_a_phantom(target):
    assert 0.5 < error_over(target, beating(80)[::2]) < 1.15


@pytest.mark.parametrize("target", [0.012, 0.022])
def test_a_target_error_is_held_on_a_heart(target, data):
    frames = np.stack([*resample(survey(data / "echo/val/clean-53.mkv"), (112, 112)).frames])
    assert error_over(target, frames) == pytest.approx(1, abs=0.15)


def test_two_kinds_of_budget_are_refused():
    with pytest.raises(InputError, match="only one"):
        LineAgent(budget=7, mean_budget=7)


def test_a_task_draws_the_lines_and_gets_an_interval():
    frames = beating(30)
    plain, aimed = beliefs(frames), beliefs(frames, task=corner)
    shares = [np.isin([b.lines for b in run], range(6, 26)).mean() for run in (plain, aimed)]
    assert shares[1] > 2 * shares[0]
    assert aimed[-1].value == pytest.approx(float(corner(aimed[-1].mean)))
    misses = [abs(b.value - corner(f)) / b.value_std for b, f in zip(aimed, frames, strict=True)]
    assert np.median(misses) < 2
    with pytest.raises(InputError, match="one number"):
        beliefs(frames, task=torch.sin)


@pytest.mark.parametrize(
    "task", [lambda image: 0 * image.sum(), lambda image: 1e30 * corner(image)]
)
def test_a_flat_or_steep_task_still_gets_its_lines(task):
    run = beliefs(beating(12), task=task, mean_budget=7)
    assert np.mean([len(b.lines) for b in run[1:]]) == pytest.approx(6.5, abs=1.5)
    assert np.isfinite([b.value_std for b in run]).all()


def test_a_mean_budget_follows_the_tasks_doubt_and_not_the_images():
    def left(image):
        return image[:, :30].mean()

    moving, spent = beating(30)[::3], []
    for side in (np.s_[:, :, :40], np.s_[:, :, 72:]):
        frames = np.repeat(beating(1), 40, 0)
        frames[30:][side] = moving[side]
        spent.append(sum(len(b.lines) for b in beliefs(frames, task=left, mean_budget=7)[30:]))
    assert spent[0] > spent[1]


def test_surprise_widens_the_belief(rng):
    calm = beliefs(
        np.concatenate([np.repeat(beating(1), 20, 0), rng.random((2, 112, 112), np.float32)])
    )
    assert calm[19].surprise < 1.6 < calm[21].surprise
    assert calm[21].std.mean() > 4 * calm[19].std.mean()


def test_the_command_takes_a_varying_budget(tmp_path):
    np.save(path := tmp_path / "loop.npy", screen())
    figures = cli("scan", path, "--mean-budget", 5, "--out", tmp_path, "--json").json
    run = sonoloop.load_run(tmp_path / "run.h5")
    assert (run.actions >= 0).sum(1).mean() == figures["lines_per_frame"]
    assert np.array_equal(np.isnan(run.measurements[:, 0]), run.actions < 0)
