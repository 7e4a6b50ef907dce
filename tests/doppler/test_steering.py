import numpy as np
import pytest
from support import cli

from sonoloop import DopplerAgent, InputError, TurnError, run
from sonoloop.doppler.episode import episode, score
from sonoloop.doppler.scanners import FullChain, NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.files.doppler import read_trace


def heart(scenario, sequence, angle=None):
    result = Heart(scenario, sequence, np.full(400, 140), np.random.default_rng(1))
    if angle is not None:
        result.angles[:] = angle
    return result


def test_the_snr_is_what_a_centred_beam_measures(rng):
    scanner = NarrowBand(heart(Scenario(10, 70), Sequence(angles=(0, 28)), 0), rng)
    on, off = np.mean([scanner.acquire(0).power[0] for _ in range(70)], 0)
    assert on - 1 == pytest.approx(10, rel=0.15)
    assert off == pytest.approx(1, abs=0.02)
    assert scanner.acquire(0) is None


@pytest.mark.parametrize(("speed", "transmit"), [(1540, 14), (1590, 12)])
def test_the_two_scanners_agree(speed, transmit, rng):
    target = heart(Scenario(25, 1, speed=speed), Sequence(gates=DEPTH_GATES, pulses=700), 14)
    pose = target.pose(0, rng)
    full, fast = (
        scanner.measure(scanner.receive(pose, np.radians(transmit))).power
        for scanner in (FullChain(target, rng), NarrowBand(target, rng))
    )
    assert np.corrcoef(full.ravel(), fast.ravel())[0, 1] > 0.97
    assert abs(10 * np.log10(full.max() / fast.max())) < 1.5
    assert np.median(full) == pytest.approx(np.median(fast), abs=0.05)


@pytest.mark.parametrize("policy", ["balanced", "logdet", "mixture", "power", "oracle"])
def test_each_policy_finds_the_heart_and_its_rate(policy):
    figures = score(episode(Scenario(0, 40), Sequence(), policy, [3]))
    assert figures["within_5_bpm"] > 0.85
    assert figures["median_error_deg"] < 1 or policy == "oracle"  # which never tests its belief


def test_depth_and_doppler_frequency_are_tracked(rng):
    sequence = Sequence(gates=DEPTH_GATES)
    target = heart(Scenario(5, 25, depth=0.068), sequence, -9)
    *_, last = run(DopplerAgent(sequence), NarrowBand(target, rng))
    angle, depth, frequency, _ = last.belief.mean
    assert (angle, 1e3 * depth) == pytest.approx((-9, 70), abs=2.5)
    assert 200 < frequency < 490  # the core's peak velocity gives 487 Hz
    assert last.belief.sample(5).shape == (5, 4)


def test_noise_alone_gives_no_reading():
    assert score(episode(Scenario(-100, 60), Sequence(), "balanced", [0]))["withheld"] == 1


def test_misuse_leaves_the_agent_usable_and_reset_repeats_the_run(rng):
    agent, echoes = DopplerAgent(), NarrowBand(heart(Scenario(0, 1), Sequence()), rng).acquire(0)
    with pytest.raises(TurnError):
        agent.perceive(echoes)
    agent.act()
    with pytest.raises(InputError, match="finite"):
        agent.perceive(echoes._replace(power=echoes.power * np.nan))
    first = agent.perceive(echoes).mean
    agent.reset()
    agent.act()
    assert np.array_equal(agent.perceive(echoes).mean, first)


def test_the_command_runs_on_a_users_trace(tmp_path):
    (trace := tmp_path / "trace.csv").write_text("\ufeffbpm\r\n" + "131.5\r\n" * 200, "utf-8")
    figures = cli("doppler", "--trace", trace, "--steps", 30, "--out", tmp_path, "--json").json
    assert figures["within_5_bpm"] > 0.9 > figures["median_error_deg"]
    steps = np.genfromtxt(tmp_path / "steps.csv", delimiter=",", names=True)
    assert steps["true_bpm"] == pytest.approx(131.5)
    assert "data:video/mp4" in (tmp_path / "report.html").read_text()
    assert cli("doppler", "--trace", trace, "--out", tmp_path / "b").refused("180 steps need")
    assert cli("doppler", "--policy", "best", "--out", tmp_path / "b").refused("logdet")


def test_traces_bridge_drop_outs_and_refuse_ambiguous_text(tmp_path):
    words = np.array([7, 7, 480, 1, 2, 0, 1, 2, 560, 1, 2], "<u2")
    words.tofile(tmp_path / "a.fhr")
    assert read_trace(tmp_path / "a.fhr").tolist() == [120, 130, 140]
    (tmp_path / "a.csv").write_text("bpm\n142,5\n")
    with pytest.raises(InputError, match="line 2"):
        read_trace(tmp_path / "a.csv")
