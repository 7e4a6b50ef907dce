import numpy as np
import pymust
import pytest
from scipy.io import savemat
from support import cli

from sonoloop import InputError
from sonoloop.acoustics.beamforming import Beamformer, demodulate, first_arrival
from sonoloop.acoustics.flow import colour_doppler, power_doppler, wall_filter
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import Scatterers, complex_noise, simulate, transmit_field
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.files.doppler import read_channels


@pytest.mark.parametrize("rate", [20e6, 20e6 / 3, 4e6])
def test_demodulation_recovers_the_envelope_at_band_pass_rates_too(rate):
    sampling = Sampling(rate, 9e-6, int(rate * 4e-5))
    envelope = np.exp(-0.5 * ((sampling.times - 3e-5) / 2e-6) ** 2 + 0.7j)
    rf = (envelope * np.exp(2j * np.pi * 5e6 * sampling.times)).real
    np.testing.assert_allclose(demodulate(rf, sampling, 5e6), envelope, atol=0.01)
    with pytest.raises(InputError, match="folds"):
        demodulate(rf, Sampling(5e6, 0, len(rf)), 5e6)


@pytest.mark.parametrize("degrees", [0, 20])
def test_the_beam_profile_is_pymusts(degrees):
    probe, angle = Probe(), np.radians(degrees)
    param = pymust.utils.Param()
    param.update(fc=probe.frequency, pitch=probe.pitch, width=0.05e-3, Nelements=80, c=1540)
    param.update(bandwidth=75, TXnow=20, radius=np.inf)
    bearings = angle + np.radians(np.linspace(-8, 8, 81))[None]
    x, z = 0.08 * np.sin(bearings), 0.08 * np.cos(bearings)
    delays = pymust.txdelay(x[0, 40], z[0, 40], param)
    theirs = pymust.pfield(x, None, z, delays, param)[0].ravel()
    ours = abs(transmit_field(probe, probe.focus(angle, 0.08), x, z, probe.frequency))[0]
    np.testing.assert_allclose(ours / ours.max(), theirs / theirs.max(), atol=0.06)
    np.testing.assert_allclose(ours, abs(probe.array_factor(bearings[0], angle)), atol=0.03)


def test_a_moving_point_is_found_where_it_is_at_its_speed_and_clutter_vanishes():
    sequence = Sequence(gates=DEPTH_GATES, pulses=30)
    probe, angle, depth = sequence.probe, np.radians(12), DEPTH_GATES[9]
    x, z = (np.full((2, 1), depth * f(angle)) for f in (np.sin, np.cos))
    velocity = 300 * probe.wavelength / 2
    displacement = np.outer([-velocity, 0], np.arange(-15, 15) / sequence.rate)
    scatterers = Scatterers(x, z, np.array([[1], [100]]), displacement)
    iq = simulate(probe, probe.focus(angle, depth), scatterers, sequence.sampling, 2.6e-6)
    moving = wall_filter(sequence.beamformer()(iq), sequence.rate, sequence.wall)
    power = power_doppler(moving)
    assert np.unravel_index(power.argmax(), power.shape) == (9, 42)
    assert power.max() == pytest.approx(1, abs=0.1)
    found = colour_doppler(moving, sequence.rate, probe.wavelength)[9, 42]
    assert found == pytest.approx(velocity, rel=0.02)


def test_the_stated_noise_gain_is_what_noise_gets(rng):
    beamform = Sequence(gates=DEPTH_GATES).beamformer()
    measured = power_doppler(beamform(complex_noise((64, 80, 500), rng)))
    assert (measured / beamform.noise_gain).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("pulses", [1, 64, 129])
def test_steady_channels_sum_to_their_phases_and_unrecorded_depths_to_zero(pulses, rng):
    probe = Sequence().probe
    x, z = np.array([0, 0, 0.01, 0]), np.array([0.08, 0.5, 0.07, 0.6])
    channels = complex_noise((probe.elements, pulses), rng)
    turns = np.exp(
        2j * np.pi * probe.frequency * (z[:, None] + probe.distances(x, z)) / probe.speed
    )
    expected = turns @ channels / probe.elements * (z < 0.1)[:, None]
    beamform = Beamformer(probe, Sampling(1e6, 0, 200), x, z, z / probe.speed)
    np.testing.assert_allclose(beamform(np.tile(channels, (200, 1, 1))), expected, atol=1e-5)


def test_the_recorded_disk_is_beamformed_as_by_pymust(data):
    disk = read_channels(data / "rf/PWI_disk.mat")
    param = pymust.utils.Param()
    param.update(
        fs=disk.sampling.rate, fc=5e6, pitch=disk.probe.pitch, c=1480, t0=np.array([9.95e-6])
    )
    param.update(Nelements=128, bandwidth=15, fnumber=1, TXdelay=np.zeros((1, 128)), width=2.62e-4)
    x, z = np.meshgrid(np.linspace(-0.0125, 0.0125, 51), np.linspace(0.01, 0.035, 51))
    iq = pymust.rf2iq(disk.rf.astype(float), param)
    theirs = pymust.dasmtx(iq, x, z, param) @ iq.reshape(-1, 32, order="F")
    theirs = theirs.reshape(51, 51, 32, order="F")
    arrival = first_arrival(disk.probe, disk.delays, x, z)
    beamform = Beamformer(disk.probe, disk.sampling, x, z, arrival, 1)
    ours = beamform(demodulate(disk.rf, disk.sampling, 5e6, disk.bandwidth))
    assert np.vdot(ours, theirs).real / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.99


def test_the_map_shows_the_disk_turning(data, tmp_path):
    assert (
        cli("doppler", data / "rf/PWI_disk.mat", "--out", tmp_path, "--json").json["frames"] == 32
    )
    result = np.load(tmp_path / "map.npz")
    x, z = np.meshgrid(result["x"], result["z"])
    disk = np.hypot(x, z - 0.0225) < 0.008
    assert abs(np.corrcoef(x[disk], result["velocity"][disk])[0, 1]) > 0.97


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"x": 1}, "RF"),
        ({"RF": np.ones((9, 4, 3)), "param": {"fs": 2e7, "fc": 5e6}}, "param.pitch"),
        ({"RF": np.ones((9, 4)), "param": {"fs": 2e7}}, "pulse"),
    ],
)
def test_incomplete_channel_data_are_refused(tmp_path, variables, cause):
    savemat(tmp_path / "a.mat", variables)
    assert cli("doppler", tmp_path / "a.mat", "--out", tmp_path / "out").refused(cause)
