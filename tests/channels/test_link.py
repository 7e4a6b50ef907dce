"""The transmit agent behind the server, with Python and MATLAB as the scanner."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from channels.phantoms import PHASED
from scipy.io import loadmat, savemat
from support import beating, cli, serving, started

from sonoloop import InputError
from sonoloop.files.runs import open_run
from sonoloop.link.client import Link
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.catalogue import Transmits
from sonoloop.transmits.probe_file import read_probe
from sonoloop.transmits.simulator import SimulatedScanner
from sonoloop.workflows.channels import channel_session

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def scanner():
    return SimulatedScanner(beating(4, (48, 48)), PHASED, depths=(8, 56))


@pytest.fixture
def probe(tmp_path, scanner):
    clock = scanner.settings["sampling"]
    (path := tmp_path / "probe.toml").write_text(
        f"elements = 32\npitch = 3e-4\nfrequency = 2.72e6\nsample_rate = {clock.rate}\n"
        f"samples = {clock.count}\nshape = [48, 48]\ndepths = [8, 56]\n"
    )
    return path


def test_the_served_agent_is_the_python_one_and_its_exam_is_recorded(tmp_path, probe, scanner):
    twin, session = (
        TransmitAgent(**read_probe(probe), budget=3),
        channel_session(probe, tmp_path, budget=3),
    )
    with serving(session) as port, closing(Link(port=port)) as link:
        for _ in range(3):
            action, expected = link.act(), twin.act()
            sent = Transmits(
                1e-9 * np.array(action["delays_ns"]), np.array(action["gains"]), [], ()
            )
            np.testing.assert_allclose(sent.delays, expected.delays, atol=1e-9)
            echoes = scanner.acquire(sent)
            with pytest.raises(InputError, match="must have shape"):
                link.perceive(echoes[1:].T)
            picture = link.perceive(echoes.T)["RECONSTRUCTION"]
            np.testing.assert_allclose(picture, twin.perceive(echoes).mean, atol=1e-5)
        link.reset()
    with open_run(tmp_path / "run.h5") as stored:
        assert len(stored.mean) == 3 and stored.pixel_size == (1e-3, 1e-3)
        assert "near=8,far=56" in stored.geometry
    assert session.scene().controls() is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pitch = 3e-4", "", "must give pitch"),
        ("pitch = 3e-4", "pitch = 0.3", "in m, Hz"),
        ("pitch", "pich", "unknown setting 'pich'"),
        ("elements = 32", "elements = 'many'", "elements must be a whole number"),
        ("[8, 56]", "[8, 560]", "reach from"),
    ],
)
def test_a_wrong_probe_file_says_what_is_wrong(probe, old, new, cause):
    probe.write_text(probe.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        channel_session(probe)


def test_the_command_serves_the_example_probe_file():
    options = "--input", "channels", "--probe", EXAMPLES / "probe.toml", "--port", 0
    with started("serve", *options) as server:
        try:
            with closing(Link(port=int(server.stderr.readline().rpartition(":")[2]))) as link:
                assert np.shape(link.act()["delays_ns"]) == (7, 64)
                assert link.act()["shape"] == [256, 112]
        finally:
            server.terminate()
    assert cli("serve", "--input", "channels").refused("--probe")


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave with instrument-control")
@pytest.mark.parametrize("mode", ["BS100BW", "NS200BW"])
def test_the_verasonics_example_runs_under_octave(tmp_path, probe, scanner, mode):
    twin = TransmitAgent(**read_probe(probe), budget=3)
    first = twin.act()
    iq = scanner.acquire(first)
    iq = (2e4 * iq / abs(iq).max()).round()
    if mode == "BS100BW":
        buffer = np.stack([iq.real, -iq.imag], 1).reshape(-1, 32, 3)
    else:  # any real signal will do for RF
        probe.write_text(probe.read_text().replace("5440000", "10880000").replace("56", "28"))
        twin, buffer = TransmitAgent(**read_probe(probe), budget=3), iq.real
        first, iq = twin.act(), buffer
    savemat(tmp_path / "in.mat", {"RData": np.vstack(np.moveaxis(buffer, 2, 0)).astype(np.int16)})
    with serving(channel_session(probe, budget=3)) as port:
        script = f"""
            pkg load instrument-control; addpath('{EXAMPLES}'); load in.mat; n = {len(buffer)};
            Trans = struct('numelements', 32, 'frequency', 2.72); TX = struct('Delay', {{0, 0, 0}});
            Receive = struct('startSample', {{1, n+1, 2*n+1}}, 'endSample', {{n, 2*n, 3*n}},
                             'sampleMode', '{mode}');
            Control = struct('Command', [], 'Parameters', []);
            sonoloop_verasonics([], {port}); first = vertcat(TX.Delay);
            picture = sonoloop_verasonics(RData); next = vertcat(TX.Apod);
            command = Control.Command;
            save -v7 out.mat first picture next command"""
        subprocess.run(["octave-cli", "--eval", script], cwd=tmp_path, check=True, timeout=60)
    result = loadmat(tmp_path / "out.mat")
    np.testing.assert_allclose(result["first"], first.delays * 2.72e6, atol=2e-3)
    np.testing.assert_allclose(result["picture"], twin.perceive(iq).mean, atol=1e-5)
    np.testing.assert_allclose(result["next"], twin.act().gains, atol=1e-3)
    assert result["command"] == "update&Run"
