import numpy as np
import pymust
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sonoloop import InputError
from sonoloop.acoustics.beamforming import Beamformer, Receiver, demodulate, first_arrival
from sonoloop.acoustics.flow import colour_doppler, power_doppler, wall_filter
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import Scatterers, complex_noise, simulate, transmit_field
from sonoloop.acoustics.wavefronts import Wavefront, fit_wavefront
from sonoloop.files.formats.must import read_must

GATES, SAMPLING = np.linspace(0.06, 0.1, 16), Sampling(1e6, 72e-6, 64)
CONVEX = Probe(76, 0.508e-3, 3.57e6, radius=0.04957)


def sector_beamformer():
    distance, angle = np.meshgrid(GATES, np.radians(np.arange(-30, 31)), indexing="ij")
    x, z = distance * np.sin(angle), distance * np.cos(angle)
    return Beamformer(Probe(), SAMPLING, x, z, distance / Probe.speed)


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
    probe, angle, depth = Probe(), np.radians(12), GATES[9]
    x, z = (np.full((2, 1), depth * f(angle)) for f in (np.sin, np.cos))
    velocity = 300 * probe.wavelength / 2
    displacement = np.outer([-velocity, 0], np.arange(-15, 15) / 1500)
    scatterers = Scatterers(x, z, np.array([[1], [100]]), displacement)
    iq = simulate(probe, probe.focus(angle, depth), scatterers, SAMPLING, 2.6e-6)
    moving = wall_filter(sector_beamformer()(iq), 1500, 50)
    power = power_doppler(moving)
    assert np.unravel_index(power.argmax(), power.shape) == (9, 42)
    assert power.max() == pytest.approx(1, abs=0.1)
    found = colour_doppler(moving, 1500, probe.wavelength)[9, 42]
    assert found == pytest.approx(velocity, rel=0.02)


def test_the_stated_noise_gain_is_what_noise_gets(rng):
    beamform = sector_beamformer()
    measured = power_doppler(beamform(complex_noise((64, 80, 500), rng)))
    assert (measured / beamform.noise_gain).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("pulses", [1, 32, 45])
def test_steady_channels_sum_to_their_phases_and_unrecorded_depths_to_zero(pulses, rng):
    probe = Probe()
    x, z = np.array([0, 0, 0.01, 0]), np.array([0.08, 0.5, 0.07, 0.6])
    channels = complex_noise((probe.elements, pulses), rng)
    turns = np.exp(
        2j * np.pi * probe.frequency * (z[:, None] + probe.distances(x, z)) / probe.speed
    )
    expected = turns @ channels / probe.elements * (z < 0.1)[:, None]
    beamform = Beamformer(probe, Sampling(1e6, 0, 200), x, z, z / probe.speed)
    np.testing.assert_allclose(beamform(np.tile(channels, (200, 1, 1))), expected, atol=1e-4)


def test_the_recorded_disk_is_beamformed_as_by_pymust(data):
    disk = read_must(data / "rf/PWI_disk.mat")
    param = pymust.utils.Param()
    param.update(
        fs=disk.sampling.rate, fc=5e6, pitch=disk.probe.pitch, c=1480, t0=np.array([9.95e-6])
    )
    param.update(Nelements=128, bandwidth=15, fnumber=1, TXdelay=np.zeros((1, 128)), width=2.62e-4)
    x, z = np.meshgrid(np.linspace(-0.0125, 0.0125, 51), np.linspace(0.01, 0.035, 51))
    iq = pymust.rf2iq(disk.echoes[:, :, 0].astype(float), param)
    theirs = pymust.dasmtx(iq, x, z, param) @ iq.reshape(-1, 32, order="F")
    theirs = theirs.reshape(51, 51, 32, order="F")
    arrival = first_arrival(disk.probe, disk.delays[0], x, z)
    beamform = Beamformer(disk.probe, disk.sampling, x, z, arrival, 1)
    ours = beamform(disk.ensemble())
    assert np.vdot(ours, theirs).real / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.99


def test_complex_noise_is_white_circular_and_gaussian(rng):
    noise = complex_noise((50_000,), rng)
    assert stats.kstest(noise.view(np.float32) * 2**0.5, "norm").pvalue > 0.01
    assert abs(np.mean(noise**2)) < 0.02 and abs(np.mean(noise[1:] * noise[:-1].conj())) < 0.02


@given(st.booleans(), st.floats(-0.6, 0.6), st.floats(-60, 40), st.integers(0, 40))
def test_a_wavefront_is_recovered_from_its_delays(convex, angle, curvature, first):
    probe = CONVEX if convex else Probe()
    part = slice(first, first + 30)
    middle = probe.positions[part].mean(), probe.depths[part].mean()
    angle += probe.normals[part].mean()
    delays = np.full(probe.elements, np.nan)
    delays[part] = Wavefront(*middle, 2e-6, angle, curvature, 0).delays(probe)[part]
    found = fit_wavefront(probe, delays)
    assert found[3:5] == pytest.approx((angle, curvature), abs=1e-3)
    assert found.time == pytest.approx(2e-6, abs=1e-9)


def test_two_foci_at_once_are_no_wavefront():
    probe = Probe()
    delays = np.where(np.arange(80) < 40, probe.focus(0.4, 0.05), probe.focus(-0.4, 0.05))
    assert fit_wavefront(probe, delays) is None


def scattered(rng):
    x, z = rng.uniform(-0.02, 0.02, (2, 700)), rng.uniform(0.005, 0.06, (2, 700))
    return x, z, z / 1540


def test_spreading_is_the_transpose_of_beamforming(rng):
    receiver = Receiver(CONVEX, Sampling(5e6, 1e-5, 300), 1.0, 0.7, rng.random(76))
    where, iq = scattered(rng), complex_noise((300, 76, 2), rng)
    amplitude = complex_noise((2, 700), rng)
    spread = receiver.spread(list(zip(amplitude, *where, strict=True)))
    pixels = receiver.each(iq, *where)[0]
    assert np.vdot(spread, iq) == pytest.approx(np.vdot(amplitude, pixels), rel=1e-3)
    alone = receiver.ensemble(iq[..., :1], *(a[0] for a in where))
    np.testing.assert_allclose(alone[:, 0], pixels[0], atol=1e-4)


@pytest.mark.parametrize("device", ["cpu:0", "cuda"])
def test_pytorch_gives_the_same_sums(device, rng):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    ours, theirs = (
        Receiver(CONVEX, Sampling(5e6, 1e-5, 300), 1, 0.7, 1, d) for d in ("cpu", device)
    )
    where, iq = scattered(rng), complex_noise((300, 76, 2), rng)
    np.testing.assert_allclose(theirs.each(iq, *where), ours.each(iq, *where), atol=1e-3)
    np.testing.assert_allclose(theirs.ensemble(iq, *where), ours.ensemble(iq, *where), atol=1e-3)
