import re
import subprocess
import sys

import av
import numpy as np
import pytest
from support import FAN, cli, save_video, screen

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
    assert links == ["data:"] * 6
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
        assert name not in cli("scan", path, "--out", out, "--json").out
        assert all(name.encode() not in file.read_bytes() for file in out.iterdir())
        region = re.findall('<img src="(.*?)"', (out / "report.html").read_text())[0]
        videos.append(decoded(out / "scan.mp4").astype(float))
        outputs.append((region, sonoloop.load_run(out / "run.h5").mean.tobytes()))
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
