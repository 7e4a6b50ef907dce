import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from pydicom import dcmread
from support import FAN, beating, cli, save_video, screen

import sonoloop
from sonoloop.acoustics.geometry import describe


def decoded(path):
    with av.open(str(path)) as video:
        return np.stack([frame.to_ndarray(format="gray") for frame in video.decode()])


def test_the_default_loop_gives_every_output(tmp_path):
    figures = cli("scan", "--out", tmp_path, "--json").json
    assert figures["frames"] == 30
    assert figures["psnr"] > figures["baselines"]["random"]["psnr"] > 25
    assert 0 < figures["mae"] < 0.03 < 0.8 < figures["ssim"] < 1
    assert figures["ms_per_frame"] > 0
    assert {path.name for path in tmp_path.iterdir()} == {"scan.mp4", "report.html", "run.h5"}
    assert len(decoded(tmp_path / "scan.mp4")) == 30
    links = re.findall(r'(?:src|href)="(.{5})', (tmp_path / "report.html").read_text())
    assert set(links) <= {"data:"}
    assert figures["reviewed"]["psnr"] > figures["psnr"]
    assert figures["psnr"] > figures["baselines"]["hold with sweep"]["psnr"] + 3
    run = sonoloop.load_run(tmp_path / "run.h5")
    assert (run.actions.shape, run.mean.shape, run.seed) == ((30, 7), (30, 112, 112), 0)
    assert run.geometry == figures["geometry"]
    fired = np.take_along_axis(run.mean, run.actions[:, None], 2)
    assert np.array_equal(fired, run.measurements)


def test_burned_in_text_and_the_files_name_reach_no_output(tmp_path):
    outputs, videos = [], []
    for name in ("DOE^JANE", "ROE^RICK"):
        np.save(path := tmp_path / f"{name}.npy", screen(text=name))
        out = tmp_path / str(len(outputs))
        ink = (screen(text=name) != screen()).any(0)
        assert not any(frame[ink].any() for frame in sonoloop.inspect(path).frames())
        # The region that is found moves by a twentieth of a pixel with the text, so it is given.
        assert (
            name not in cli("scan", path, "--geometry", describe(FAN), "--out", out, "--json").out
        )
        assert all(name.encode() not in file.read_bytes() for file in out.iterdir())
        pictures = re.findall(r"[A-Za-z0-9+/]{500,}", (out / "report.html").read_text())
        videos.append(decoded(out / "scan.mp4").astype(float))
        outputs.append(
            (hash(tuple(pictures)), hash(sonoloop.load_run(out / "run.h5").mean.tobytes()))
        )
    assert outputs[0] == outputs[1]
    assert abs(videos[0] - videos[1]).max() < 100  # an encoder need not repeat bit for bit


def test_geometry_overrides_what_was_found_and_nothing_is_overwritten_unasked(tmp_path):
    path = save_video(tmp_path / "a loop é.mkv", screen(frames=3))
    arguments = "scan", path, "--model", "kalman", "--out", tmp_path / "out", "--json"
    assert cli(*arguments, "--geometry", describe(FAN)).json["geometry"] == describe(FAN)
    before = (tmp_path / "out/run.h5").read_bytes()
    assert cli(*arguments).refused("--overwrite")
    assert cli(*arguments, "--overwrite", "--budget", 500).refused("budget")
    assert (tmp_path / "out/run.h5").read_bytes() == before
    assert cli(*arguments, "--overwrite").json["geometry"] != describe(FAN)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.mp4"], "No such file"),
        (["--budget", "many"], "--budget"),
        (["--geometry", "sector:x=1"], "write sector:x=N"),
        (["--geometry", "linear:left=900,right=999,top=0,bottom=9"], "outside"),
        (["--show", "likeliest"], "diffusion"),
    ],
)
def test_bad_arguments_get_one_line_and_leave_nothing(tmp_path, arguments, cause):
    assert cli("scan", *arguments, "--out", tmp_path / "out").refused(cause)
    assert not (tmp_path / "out").exists()


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sonoloop", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "scan" in result.stdout
    assert not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)


@pytest.fixture
def loop(tmp_path):
    np.save(path := tmp_path / "loop.npy", beating(6, (32, 32)))
    return path


SMALL = "--geometry", "lines", "--shape", 32, 32


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--dehaze",),
        ("--show", "sample", "--lag", 1),
        ("--mean-budget", 2),
        ("--target-error", 0.08),
        ("--group", 2, "--budget", 1, "--noise", 0.03),
        ("--task", "ventricle"),
        ("--model", "diffusion", "--samples", 2),
    ],
    ids=lambda options: " ".join(map(str, options)),
)
def test_lines_that_were_not_fired_change_no_reconstruction(tmp_path, options):
    frames, results = beating(5, (32, 32)), []
    budget = () if {"--budget", "--mean-budget", "--target-error"} & {*options} else ("--budget", 2)
    for attempt in range(2):
        np.save(path := tmp_path / f"{attempt}.npy", frames)
        out = tmp_path / str(attempt)
        assert (
            cli("scan", path, *SMALL, *budget, *options, "--export", "dicom", "--out", out).status
            == 0
        )
        run = sonoloop.load_run(out / "run.h5")
        results.append(
            (run.actions, run.mean, run.std, dcmread(out / "reconstruction.dcm").pixel_array)
        )
        fired = np.array([np.isin(np.arange(32), lines) for lines in run.actions])
        assert not fired.all()
        frames = np.where(fired[:, None], frames, beating(5, (32, 32), seed=1))
    for first, second in zip(*results, strict=True):
        assert np.array_equal(first, second)


def test_noise_and_groups_reach_the_run_file(tmp_path, loop):
    arguments = "--group", 4, "--budget", 2, "--noise", 0.05, "--depth", 62
    assert cli("scan", *SMALL, *arguments, loop, "--out", tmp_path / "out").status == 0
    run = sonoloop.load_run(tmp_path / "out/run.h5")
    assert (np.diff(run.actions.reshape(6, 2, 4)) == 1).all()
    np.testing.assert_allclose(run.noise, 0.05, rtol=1e-5)
    truth = np.take_along_axis(np.load(loop), run.actions[:, None], 2)
    assert (run.measurements - truth).std() == pytest.approx(0.05, rel=0.1)
    assert (run.settings["group"], run.settings["noise"]) == (4, 0.05)
    assert run.pixel_size == pytest.approx((2e-3, 2e-3))


def test_a_users_own_policy_and_metric_are_named_as_module_and_object(tmp_path, loop, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_scan_parts.py").write_text(
        "def leftmost(forecast, budget, rng): return range(budget)\n"
        "def width(belief, truth): return truth.shape[1]\n"
    )
    parts = "--policy", "my_scan_parts:leftmost", "--metric", "my_scan_parts:width"
    figures = cli("scan", loop, *SMALL, *parts, "--json").json
    assert figures["my_scan_parts:width"] == 32
    assert (sonoloop.load_run("sonoloop-scan/run.h5").actions == np.arange(7)).all()
    assert cli("scan", loop, *SMALL, "--policy", "my_scan_parts:absent").refused("cannot load")
    assert not Path("sonoloop-scan-2").exists()


def test_several_files_get_a_folder_each_and_a_bad_one_stops_no_other(tmp_path, loop):
    (bad := tmp_path / "Roe_Mary.nii").write_bytes(b"x" * 999)
    result = cli("scan", bad, loop, *SMALL, "--out", out := tmp_path / "out")
    assert result.status == 1
    assert "1 of 2 recordings failed" in result.err
    assert {path.name for path in out.iterdir()} == {"report.html", "recording-2"}
    assert b"Roe" not in (out / "report.html").read_bytes()
    assert len(sonoloop.load_run(out / "recording-2/run.h5").mean) == 6
    sonoloop.scan(loop, out, overwrite=True, geometry="lines", shape=(32, 32))
    assert {path.name for path in out.iterdir()} == {"scan.mp4", "report.html", "run.h5"}
