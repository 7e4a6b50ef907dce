"""`sonoloop serve` as a process, and what it has recorded when things go wrong."""

import json
import re
import socket
import time
from contextlib import closing, contextmanager

import numpy as np
from support import cli, started

import sonoloop
from sonoloop.files.runs import HELD_SECONDS
from sonoloop.link.client import Link


@contextmanager
def server(*arguments, **options):
    with started("serve", "--port", 0, *arguments, **options) as process:
        try:
            yield (
                process,
                int(re.fullmatch(r"Listening on 127.0.0.1:(\d+)\n", process.stderr.readline())[1]),
            )
        finally:
            process.kill()


def step(link):
    return link.perceive(np.full((112, len(link.act())), 99, np.uint8))


def test_the_commands_serve_emulate_and_record(tmp_path):
    with server("--out", tmp_path, "--json", "--group", 2, "--noise", 0.01) as (process, port):
        assert (
            cli("emulate", "--port", port, "--noise", 0.01, "--depth", 150, "--json").json["psnr"]
            > 30
        )
        process.terminate()
        assert json.loads(process.stdout.read()) == {"steps": 30}
    run = sonoloop.load_run(tmp_path / "run.h5")
    assert (run.mean.shape, run.actions.shape) == ((30, 112, 112), (30, 14))
    assert run.geometry.startswith("sector")
    assert run.pixel_size == (1e-3, 1e-3)
    np.testing.assert_allclose(run.noise, 0.01, rtol=1e-5)


def test_a_full_disk_stops_the_recording_but_not_the_steering(tmp_path):
    with server("--out", tmp_path, "--model", "hold", file_limit=6_000_000) as (process, port):
        with closing(Link(port=port)) as link:
            for _ in range(150):
                step(link)
            assert "recording has stopped" in link.action["warning"]
            assert step(link)["RECONSTRUCTION"].shape == (112, 112)
        process.terminate()
        assert process.communicate()[1].count("recording has stopped") == 1
        assert process.returncode == 0
    run = sonoloop.load_run(tmp_path / "run.h5")
    assert 15 <= len(run.mean) == len(run.actions) == len(run.used) < 60
    assert (run.mean.max((1, 2)) == np.float32(99 / 255)).all()


def test_a_killed_server_has_written_all_but_its_last_moments(tmp_path):
    """The frames come too steadily for the server ever to fall idle."""
    with (
        server("--out", tmp_path, "--model", "hold") as (process, port),
        closing(Link(port=port)) as link,
    ):
        for _ in range(12):
            step(link)
            time.sleep(HELD_SECONDS / 4)
        process.kill()
    assert len(sonoloop.load_run(tmp_path / "run.h5").mean) >= 12 - 5


def test_a_busy_port_gets_one_line_and_no_address_is_announced():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert cli("serve", "--port", port, "--view", "--view-port", 0).refused("in use")
        assert cli("serve", "--port", 0, "--view", "--view-port", port).refused(str(port))
