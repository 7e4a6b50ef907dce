import pickle

import numpy as np
import pytest
from channels.phantoms import CONVEX, LINEAR, PHASED
from support import beating

from sonoloop import InputError
from sonoloop.acoustics.compression import decibels
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import TurnError
from sonoloop.lines.evaluation.metrics import calibration, errors
from sonoloop.loop import run
from sonoloop.transmits import tissue
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.simulator import SimulatedScanner

SHAPE, DEPTHS = (48, 48), (8, 56)
LOOP, EVEN = beating(12, SHAPE), np.full((12, *SHAPE), 0.6, np.float32)


def pair(frames=LOOP, probe=PHASED, scanner=None, **settings):
    simulator = SimulatedScanner(frames, probe, depths=DEPTHS, **scanner or {})
    return TransmitAgent(**simulator.settings | {"budget": 3} | settings), simulator


def scores(agent, scanner):
    """PSNR, coverage and wide waves, over the later frames."""
    rows = []
    for step in run(agent, scanner):
        mean, std, truth = step.belief.mean, step.belief.std, scanner.truth
        wide = agent.budget - step.action.kinds.count("focused")
        rows.append(
            [errors(mean, truth)["psnr"], calibration(mean, std, truth)["coverage90"], wide]
        )
    return np.mean(rows[4:], 0)


@pytest.mark.parametrize("harmonic", [False, True])
@pytest.mark.parametrize("probe", [PHASED, CONVEX, LINEAR])
def test_the_full_scan_through_channels_is_the_one_worked_out_on_beams(probe, harmonic):
    agent, scanner = pair(LOOP, probe, {"snr": 120, "harmonic": harmonic}, model="hold")
    error = agent.full_picture(scanner.acquire(agent.full_scan())) - scanner.truth
    assert abs(error.mean()) < 0.015 and error.std() < 0.035


@pytest.mark.parametrize("probe", [PHASED, CONVEX, LINEAR])
@pytest.mark.parametrize("waves", ["focused", "wide"])
def test_even_tissue_has_one_power_in_every_line_and_at_every_depth(probe, waves):
    setting = {"snr": 120, "correlation": 0, "attenuation": 0}
    agent, scanner = pair(EVEN, probe, setting, waves=waves, model="hold", policy="golden")
    powers = []
    for step in run(agent, scanner):
        wide = np.array(step.action.kinds) != "focused"
        numbers = step.action.numbers
        powers.append(agent.front_end(step.measurement, numbers[wide], numbers[~wide])[0][0].power)
    level = np.concatenate(powers).reshape(-1, 4, 4, 12)  # (any, line in a group, band, row)
    for axes in ((0, 2, 3), (0, 1, 3)):
        np.testing.assert_allclose(decibels(level.mean(axes)), -24, atol=1.3)


@pytest.mark.parametrize("waves", ["focused", "wide"])
def test_noise_is_measured_under_a_rising_gain_and_is_not_shown_as_tissue(waves):
    agent, scanner = pair(0 * EVEN, scanner={"snr": 35}, waves=waves)
    rise = np.linspace(1, 2, scanner.settings["sampling"].count)[:, None, None]
    for _ in EVEN:
        belief = agent.perceive(scanner.acquire(agent.act()) * rise)
    expected = (
        scanner.noise * np.interp(agent.front_end.samples, np.arange(len(rise)), rise.ravel()) ** 2
    )
    np.testing.assert_allclose(decibels(agent.noise / expected)[8:], 0, atol=1.5)
    floor = 1 + agent.noise_floors()[waves] / 60
    assert floor[-8:].mean() > 0.45 and (belief.mean[-8:].mean() < floor[-8:].mean() - 0.2)


def test_noise_above_white_leaves_no_fog():
    *_, last = run(*pair(np.zeros_like(EVEN), scanner={"snr": -10}))
    assert last.belief.mean.mean() < 0.02 < 0.1 < np.median(last.belief.std)


def test_samples_spread_as_far_as_the_deviation_where_noise_hides_the_tissue():
    *_, last = run(*pair(EVEN, scanner={"snr": 15}))
    belief = pickle.loads(pickle.dumps(last.belief))
    spread = belief.draw(32, np.random.default_rng(0)).std(0)
    assert np.median(spread / belief.std) == pytest.approx(1, abs=0.2)


def test_the_mix_follows_the_noise_and_keeps_up_with_the_better_kind():
    results = {
        (snr, waves): scores(*pair(scanner={"snr": snr}, waves=waves))
        for snr in (80, 30)
        for waves in ("mixed", "focused", "wide")
    }
    assert results[80, "wide"][0] > results[80, "focused"][0]
    assert results[30, "wide"][0] < results[30, "focused"][0]
    assert results[80, "mixed"][2] > results[30, "mixed"][2] + 1
    for snr in (80, 30):
        assert results[snr, "mixed"][0] > max(results[snr, w][0] for w in ("focused", "wide")) - 0.7


def test_gain_and_attenuation_are_found_whatever_the_scanners_units():
    pictures = []
    for unit in (1e-6, 3e4):
        setting = {"snr": 90, "attenuation": 0.8}
        agent, scanner = pair(EVEN, scanner=setting, gain=None, attenuation=None)
        pictures.append(agent.perceive(unit * scanner.acquire(agent.act())).mean)
        assert agent.display.attenuation == pytest.approx(0.8, abs=0.12)
    np.testing.assert_allclose(*pictures, atol=2e-3)
    brighter = agent.perceive(10 * unit * scanner.acquire(agent.act()))
    assert (brighter.measurement.columns == 1).mean() < 0.01


def test_rf_gives_the_picture_that_its_iq_does():
    from scipy.signal import resample

    (agent, scanner), probe = pair(scanner={"snr": 90}), PHASED
    iq, clock = scanner.acquire(agent.act()), scanner.settings["sampling"]
    fast = Sampling(2 * clock.rate, 0, 2 * clock.count)
    carrier = np.exp(2j * np.pi * probe.frequency * fast.times)[:, None, None]
    other = TransmitAgent(**scanner.settings | {"sampling": fast}, budget=3)
    other.act()
    from_rf = other.perceive((resample(iq, fast.count) * carrier).real).mean
    assert abs(from_rf - agent.perceive(iq).mean).mean() < 0.012


def spoiled(change):
    """The picture's error after `change` has been made to every frame of channel data."""
    agent, scanner = pair(scanner={"snr": 80})
    for _ in LOOP:
        echoes = change(scanner.acquire(agent.act()))
        kept = echoes.copy()
        belief = agent.perceive(echoes)
        assert np.array_equal(echoes, kept)
    return abs(belief.mean - scanner.truth).mean(), agent.health


def clip(share):
    def change(iq):
        rail = np.quantile(abs(iq.real), 1 - share)
        return iq.real.clip(-rail, rail) + 1j * iq.imag.clip(-rail, rail)

    return change


def test_a_few_dead_or_roaring_elements_and_mild_clipping_leave_the_picture_sound(rng):
    clean, health = spoiled(lambda iq: iq)
    assert not len(health.faulty) and health.clipped is None
    gains = np.where(np.isin(np.arange(32), [5, 6, 20]), 0, 1)[:, None]
    error, health = spoiled(lambda iq: iq * gains)
    assert health.faulty.tolist() == [5, 6, 20] and error < clean + 0.02
    roar = 1e3 * (np.arange(32) == 9)[:, None]
    error, health = spoiled(lambda iq: iq + roar * rng.normal(size=iq.shape))
    assert health.faulty.tolist() == [9] and error < clean + 0.02
    error, health = spoiled(clip(0.02))
    assert health.clipped.any() and error < clean + 0.02


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda iq: iq[:-1], "must have shape"),
        (lambda iq: iq.T, r"\(sample, element, transmit\)"),
        (lambda iq: iq[..., 0], "must have shape"),
        (lambda iq: iq.astype(str), "numbers"),
        (lambda iq: np.where(np.arange(len(iq))[:, None, None] == 1, np.nan, iq), "NaN"),
        (lambda iq: 0 * iq, "all zero"),
        (lambda iq: iq * (np.arange(32) < 16)[:, None], "16 of the 32 elements"),
        (clip(0.3), "clipped"),
    ],
)
def test_unusable_channel_data_are_refused_and_change_nothing(change, cause):
    (agent, scanner), (twin, _) = pair(), pair()
    echoes = scanner.acquire(agent.act())
    with pytest.raises(InputError, match=cause):
        agent.perceive(change(echoes))
    twin.act()
    assert np.array_equal(agent.perceive(echoes).mean, twin.perceive(echoes).mean)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"probe": Probe(64, 0.3, 2.72)}, "in m, Hz"),
        ({"probe": "P4-2v"}, "sonoloop.Probe"),
        ({"sampling": Sampling(5.44, 0, 500)}, "in Hz"),
        ({"depths": (10, 300)}, "reach from"),
        ({"angles": (30, -30)}, "less to more"),
        ({"across": (-5, 5), "angles": (-5, 5)}, "parallel lines"),
        ({"shape": (4000, 64)}, "limit"),
        ({"waves": "many"}, "waves"),
        ({"waves": 5}, "cannot be fired"),
        ({"waves": "focused", "budget": 13}, "up to 12 focused"),
        ({"transmits": (np.zeros((2, 5)), np.ones((2, 5)))}, r"\(transmit, 32\)"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        TransmitAgent(**pair()[1].settings | {"budget": 3} | settings)


def test_turns_copies_and_new_exams():
    agent, scanner = pair()
    with pytest.raises(TurnError):
        agent.perceive(np.zeros(1))
    first = agent.act()
    assert first.delays.min() == 0 and first.gains.min() >= 0 and first.gains.max() <= 1
    first.delays[:] = first.numbers[:] = 0
    echoes = scanner.acquire(agent.act())
    twin, picture = pickle.loads(pickle.dumps(agent)), agent.perceive(echoes).mean
    assert np.array_equal(twin.perceive(echoes).mean, picture)
    agent.reset()
    agent.act()
    assert np.array_equal(agent.perceive(echoes).mean, picture)
    agent.budget = 6
    assert agent.act().delays.shape == (6, 32)


def test_speckle_moves_with_the_loop_and_decorrelates():
    loop = beating(1, (112, 112))[0]
    shift = tissue.motion(loop, np.roll(loop, 1, 1))
    assert np.median(shift, (1, 2)) == pytest.approx([0, 1], abs=0.35)
    for correlation in (1, 0.7):
        agent, scanner = pair(EVEN[:2], scanner={"correlation": correlation}, model="hold")
        powers = [10 ** (6 * scanner.truth.ravel()) for _ in run(agent, scanner)]
        assert np.corrcoef(powers)[0, 1] == pytest.approx(correlation**2, abs=0.1)


def test_the_loop_runs_on_a_gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    assert scores(*pair(device="cuda"))[0] == pytest.approx(scores(*pair())[0], abs=0.3)
