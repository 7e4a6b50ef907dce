"""Recorded sweeps and simulated loops, through files and the `scan` workflow."""

from functools import cache

import h5py
import numpy as np
import pymust
import pytest
from channels import phantoms
from channels.phantoms import CONVEX, LINEAR, PHASED, PyMUSTScanner, locate, pixels_of
from scipy.io import savemat
from support import cli, save_video, screen

from sonoloop import InputError
from sonoloop.acoustics.beamforming import demodulate
from sonoloop.acoustics.geometry import parse
from sonoloop.acoustics.probe import Sampling
from sonoloop.files.runs import open_run
from sonoloop.loop import run
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.scanners import SweepScanner

PINS = np.array([[-2.5e-3, 15e-3], [3e-3, 26e-3]])
KINDS = "phased", "convex", "linear", "plane", "diverging"


@cache
def sweep(kind):
    """RF, probe, sampling and delays. The delays are PyMUST's own, wherever it has them."""
    probe = {"convex": CONVEX, "linear": LINEAR, "plane": LINEAR}.get(kind, PHASED)
    param, sampling = phantoms.must_param(probe), phantoms.sampling_to(32, probe)
    if kind == "phased":
        angles = np.radians(np.linspace(-25, 15, 20))
        delays = pymust.txdelay(0.025 * np.sin(angles), 0.025 * np.cos(angles), param)
    elif kind == "plane":
        delays = pymust.txdelay(param, np.radians([0, -6, 6, -3, 3]))
    elif kind == "diverging":
        delays = pymust.txdelay(param, np.radians([-10, -3, 3, 10]), np.radians([60] * 4))
    else:  # an aperture of 17 elements that walks along the array
        middles = np.arange(8, probe.elements - 8)
        x = probe.positions[middles] + 0.02 * np.sin(probe.normals[middles])
        z = probe.depths[middles] + 0.02 * np.cos(probe.normals[middles])
        firing = abs(np.arange(probe.elements) - middles[:, None]) <= 8
        delays = np.where(firing, -probe.distances(x, z) / probe.speed, np.nan)
        delays -= np.nanmin(delays, 1, keepdims=True)
    scanner = PyMUSTScanner(probe, sampling, *PINS.T, np.ones(2))
    rf = np.stack([scanner.fire(row, np.ones(probe.elements)) for row in delays], 2)
    return (2e4 * rf / abs(rf).max()).round().astype(np.int16), probe, sampling, delays


def save_must(path, kind, frames=1):
    rf, probe, sampling, delays = sweep(kind)
    param = {"fs": sampling.rate, "fc": probe.frequency, "pitch": probe.pitch, "PRP": 2e-4}
    param |= {"radius": probe.radius, "TXdelay": delays, "t0": []}
    savemat(path, {"RF": np.stack([rf] * frames, 3).squeeze(), "param": param})
    return path


def save_zea(path, kind, iq=False, older=False):
    """Each record starts at a time of its own, and its pulses peak a cycle after they start."""
    rf, probe, sampling, delays = sweep(kind)
    skipped, count = 9 + 7 * (np.arange(len(delays)) % 3), len(rf) - 30
    raw = np.stack([rf[at : at + count, :, n] for n, at in enumerate(skipped)])[..., None]
    if iq:
        mixed = demodulate(raw.swapaxes(0, 1), Sampling(sampling.rate, 0, count), probe.frequency)
        raw = np.concatenate([mixed.real, mixed.imag], -1).swapaxes(0, 1)
    scan = {"sampling_frequency": sampling.rate, "center_frequency": probe.frequency}
    scan |= {"initial_times": skipped / sampling.rate + 1 / probe.frequency, "sound_speed": 1540}
    scan |= {"t0_delays": np.nan_to_num(delays), "tx_apodizations": ~np.isnan(delays)}
    geometry = np.stack([probe.positions, 0 * probe.depths, probe.depths], 1)
    with h5py.File(path, "w") as file:
        track = file if older else file.create_group("tracks/track_0")
        track["data/raw_data"] = raw[None]
        file["scan/probe_geometry" if older else "probe/probe_geometry"] = np.float32(geometry)
        for name, value in scan.items():
            track[f"scan/{name}"] = np.float32(value)
    return path


def assert_pins_are_found(scanner):
    agent = TransmitAgent(**scanner.settings, budget=3)
    settled = [step.belief.mean for step in run(agent, scanner)][8:]
    full = agent.full_picture(scanner.echoes(agent.full_scan(), 0))
    for picture in (*settled, full):
        for pin in PINS:
            found = locate(picture, *pixels_of(agent), pin, 0.003)
            assert np.linalg.norm(found - pin) < agent.setup.probe.wavelength
    return agent


@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_is_known_by_its_delays_alone(tmp_path, kind):
    agent = assert_pins_are_found(SweepScanner.from_file(save_must(tmp_path / "a.mat", kind), 16))
    assert set(agent.catalogue.kinds) == {kind if kind in KINDS[3:] else "focused"}
    if kind == "phased":
        assert (agent.layout.left, agent.layout.right) == pytest.approx((-25, 15), abs=0.01)
        assert agent.setup.focus == pytest.approx(25, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "iq", "older"),
    [("convex", False, False), ("plane", True, False), ("phased", False, True)],
)
def test_zeas_raw_data_give_the_same_pins(tmp_path, kind, iq, older):
    assert_pins_are_found(
        SweepScanner.from_file(save_zea(tmp_path / "a.hdf5", kind, iq, older), 16)
    )


def test_a_slow_lens_does_not_push_the_pins_deeper(tmp_path):
    with h5py.File(path := save_zea(tmp_path / "a.hdf5", "linear"), "r+") as file:
        file["probe/lens_thickness"], file["probe/lens_sound_speed"] = 1.5e-3, 1000.0
        file["tracks/track_0/scan/initial_times"][:] += 3e-3 / 1000 - 3e-3 / 1540  # 0.8 mm
    assert_pins_are_found(SweepScanner.from_file(path, 16))


def test_zeas_sliding_receive_aperture_is_put_back_on_its_elements(tmp_path):
    path, heard = (
        save_zea(tmp_path / "a.hdf5", "linear"),
        np.arange(32)[:, None] // 2 + np.arange(33),
    )
    with h5py.File(path, "r+") as file:
        raw = file.pop("tracks/track_0/data/raw_data")[()]
        file["tracks/track_0/data/raw_data"] = np.take_along_axis(
            raw, heard[None, :, None, :, None], 3
        )
        file["tracks/track_0/scan/rx_aperture_indices"] = heard
    assert_pins_are_found(SweepScanner.from_file(path, 16))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("probe/probe_geometry", np.random.default_rng(0).random((32, 3)) / 300, "evenly"),
        ("tracks/track_0/scan/t0_delays", np.zeros((3, 32)), "t0_delays must have shape"),
        ("tracks/track_0/scan/t0_delays", np.arange(640).reshape(20, 32) % 2 * 1e-6, "no single"),
        ("tracks/track_0/scan/center_frequency", np.arange(20.0), "the same for every"),
    ],
)
def test_a_zea_file_that_cannot_be_beamformed_says_why(tmp_path, name, value, cause):
    with h5py.File(path := save_zea(tmp_path / "a.hdf5", "phased"), "r+") as file:
        del file[name]
        file[name] = value
    with pytest.raises(InputError, match=cause):
        SweepScanner.from_file(path)


def scan(file, *options):
    return cli("scan", file, "--out", file.parent / "out", "--json", *options)


@pytest.mark.parametrize("frames", [1, 6])
def test_a_replayed_sweep_is_scored_over_its_angles(tmp_path, frames):
    figures = scan(save_must(tmp_path / "Jane-Doe.mat", "phased", frames), "--budget", 5).json
    assert figures["frames"] == (8 if frames == 1 else 6) and figures["psnr"] > 20
    assert figures["transmits_in_full_scan"] == 20
    assert list(figures["baselines"]) == ["hold with sweep"]
    fan = parse(figures["geometry"], (1, 1))
    assert (fan.left, fan.right) == (-25, 15)
    with open_run(tmp_path / "out/run.h5") as stored:
        assert stored.settings["input"] == "channels" and stored.noise[0].max() > 0
    assert all(b"Jane" not in path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert cli("review", tmp_path / "out/run.h5", "--out", tmp_path / "again", "--json").json


def test_zeas_plane_waves_are_replayed(tmp_path):
    figures = scan(save_zea(tmp_path / "a.hdf5", "plane"), "--budget", 3).json
    assert (figures["wide_per_frame"], figures["transmits_in_full_scan"]) == (3, 5)
    assert figures["psnr"] > 25


def test_a_loop_is_simulated_beside_each_kind_of_transmit_alone(tmp_path):
    (probe := tmp_path / "probe.toml").write_text(
        "elements = 32\npitch = 3e-4\nfrequency = 2.72e6\ndepths = [8, 56]\nshape = [48, 48]"
    )
    loop = save_video(tmp_path / "loop.mkv", screen(frames=6))
    figures = scan(loop, "--scanner", "channels", "--probe", probe, "--budget", 3, "--snr", 80).json
    assert list(figures["baselines"]) == ["focused only", "wide only", "hold with sweep"]
    assert figures["psnr"] > figures["baselines"]["hold with sweep"]["psnr"] + 3
    assert figures["wide_per_frame"] > 1
    assert "Noise floor" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--snr", 30), "for the simulator"),
        (("--mean-budget", 4), "mean_budget is not for channel data"),
        (("--waves", "wide"), "cannot be fired"),
        (("--budget", 500), "cannot be fired"),
    ],
)
def test_options_that_a_sweep_cannot_follow_are_refused(tmp_path, options, cause):
    assert scan(save_must(tmp_path / "a.mat", "phased"), *options).refused(cause)
