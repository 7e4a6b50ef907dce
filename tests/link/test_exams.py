"""Who may measure, who may connect, and what viewers are sent."""

import json
import socket
import struct
import tracemalloc
from contextlib import closing

import numpy as np
import pyigtl
import pytest
from support import beating, cli, serving

import sonoloop
from sonoloop import InputError, LineAgent, Replay
from sonoloop.link import igtl
from sonoloop.link.client import Link
from sonoloop.link.connections import admission
from sonoloop.link.lines import LineSession
from sonoloop.link.recording import Recorder

SHAPE = (24, 32)


def grey(level):
    return np.full((24, 4), level, np.float32)


def brightest(images):
    return pytest.approx(images["RECONSTRUCTION"].max())


@pytest.fixture
def session():
    return LineSession(LineAgent(SHAPE, 4, model="hold", policy="golden"))


@pytest.fixture
def port(session):
    with serving(session) as port:
        yield port


def test_a_watcher_can_neither_measure_nor_reset_and_never_gets_the_owners_answer(port):
    with closing(Link(port=port)) as owner, closing(Link(port=port)) as watcher:
        for level in (0.1, 0.2, 0.3):
            assert brightest(owner.perceive(grey(level))) == level
            for attempt in (watcher.reset, lambda: watcher.perceive(grey(1), [1, 2, 3, 4])):
                with pytest.raises(InputError, match="only watch"):
                    attempt()
        assert brightest(owner.perceive(grey(0.4))) == 0.4
        assert brightest(watcher.answer()) == 0.4


def test_a_watcher_takes_over_only_with_a_new_exam(port):
    with closing(Link(port=port)) as second:
        with closing(Link(port=port)) as first:
            first.perceive(grey(0.9))
            first.socket.shutdown(socket.SHUT_WR)
            assert not first.socket.recv(1)
        assert second.act().tolist() == second.act().tolist()
        with pytest.raises(InputError, match="another scanner's"):
            second.perceive(grey(0.2))
        second.reset()
        assert brightest(second.perceive(grey(0.2))) == 0.2


def test_a_client_catches_up_with_a_reset_by_another_that_has_left(port):
    with closing(Link(port=port)) as first:
        with closing(Link(port=port)) as second:
            second.reset()
            second.socket.shutdown(socket.SHUT_WR)
            assert not second.socket.recv(1)
        for step in sonoloop.run(first, Replay(beating(3, SHAPE))):
            assert np.array_equal(step.belief["RECONSTRUCTION"][:, step.action], step.measurement)


def test_a_second_emulator_is_refused_in_one_line(port):
    with closing(Link(port=port)) as owner:
        owner.perceive(grey(0.1))
        assert cli("emulate", "--port", port).refused("owns the exam")
        assert brightest(owner.perceive(grey(0.2))) == 0.2


def test_only_named_addresses_are_admitted():
    admits = admission("0.0.0.0", ["192.0.2.7", "198.51.100.0/24"])
    verdicts = map(admits, ["127.0.0.1", "192.0.2.7", "198.51.100.9", "192.0.2.8", "2001:db8::1"])
    assert [*verdicts] == [True, True, True, False, False]
    assert cli("serve", "--host", "0.0.0.0", "--model", "hold").refused("--allow")
    assert cli("serve", "--allow", "anyone", "--model", "hold").refused("--allow takes")


def test_a_client_that_is_not_admitted_is_sent_nothing(session, monkeypatch):
    monkeypatch.setattr("sonoloop.link.connections.admission", lambda *_: lambda address: False)
    with serving(session) as port, socket.create_connection(("127.0.0.1", port)) as client:
        assert client.recv(1) == b""


def test_a_message_too_large_to_be_a_measurement_is_refused_by_its_header(port):
    size, piece = 100 * 2**20, bytes(2**20)
    with closing(Link(port=port)) as link:
        link.socket.sendall(igtl.HEADER.pack(1, b"IMAGE", b"DATA", 0, size, 0))
        with pytest.raises(InputError, match="larger than any"):
            link.answer()
        tracemalloc.start()
        for _ in range(100):
            link.socket.sendall(piece)
        assert brightest(link.perceive(grey(0.5))) == 0.5
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < size / 10


def ask(link, kind, name=""):
    link.socket.sendall(igtl.pack(kind, name, b""))
    return next(link.messages())


def test_queries_are_answered_by_openigtlinks_rules(port):
    with closing(Link(port=port)) as link:
        assert ask(link, "GET_IMAGE", "RECONSTRUCTION")[1:3] == ("IMAGE", "RECONSTRUCTION")
        assert ask(link, "GET_IMAGE", "RECONSTRUCTION").body == b""
        link.perceive(grey(0.5))
        assert ask(link, "GET_IMAGE").image().max() == 0.5
        assert ask(link, "GET_IMAGE", "UNCERTAINTY").image().min() == 0
        assert ask(link, "GET_STRING", "ACTION").json()["sequence"] == 1
        assert struct.unpack_from(">H", ask(link, "GET_STATUS").body) == (1,)
        assert b"GET_IMAGE" in ask(link, "GET_CAPABIL").body
        assert ask(link, "GET_TRANS", "probe")[1:] == ("TRANSFORM", "probe", 0, b"")
        for kind, body in (("STT_TDATA", b"\1"), ("STP_IMAGE", b"\0")):
            answer = ask(link, kind, "x")
            assert (answer.kind, answer.device, answer.body) == (f"RTS_{kind[4:]}", "x", body)
        assert link.perceive(grey(0.5)) == {}
        link.reset()
        assert ask(link, "GET_IMAGE").body == b""


def test_a_viewer_gets_a_scan_converted_picture_with_its_true_spacing(port):
    viewer = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    try:
        assert json.loads(viewer.wait_for_message("ACTION", 10).string)["sequence"] == 0
        with closing(Link(port=port)) as link:
            link.reset("sector:x=70,y=-3,near=50,far=350,left=-30,right=30,aspect=1.5", depth=120)
            link.perceive(np.ones((24, 32), np.float32), range(32))
            scan = viewer.wait_for_message("SCAN", 10)
    finally:
        viewer.stop()
    across, down = np.diag(scan.ijk_to_world_matrix)[:2]
    area = abs(across * down) * (scan.image > 0.5).sum()
    assert area == pytest.approx(np.pi * (140**2 - 20**2) / 6, rel=0.03)


def test_a_picture_of_unknown_scale_is_not_offered_as_a_scan(port):
    with closing(Link(port=port)) as link:
        link.perceive(grey(0.5))
        assert ask(link, "GET_IMAGE", "SCAN").body == b""
        assert ask(link, "GET_IMAGE", "UNSCALED").image().max() == pytest.approx(0.5, abs=0.02)
        with pytest.raises(InputError, match="millimetres"):
            link.reset("lines", depth=0.15)
        assert link.perceive(grey(0.1))["RECONSTRUCTION"].max() == 0.5


def test_the_run_file_says_what_each_frame_used(session, tmp_path):
    session.recorder = Recorder(tmp_path)
    with serving(session) as port, closing(Link(port=port)) as link:
        for frame in range(4):
            if frame == 1:  # this frame's lines have been chosen already
                session.agent.configure(budget=2, policy="random")
            link.perceive(np.zeros((24, len(link.act())), np.uint8))
    session.reset()
    run = sonoloop.load_run(tmp_path / "run.h5")
    before, after = {"policy": "golden", "budget": 4}, {"policy": "random", "budget": 2}
    assert run.used == [before, before, after, after]
    assert (run.actions >= 0).sum(1).tolist() == [4, 4, 2, 2]
    assert (np.diff(run.times) > 0).all()
