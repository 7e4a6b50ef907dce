"""The agent among a ward's hardships, told of none of them."""

from dataclasses import replace

import numpy as np
import pytest

from sonoloop import DopplerAgent, run
from sonoloop.doppler import scenario as simulated
from sonoloop.doppler.episode import as_table, episode, score
from sonoloop.doppler.scanners import NarrowBand
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.files.formats.traces import read_trace

COARSE = Sequence(angles=range(-30, 31, 2), pulses=1500)
DEEP = replace(COARSE, gates=DEPTH_GATES[4:12])


def played(sequence, seconds=50, seed=0, trace=None, **settings):
    scenario = Scenario(steps=round(seconds / sequence.seconds), motion="restless", **settings)
    return list(episode(scenario, sequence, "balanced", [seed], trace))


@pytest.mark.parametrize(
    ("sequence", "settings"),
    [
        (DEEP, {"gain": 20}),
        (replace(COARSE, pulses=256), {}),
        (replace(COARSE, pulses=64, rate=4000), {"snr": 3}),
        (replace(COARSE, pulses=256, pause=0.03), {}),
        (replace(COARSE, pulses=12_000), {"seconds": 90, "trace": np.full(400, 133)}),
        (COARSE, {"breathing": 0.004}),
        (COARSE, {"breathing": 0.015}),
        (COARSE, {"mother": 6}),
        (DEEP, {"mother": 20, "gain": 6, "breathing": 0.004}),
    ],
)
def test_the_fetus_is_read(sequence, settings):
    figures = score(played(sequence, **settings))
    assert figures["within_5_bpm"] > 0.85
    assert figures["off_by_10_bpm"] == 0


@pytest.mark.parametrize("loudness", [-15, -10, 0, 10, 40])
@pytest.mark.parametrize("peak", [0.16, 0.45])  # the second aliases
def test_the_mother_alone_is_never_the_fetus(loudness, peak, monkeypatch):
    monkeypatch.setattr(simulated, "ARTERY_PEAK", peak)
    moments = played(COARSE, seed=loudness + 20, mother=loudness, fetus=False)
    assert np.isnan(as_table(moments)["bpm"]).all()
    assert score(moments)["maternal_off_by_10_bpm"] == 0
    assert loudness < 0 or peak > 0.2 or score(moments)["maternal_within_5_bpm"] > 0.4


@pytest.mark.parametrize("snr", [0, 20])
def test_an_artery_with_backflow_is_the_mothers(snr, heart, rng):
    """Like the iliac artery: forward in systole, then back for 40% of the way."""
    target = heart(Scenario(snr, 45, fetus=False, mother=0), COARSE)
    artery, steady = target.artery, target.artery.pose

    def with_backflow(time, rng):
        phase = artery.pulse.beats(time) % 1
        surge = np.exp(-(((phase - 0.2) / 0.08) ** 2)) - 0.4 * np.exp(
            -(((phase - 0.45) / 0.08) ** 2)
        )
        moved = np.outer(artery.speeds, surge.cumsum() / COARSE.rate)
        return steady(time, rng)._replace(displacement=moved)

    artery.pose = with_backflow
    beliefs = [step.belief for step in run(DopplerAgent(COARSE), NarrowBand(target, rng))]
    assert not any(belief.reading.bpm for belief in beliefs)
    heard = [belief.maternal.bpm for belief in beliefs if belief.maternal.bpm]
    assert np.median(heard) == pytest.approx(artery.pulse.bpm(20, 45), abs=4)


def test_a_heart_and_an_artery_side_by_side_are_each_given_their_rate(heart, rng):
    target = heart(Scenario(5, 25, mother=10), Sequence(), 8)
    target.artery.angle = 5
    *_, last = run(DopplerAgent(), NarrowBand(target, rng))
    belief = last.belief
    assert belief.angle == pytest.approx(8, abs=2)
    assert belief.reading.bpm == pytest.approx(140, abs=2)
    assert belief.vessels[0].angle == pytest.approx(5, abs=1)
    assert belief.maternal.bpm == pytest.approx(target.artery.pulse.bpm(21, 33), abs=4)


def test_a_heart_that_is_gone_is_not_read_from_memory(heart, rng):
    agent = DopplerAgent(COARSE)
    *_, last = run(agent, NarrowBand(heart(Scenario(0, 20), COARSE, 5), rng))
    assert last.belief.found and last.belief.reading.bpm
    later = list(run(agent, NarrowBand(heart(Scenario(0, 20, mother=6, fetus=False), COARSE), rng)))
    assert not any(step.belief.reading.bpm for step in later[3:])


def slow_steps(trace, seed):
    """The errors of the readings while the fetus is at 85 bpm or less, beside a louder mother."""
    table = as_table(played(COARSE, len(trace) / 4 - 1, seed, trace, mother=6))
    return abs(table["bpm"] - table["true_bpm"])[(table["true_bpm"] < 85) & (table["seconds"] > 20)]


def test_a_fetus_that_slows_to_70_is_still_the_fetus():
    errors = slow_steps(np.interp(np.arange(280) / 4, [25, 40, 60, 70], [140, 70, 70, 120]), 0)
    assert len(errors) > 20 and np.mean(errors <= 5) > 0.9 and not (errors > 10).any()


def test_real_decelerations_are_read(data):
    errors = []
    for seed, path in enumerate(sorted(data.glob("fetal/trace-*.fhr"))):
        trace = read_trace(path)
        slow = np.convolve(trace < 80, np.ones(160), "same")[200:-200]
        if slow.max() > 40:
            errors += slow_steps(trace[slow.argmax() :][:320], seed).tolist()
    assert len(errors) > 50
    assert np.mean(np.array(errors) <= 5) > 0.8 and np.mean(np.array(errors) > 10) < 0.03
