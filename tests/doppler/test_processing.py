import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft
from support import cli

from sonoloop import InputError
from sonoloop.acoustics.flow import colour_doppler, remove_clutter, wall_filter
from sonoloop.acoustics.simulation import complex_noise
from sonoloop.doppler.processing import process
from sonoloop.doppler.scanners import FullChain, NarrowBand
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence, read_sequence

WARD = Sequence(angles=tuple(range(-30, 31, 2)), gates=DEPTH_GATES[::2], pulses=1500)


def noise(sequence, rng):
    return complex_noise((len(sequence.gates), len(sequence.angles), sequence.pulses), rng)


def tone(hertz, pulses=1500):
    return np.exp(2j * np.pi * hertz * np.arange(pulses) / 1500)


@given(st.floats(-35, 35), st.sampled_from([32, 256, 1500, 2000]))
def test_slow_clutter_is_60_db_down_and_a_fast_echo_passes(hertz, pulses):
    spectra = fft.fft([tone(hertz, pulses), tone(400 + hertz, pulses)], norm="ortho")
    remove_clutter(spectra, 1500, 50)
    slow, fast = np.mean(abs(spectra) ** 2, 1)
    assert slow < 1e-6
    assert fast == pytest.approx(1, abs=0.01 + 4 / pulses)


@pytest.mark.parametrize("across", [0, 3])
def test_the_noise_is_measured_at_each_depth_and_beam(across, rng):
    beams = noise(WARD, rng)
    beams[5, 7] += 0.5 * tone(200) + tone(-300)
    decibels = np.linspace(-70, 30, 8)[:, None] + across * np.linspace(-1, 1, 31) ** 2
    echoes = process(WARD, beams * 10 ** (decibels[..., None] / 20))
    passed = WARD.looks / WARD.pulses
    assert echoes.power[5, 7] - 1 == pytest.approx(1.25 / passed, rel=0.1)
    assert echoes.flow[5, 7] / echoes.excess[5, 7] == pytest.approx(-0.58, abs=0.08)
    rest = np.delete(echoes.excess.ravel(), 5 * 31 + 7)
    assert abs(rest.mean()) < 0.2 * WARD.noise
    assert rest.std() == pytest.approx(WARD.noise, rel=0.25)


@pytest.mark.parametrize(("speed", "raised"), [(0, False), (0.004, False), (0.02, True)])
@pytest.mark.parametrize("pulses", [256, 1500])
def test_breathing_tissue_leaves_no_trace(speed, raised, pulses, heart, rng):
    sequence = Sequence(pulses=pulses)
    scanner = NarrowBand(heart(Scenario(0, 8, breathing=speed, fetus=False), sequence), rng)
    steps = [scanner.acquire(0) for _ in range(8)]
    assert max(echoes.power.max() for echoes in steps) < 1 + 5.5 * sequence.looks**-0.5
    assert (max(echoes.walls[0] for echoes in steps) > 50) == raised


def test_a_lone_beam_takes_its_noise_from_the_quietest_band(rng):
    sequence = Sequence(angles=(0,), pulses=6000)
    echoes = process(sequence, 1e3 * (noise(sequence, rng) + 2 * tone(300, 6000)))
    assert echoes.power[0, 0] - 1 == pytest.approx(4 * 6000 / sequence.looks, rel=0.07)


def test_silence_is_no_echo_and_nan_is_refused(rng):
    beams = noise(WARD, rng)
    beams[2], beams[:, :9] = 0, 0
    echoes = process(WARD, beams)
    assert abs(echoes.excess).max() < 4.5 * WARD.noise
    assert not echoes.excess[2].any()
    beams[3, 20, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        process(WARD, beams)
    with pytest.raises(InputError, match="complex"):
        process(WARD, beams.real)


def test_the_snr_is_what_a_centred_beam_measures(heart, rng):
    scanner = NarrowBand(heart(Scenario(10, 70), Sequence(angles=range(-28, 29, 4)), 0), rng)
    power = np.mean([scanner.acquire(0).power[0] for _ in range(70)], 0)
    assert power[7] - 1 == pytest.approx(10, rel=0.15)
    assert power[0] == pytest.approx(1, abs=0.02)
    assert scanner.acquire(0) is None


@pytest.mark.parametrize(
    ("scenario", "transmit"),
    [
        (Scenario(25, 1), 14),
        (Scenario(25, 1, speed=1590, motion="restless", gain=9, breathing=0.004), 12),
    ],
)
def test_the_two_scanners_agree(scenario, transmit, heart, rng):
    target = heart(scenario, Sequence(gates=DEPTH_GATES, pulses=700), 14)
    pose = target.pose(0, rng)
    full, fast = (
        scanner.measure(scanner.receive(pose, np.radians(transmit))).power
        for scanner in (FullChain(target, rng), NarrowBand(target, rng))
    )
    assert np.corrcoef(full.ravel(), fast.ravel())[0, 1] > 0.97
    assert abs(10 * np.log10(full.max() / fast.max())) < 1.5
    assert np.median(full) == pytest.approx(np.median(fast), abs=0.05)


@pytest.mark.parametrize("scanner", [NarrowBand, FullChain])
def test_an_artery_flows_one_way_and_a_heart_to_and_fro(scanner, heart, rng):
    target = heart(Scenario(15, 2, mother=0), Sequence(gates=(0.078, 0.08, 0.082)), 10)
    scanning = scanner(target, rng)
    for angle, one_way in ((10, 0), (round(target.artery.angle), 1)):
        echoes = scanning.acquire(angle)
        share = echoes.flow[:, angle + 30].sum() / echoes.excess[:, angle + 30].sum()
        assert abs(share) == pytest.approx(one_way, abs=0.35)  # a dwell holds part of a beat too


@given(st.floats(0.02, 0.45), st.integers(3, 40))
def test_velocity_is_unbiased_however_short_the_ensemble(cycles, pulses):
    moving = wall_filter(9 + tone(1500 * cycles, pulses)[None], 1500, 15)
    assert colour_doppler(moving, 1500, 5e-4)[0] == pytest.approx(1500 * cycles * 2.5e-4)


def test_a_sequence_file_sets_the_probe(tmp_path):
    (path := tmp_path / "a.toml").write_text("elements = 64\nangles = [-9, 0, 9]\nsamples = 99")
    sequence, sampling = read_sequence(path, False)
    assert (sequence.probe.elements, sequence.angles, sampling.count) == (64, (-9, 0, 9), 99)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gates = [60, 70]", "gates[0] must be a number <= 0.4"),
        ("angles = [5, 1]", "ascends"),
        ("angles = 5", "angles must be a list"),
        ("pulses = 1.5", "pulses must be a whole number"),
        ("rate = nan", "rate must be"),
        ("pitch = 0.3", "pitch must be"),
        ("wall = 750", "would leave nothing"),
        ("prf = 750", "unknown setting"),
    ],
)
def test_a_sequence_file_is_checked(tmp_path, text, cause):
    (path := tmp_path / "a.toml").write_text(text)
    assert cli("serve", "doppler", "--sequence", path).refused(cause)
