import numpy as np
import pytest
from scipy.io import savemat

from sonoloop import InputError
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import Scatterers, simulate
from sonoloop.doppler.maps import doppler_map
from sonoloop.files.formats.must import read_must

PARAM = {"fs": 2e7, "fc": 5e6, "pitch": 3e-4}


def nearing_point(probe, delays):
    """RF of a point at 20 mm that nears at 0.05 m/s, at 5,000 pulses a second."""
    sampling, on = Sampling(2e7, 0, 700), ~np.isnan(delays)
    motion = -0.05 * np.arange(-8, 8)[None] / 5000
    point = Scatterers(np.zeros((1, 1)), np.full((1, 1), 0.02), np.ones((1, 1)), motion)
    iq = simulate(probe, np.where(on, delays, 0), point, sampling, 2e-7)
    return (iq * np.exp(2j * np.pi * 5e6 * sampling.times)[:, None, None]).real


@pytest.mark.parametrize(
    "fields",
    [
        {"PRF": 5000},
        {"PRP": 2e-4, "PRF": [], "t0": [], "TXdelay": [], "radius": [], "bandwidth": []},
        {"prf": 5000, "TXdelay": np.r_[[np.nan] * 6, np.zeros(20), [np.nan] * 6]},
        {"PRF": 5000, "radius": 0.015},
        {"PRF": 5000, "radius": np.inf},
    ],
)
def test_musts_conventions_give_the_point_and_its_speed(tmp_path, fields):
    probe = Probe(32, 3e-4, 5e6, radius=fields.get("radius") or np.inf)
    rf = nearing_point(probe, np.zeros(32))
    savemat(tmp_path / "a.mat", {"RF": rf, "param": PARAM | fields})
    result = doppler_map(read_must(tmp_path / "a.mat"))
    row, column = np.unravel_index(result.echo.argmax(), result.echo.shape)
    assert np.hypot(result.x[column], result.z[row] - 0.02) < 1.5e-4
    assert result.velocity[row, column] == pytest.approx(0.05, rel=0.1)


def test_a_sweep_is_read_from_an_array_or_a_cell_and_has_no_doppler_map(tmp_path, rng):
    rf, delays = rng.normal(size=(50, 8, 3)), rng.random((3, 8)) * 1e-6
    cell = np.empty(3, object)
    cell[:] = list(rf.transpose(2, 0, 1))
    for stored, rows in ((rf, delays), (cell, delays.T)):
        savemat(tmp_path / "a.mat", {"RF": stored, "param": PARAM | {"TXdelay": rows}})
        sweep = read_must(tmp_path / "a.mat")
        assert np.array_equal(sweep.echoes, rf[..., None]) and np.array_equal(sweep.delays, delays)
    with pytest.raises(InputError, match="3 different transmits: try sonoloop scan"):
        doppler_map(sweep)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"param": PARAM, "RF": []}, "needs the variables RF"),
        ({"param": {"fs": 2e7, "fc": 5e6}}, "param.pitch is missing"),
        ({"param": PARAM | {"pitch": 0.3}}, "must be in m, Hz"),
        ({"param": PARAM | {"fs": -1}}, "param.fs must be a positive"),
        ({"param": PARAM | {"TXdelay": np.zeros((2, 4))}}, "2 rows"),
        ({"param": PARAM | {"TXdelay": np.zeros(5)}}, "TXdelay differs"),
        ({"param": PARAM | {"TXdelay": np.full(4, np.nan)}}, "no element fires"),
        ({"param": PARAM | {"TXdelay": np.arange(4.0)}}, "in seconds"),
        ({"param": PARAM, "RF": np.full((9, 4, 3), np.nan)}, "no NaN"),
        ({"param": PARAM, "RF": np.ones((9, 4))}, "three pulses"),
        ({"param": PARAM}, "PRF or param.PRP"),
    ],
)
def test_incomplete_channel_data_are_refused(tmp_path, variables, cause):
    savemat(tmp_path / "a.mat", {"RF": np.ones((9, 4, 3))} | variables)
    with pytest.raises(InputError, match=cause):
        doppler_map(read_must(tmp_path / "a.mat"))


@pytest.mark.parametrize("name", ["empty-fields", "elements-off"])
def test_files_as_matlab_users_save_them(data, name):
    result = doppler_map(read_must(data / f"awkward/other/{name}.mat"))
    row, column = np.unravel_index(result.echo.argmax(), result.echo.shape)
    assert result.z[row] == pytest.approx(0.02, abs=3e-4)
    assert result.velocity[row, column] == pytest.approx(0.05, rel=0.05)


def test_the_map_shows_the_disk_turning(data):
    result = doppler_map(read_must(data / "rf/PWI_disk.mat"))
    x, z = np.meshgrid(result.x, result.z)
    disk = np.hypot(x, z - 0.0225) < 0.008
    assert abs(np.corrcoef(x[disk], result.velocity[disk])[0, 1]) > 0.97
