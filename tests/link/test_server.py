import json
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import beating, serving

import sonoloop
from sonoloop import InputError, LineAgent, Replay, compress
from sonoloop.acoustics.beamforming import Beamformer
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import Scatterers, complex_noise, simulate
from sonoloop.link import connections, igtl
from sonoloop.link.client import Link
from sonoloop.link.lines import LineSession
from sonoloop.link.recording import Recorder

SHAPE = (24, 32)
FRAMES = beating(6, SHAPE)
GREY = np.full((24, 4), 0.4, np.float32)
GOOD = igtl.pack_image("DATA_0", GREY)


@pytest.fixture
def port():
    with serving(LineSession(LineAgent(SHAPE, 4))) as port:
        yield port


@pytest.fixture
def link(port):
    with closing(Link(port=port, timeout=10)) as link:
        yield link


def after_grey():
    agent = LineAgent(SHAPE, 4)
    agent.act()
    return agent.perceive(GREY).mean, agent.act().tolist()


def test_the_link_gives_what_the_python_api_gives(link):
    for _ in range(2):
        remote, local = (sonoloop.run(x, Replay(FRAMES)) for x in (link, LineAgent(SHAPE, 4)))
        for theirs, ours in zip(remote, local, strict=True):
            assert np.array_equal(theirs.belief["RECONSTRUCTION"], ours.belief.mean)
            assert np.array_equal(theirs.belief["UNCERTAINTY"], ours.belief.std)
        link.reset()
    assert np.flatnonzero(link.perceive(GREY[:, :2], [3, 9])["UNCERTAINTY"][0] == 0).tolist() == [
        3,
        9,
    ]


def test_split_and_unknown_messages_are_followed(link):
    for byte in igtl.pack("TRANSFORM", "probe", bytes(48)) + GOOD:
        link.socket.sendall(bytes([byte]))
    assert np.array_equal(link.answer()["RECONSTRUCTION"], after_grey()[0])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (GOOD[:-1] + b"!", "CRC"),
        (igtl.pack_image("DATA_7", GREY), "stale"),
        (igtl.pack_image("DATA", GREY[:, :3]), "shape"),
        (igtl.pack_image("DATA", GREY * np.nan), "finite"),
        (igtl.pack_image("DATA", GREY * 9), r"\[0, 1\]"),
        (igtl.pack("IMAGE", "DATA", GOOD[58:-4]), "size"),
        (igtl.pack("STRING", "x", b"\0\3\0\2{{"), "JSON"),
        (igtl.pack_json("x", {"sequence": 0, "fired": [[1], 2]}) + GOOD, "line numbers"),
    ],
    ids=range(8),
)
def test_a_bad_message_gets_an_error_and_changes_nothing(link, message, cause):
    link.socket.sendall(message)
    with pytest.raises(InputError, match=cause):
        link.answer()
    assert np.array_equal(link.perceive(GREY)["RECONSTRUCTION"], after_grey()[0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (GOOD[:42] + struct.pack(">QQ", 2**60, 0), "limit"),
        (b"GET / HTTP/1.1\r\n" * 4, "version"),
        (GOOD[:99], "stalled"),
    ],
    ids=range(3),
)
def test_a_lost_client_is_told_and_dropped_while_others_go_on(port, link, data, cause, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.2)
    with closing(Link(port=port)) as lost:
        lost.socket.sendall(data)
        with pytest.raises(InputError, match=cause):
            lost.answer()
        with pytest.raises(InputError, match="closed"):
            lost.answer()
    assert link.perceive(GREY)["RECONSTRUCTION"].shape == SHAPE


def test_a_viewer_that_never_reads_does_not_hold_the_scanner_up():
    agent = LineAgent((256, 256), 2, model="interpolate", policy="golden")
    with (
        serving(LineSession(agent)) as port,
        socket.create_connection(("127.0.0.1", port)),
        closing(Link(port=port, timeout=5)) as link,
    ):
        for _ in range(60):
            link.perceive(np.zeros((256, 2), np.uint8))
        assert link.action["sequence"] == 60


def test_after_a_disconnect_in_mid_frame_the_recording_opens_and_the_exam_goes_on(tmp_path):
    path = tmp_path / "run.h5"
    session = LineSession(LineAgent(SHAPE, 4), recorder=Recorder(tmp_path))
    with serving(session) as port:
        with closing(Link(port=port)) as link:
            link.perceive(GREY)
            link.perceive(GREY[:, :1], [5])
            link.socket.sendall(GOOD[:200])
            link.socket.shutdown(socket.SHUT_WR)
            while link.socket.recv(999):
                pass
        script = f"import sonoloop; print(sonoloop.load_run({str(path)!r}).actions[1].tolist())"
        assert (
            subprocess.check_output([sys.executable, "-c", script], text=True)
            == "[5, -1, -1, -1]\n"
        )
        with closing(Link(port=port)) as link:
            assert link.action["sequence"] == 2
    session.reset()


@settings(max_examples=400)
@given(st.data())
def test_fuzzed_messages_raise_only_input_errors(data):
    kind, body = data.draw(
        st.sampled_from([("IMAGE", GOOD[58:]), ("STRING", b'\0\3\0\x0e{"reset":true}')])
    )
    body = bytearray(body[: data.draw(st.none() | st.integers(0, 99))])
    for place, value in data.draw(
        st.lists(st.tuples(st.integers(0, 75), st.integers(0, 255)), max_size=4)
    ):
        body[place : place + 1] = [value]
    stream = bytearray(igtl.pack(kind, "x", bytes(body)) + data.draw(st.binary(max_size=70)))
    stream[1] = data.draw(st.integers(1, 2))
    parser, cut, seen = igtl.Parser(), data.draw(st.integers(0, 200)), []
    with suppress(InputError):
        for part in (stream[:cut], stream[cut:]):
            for message in parser.feed(bytes(part)):
                seen.append(message.body)
                with suppress(InputError):
                    message.image() if kind == "IMAGE" else message.json()
    assert seen[0] == body


@pytest.mark.parametrize("version", [1, 2])
def test_pyigtl_exchanges_messages(port, version):
    client = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    try:
        assert json.loads(client.wait_for_message("ACTION", 10).string)["sequence"] == 0
        message = pyigtl.ImageMessage(GREY[None], device_name="DATA_0")
        message.header_version, message.metadata = version, {"probe": "P4"} if version > 1 else {}
        client.send_message(message)
        mean, lines = after_grey()
        assert np.array_equal(client.wait_for_message("RECONSTRUCTION", 10).image[0], mean)
        assert json.loads(client.wait_for_message("ACTION", 10).string)["lines"] == lines
    finally:
        client.stop()


@pytest.mark.skipif(
    not Path("/usr/include/openigtlink").exists(), reason="needs libopenigtlink-dev"
)
def test_the_cpp_library_exchanges_messages(port, tmp_path):
    source, program = Path(__file__).with_name("peer.cxx"), tmp_path / "peer"
    subprocess.run(
        ["g++", "-I/usr/include/openigtlink", source, "-lOpenIGTLink", "-o", program], check=True
    )
    _, pixels, action = subprocess.check_output(
        [program, str(port)], text=True, timeout=20
    ).splitlines()
    mean, lines = after_grey()
    np.testing.assert_allclose(np.array(pixels.split(), float), mean.ravel(), atol=1e-5)
    assert json.loads(action)["lines"] == lines


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave with instrument-control")
def test_the_matlab_client_runs_under_octave(port):
    script = (
        f"pkg load instrument-control; first = sonoloop_step([], {port});"
        "[lines, picture] = sonoloop_step(0.4 * ones(24, numel(first)));"
        "printf('%d ', lines - 1); printf('\\n'); printf('%f ', picture');"
    )
    examples = Path(__file__).parents[2] / "examples"
    output = subprocess.check_output(
        ["octave-cli", "--eval", script], cwd=examples, text=True, timeout=60
    )
    lines, pixels = (np.array(line.split(), float) for line in output.splitlines())
    assert lines.tolist() == after_grey()[1]
    np.testing.assert_allclose(pixels, after_grey()[0].ravel(), atol=1e-5)


def test_each_kind_of_line_compresses_to_the_same_grey():
    amplitude, carrier = (
        np.full((400, 2), [1000, 10]),
        np.exp(0.5j * np.pi * np.arange(400))[:, None],
    )
    for kind, lines in (
        ("envelope", amplitude),
        ("iq", amplitude * carrier),
        ("rf", amplitude * carrier.real),
    ):
        grey = compress(lines, kind, dynamic_range=50, full_scale=1000, depth=30)
        np.testing.assert_allclose(grey, np.tile([1, 0.2], (30, 1)), atol=1e-5)
    assert compress(np.array([[0], [255], [51], [51]], np.uint8), depth=2)[:, 0] == pytest.approx(
        [0.5, 0.2]
    )


def test_focused_transmits_through_the_beamformer_reach_the_agent(rng):
    probe, sampling = Probe(32), Sampling(2e6, 45e-6, 90)
    angles, depths = np.linspace(-0.4, 0.4, 32), np.linspace(0.04, 0.06, 24)
    bearing, distance = rng.uniform(-0.5, 0.5, (1, 300)), rng.uniform(0.038, 0.062, (1, 300))
    bright = np.where((bearing > 0) & (distance > 0.05), 1, 0.02) * complex_noise((1, 300), rng)
    scene = Scatterers(
        distance * np.sin(bearing), distance * np.cos(bearing), bright, np.zeros((1, 1))
    )

    def line(angle):
        beamform = Beamformer(
            probe, sampling, depths * np.sin(angle), depths * np.cos(angle), depths / 1540
        )
        return beamform(simulate(probe, probe.focus(angle, 0.05), scene, sampling, 1e-6))[:, 0]

    with (
        serving(LineSession(LineAgent(SHAPE, 4), "iq", 40)) as port,
        closing(Link(port=port)) as link,
    ):
        for _ in range(4):
            picture = link.perceive(np.stack([line(angles[i]) for i in link.act()], 1))[
                "RECONSTRUCTION"
            ]
    assert picture[15:, 19:].mean() > picture[:9].mean() + 0.35
