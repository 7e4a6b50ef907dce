import pickle
from contextlib import closing

import numpy as np
import pytest
from support import cli, serving

from sonoloop import DopplerAgent, InputError, TurnError, run
from sonoloop.doppler.episode import as_table, episode, score
from sonoloop.doppler.policies import Aim, balanced
from sonoloop.doppler.scanners import FullChain, NarrowBand
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.link.client import Link
from sonoloop.link.doppler import DopplerSession
from sonoloop.workflows.doppler import steer


@pytest.mark.parametrize("policy", ["balanced", "logdet", "mixture", "power", "oracle"])
def test_each_policy_finds_the_heart_and_its_rate(policy):
    figures = score(episode(Scenario(0, 40), Sequence(), policy, [3]))
    assert figures["within_5_bpm"] > 0.85
    assert figures["median_error_deg"] < 1 or policy == "oracle"  # which never tests its belief


@pytest.mark.parametrize("snr", [-5, 20, 40, 60])
def test_it_follows_a_jump_at_any_loudness(snr):
    figures = score(episode(Scenario(snr, 90), Sequence(), "balanced", [4]))
    assert figures["within_5_bpm"] > 0.85
    assert figures["off_by_3_deg"] < 0.1


def test_depth_and_doppler_frequency_are_tracked(heart, rng):
    sequence = Sequence(gates=DEPTH_GATES)
    target = heart(Scenario(5, 20, depth=0.068), sequence, -9)
    *_, last = run(DopplerAgent(sequence), NarrowBand(target, rng))
    angle, depth, frequency, _ = last.belief.mean
    assert (angle, 1e3 * depth) == pytest.approx((-9, 70), abs=2.5)
    assert 200 < frequency < 490  # the core's peak velocity gives 487 Hz
    samples = last.belief.sample(4000, 0)
    assert samples.mean(0) == pytest.approx(last.belief.mean, rel=0.05)
    assert samples.std(0) == pytest.approx(last.belief.std, rel=0.3)


def test_a_beam_that_starts_on_a_wall_moves_to_the_core(heart, rng):
    def wall_first(outlook, rng):
        return 36 if outlook.step < 2 else balanced(outlook, rng)

    for seed in range(4):
        agent = DopplerAgent(policy=wall_first, seed=seed)
        *_, last = run(agent, NarrowBand(heart(Scenario(0, 12), Sequence(), 0), rng))
        assert abs(last.belief.angle) < 1.5


def test_a_policy_may_say_where_to_listen(heart, rng):
    agent = DopplerAgent(policy=lambda outlook, rng: Aim(40, 41))
    *_, last = run(agent, NarrowBand(heart(Scenario(10, 4), Sequence(), 10), rng))
    assert (last.action, last.belief.receive) == (10, 11)
    assert last.belief.reading.bpm == pytest.approx(140, abs=1)


@pytest.mark.parametrize("pulses", [500, 2000])  # 500 would make a rhythm of 180 steps a minute
def test_noise_alone_gives_no_reading(pulses):
    scenario = Scenario(steps=120_000 // pulses, fetus=False, breathing=0.004)
    table = as_table(episode(scenario, Sequence(pulses=pulses), "balanced", [0]))
    assert np.isnan(table["bpm"]).all() and np.isnan(table["maternal_bpm"]).all()
    assert table["reason"][0] == "too short"


def test_misuse_leaves_the_agent_usable_and_reset_or_a_copy_repeats_the_run(heart, rng):
    agent, echoes = DopplerAgent(), NarrowBand(heart(Scenario(0, 1), Sequence()), rng).acquire(0)
    with pytest.raises(TurnError):
        agent.perceive(echoes)
    agent.act()
    with pytest.raises(InputError, match="finite"):
        agent.perceive(echoes._replace(power=echoes.power * np.nan))
    stored = pickle.dumps(agent)
    first = pickle.loads(pickle.dumps(agent.perceive(echoes))).mean
    assert len(stored) < 1e6
    assert np.array_equal(pickle.loads(stored).perceive(echoes).mean, first)
    agent.reset()
    agent.act()
    assert np.array_equal(agent.perceive(echoes).mean, first)


@pytest.mark.parametrize("channels", [False, True])
def test_the_server_reads_what_the_simulator_does(channels, heart):
    sequence = Sequence(gates=DEPTH_GATES[6:10], pulses=1500) if channels else Sequence()
    target, rng = heart(Scenario(15, 8), sequence, 7, 150), np.random.default_rng(0)
    scanner, twin = (FullChain if channels else NarrowBand)(target, rng), DopplerAgent(sequence)
    session = DopplerSession(DopplerAgent(sequence), channels)
    with serving(session) as port, closing(Link(port=port)) as link:
        for step in range(8):
            angle = link.act()
            assert angle == twin.act()
            received = scanner.receive(target.pose(step, rng), np.radians(angle))
            link.perceive(received)
            belief = twin.perceive(scanner.measure(received))
        with pytest.raises(InputError, match="ensemble"):
            link.perceive(np.zeros((4, 4), np.uint8))
    assert link.action["heart_angle"] == belief.angle == pytest.approx(7, abs=2)
    assert link.action["bpm"] == belief.reading.bpm == pytest.approx(150, abs=3)
    assert [link.action[key] for key in ("heart_found", "reason", "maternal_bpm")] == [
        1,
        None,
        None,
    ]
    assert session.scene().snapshot(belief, 0, np.ones((4, 61))).caption.startswith("fetus 150 bpm")


def test_the_command_runs_on_a_users_trace(tmp_path):
    (trace := tmp_path / "trace.csv").write_text("\ufeffbpm\r\n" + "131.5\r\n" * 200, "utf-8")
    figures = cli("doppler", "--trace", trace, "--steps", 30, "--out", tmp_path, "--json").json
    assert figures["within_5_bpm"] > 0.9 > figures["median_error_deg"]
    steps = np.genfromtxt(tmp_path / "steps.csv", delimiter=",", names=True)
    assert steps["true_bpm"] == pytest.approx(131.5)
    assert "the truth is 13" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "steering.mp4").stat().st_size
    assert cli("doppler", "--trace", trace, "--out", tmp_path / "b").refused("180 steps need")
    assert cli("doppler", "--policy", "best", "--out", tmp_path / "b").refused("logdet")
    assert cli("doppler", "--snr", "nan", "--out", tmp_path / "b").refused("snr")
    assert cli("doppler", "--steps", 15, "--out", tmp_path / "b").refused("at least 16")


def test_the_hardships_are_options(tmp_path):
    options = "--no-fetus --mother 6 --breathing 4 --pulses 1000 --motion restless --steps 60"
    figures = cli("doppler", *options.split(), "--out", tmp_path, "--json").json
    assert figures["withheld"] == 1 and figures["maternal_within_5_bpm"] > 0.3
    with pytest.raises(InputError, match="unknown setting"):
        steer(tmp_path / "b", breath=4)
