import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from threading import Thread
from time import sleep

import numpy as np
import pytest
from support import beating, cli

import sonoloop
from sonoloop import InputError

STUDY = """files = ["écho loops/*.npy"]
geometry = "lines"
shape = [32, 32]
models = ["kalman"]
policies = ["information", "random"]
budgets = [2, 4]
seeds = [0, 1]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    (folder / "écho loops").mkdir()
    for seed in range(3):
        np.save(folder / f"écho loops/DOE {seed}.npy", beating(20, (32, 32), seed))
    (folder / "écho loops/DOE 3.npy").write_bytes(b"\x93NUMPY")
    (folder / "study.toml").write_text(STUDY, "utf-8")
    return folder


def table(folder):
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return [row | {"ms_per_frame": ""} for row in csv.DictReader(file)]


def wait_for_runs(folder, count):
    for _ in range(12_000):
        if len(list(folder.glob("runs/*.json"))) >= count:
            return
        sleep(0.01)


@pytest.fixture(scope="module")
def local(home):
    """A study that was killed part of the way through, and then resumed."""
    out = home / "local"
    arguments = ["study", home / "study.toml", "--out", out, "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "sonoloop", *arguments, "--workers", "1"]
    ) as first:
        wait_for_runs(out, 3)
        first.kill()
    assert not (out / "results.csv").exists()
    done = {path: path.stat().st_mtime_ns for path in out.glob("runs/*.json")}
    figures = cli(*arguments).json
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert (figures["runs"], figures["failed"]) == (32, 8)
    return out


def test_a_bad_file_is_reported_and_the_rest_compared_without_names(local):
    rows = table(local)
    assert {row["recording"] for row in rows if row["error"]} == {"recording 4"}
    means = {
        p: np.mean([float(r["psnr"]) for r in rows[:24] if r["policy"] == p])
        for p in ("information", "random")
    }
    assert means["information"] > means["random"]
    assert "±" in (local / "report.html").read_text("utf-8")
    assert not any(b"DOE " in path.read_bytes() for path in local.rglob("*.*"))


def test_a_cluster_that_loses_a_worker_matches_the_local_run(home, local):
    from distributed import Client, LocalCluster

    out = home / "cluster"
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        with Client(cluster) as client:
            victim = next(iter(client.run(os.getpid).values()))
        killer = Thread(target=lambda: (wait_for_runs(out, 10), os.kill(victim, signal.SIGKILL)))
        killer.start()
        assert (
            cli(
                "study", home / "study.toml", "--out", out, "--scheduler", cluster.scheduler_address
            ).status
            == 0
        )
        killer.join()
    assert table(out) == table(local)


def test_a_study_file_reads_the_same_however_it_was_saved(home, local):
    variant = "\ufeff" + STUDY.replace("\n", "\r\n").replace(
        '"écho loops/*.npy"', r"'écho loops\*.npy'"
    )
    (home / "windows.toml").write_bytes(variant.replace('["kalman"]', '"kalman"').encode())
    before = {path.name for path in local.glob("runs/*")}
    shutil.copytree(local / "runs", home / "windows/runs")
    sonoloop.study(home / "windows.toml", out=home / "windows")
    assert {path.name for path in home.glob("windows/runs/*")} == before
    assert table(home / "windows") == table(local)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("budgets", "budget", "unknown setting 'budget'"),
        ("[2, 4]", '["2"]', "must be a whole number"),
        ("[2, 4]", "[99]", "from 1 to 32"),
        ('"random"', '"randon"', "unknown policy"),
        ("*.npy", "*.avi", "no file matches"),
        ("[0, 1]", "[0, 1", "Unclosed"),
    ],
)
def test_a_mistake_stops_the_study_at_once(home, old, new, cause):
    (home / "bad.toml").write_text(STUDY.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=cause):
        sonoloop.study(home / "bad.toml", out=home / "bad")


def test_names_are_opt_in_and_stay_text(tmp_path):
    np.save(tmp_path / "=1+<b>.npy", beating(2, (32, 32)))
    text = (
        STUDY.replace('"écho loops/*.npy"', json.dumps("=1+<b>.npy") + ', "<i>.npy"')
        + "names = true"
    )
    (tmp_path / "study.toml").write_text(text)
    assert cli("study", tmp_path / "study.toml", "--out", tmp_path, "--workers", 1).status == 0
    assert table(tmp_path)[0]["recording"] == "'=1+<b>.npy"
    assert "&lt;i&gt;.npy" in (tmp_path / "report.html").read_text("utf-8")
