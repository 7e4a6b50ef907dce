"""The live page's server, without a browser."""

import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from threading import Event

import numpy as np
import pytest
from support import beating, cli

from sonoloop import LineAgent
from sonoloop.link.scenes import LineScene
from sonoloop.link.view import View

JSON = {"Content-Type": "application/json"}


def ask(view, *request):
    with closing(HTTPConnection("127.0.0.1", view.port)) as connection:
        connection.request(*request)
        reply = connection.getresponse()
        return reply.status, reply.read()


def news(view):
    """The first answer's header, and the pictures by name."""
    content = ask(view, "GET", "/next?frame=-1")[1]
    length, size = struct.unpack("<II", content[:8])
    end = 8 + length
    header, pictures = json.loads(content[8:end]), {}
    for name in header["step"]["pictures"]:
        shape = header["layout"]["streams"][header["layout"]["names"].index(name)]["shape"]
        pictures[name] = np.frombuffer(content, np.uint8, np.prod(shape), end).reshape(shape)
        end += pictures[name].size
    assert end == 8 + length + size
    return header, pictures


def step(agent, image):
    return agent.perceive(image.reshape(len(image), -1)[:, agent.act()])


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        (JSON, '{"budget": 3}', 200),
        (JSON | {"Origin": "http://example.org"}, '{"budget": 3}', 403),
        (JSON | {"Origin": "null"}, '{"budget": 3}', 403),
        (
            JSON | {"Host": "example.org:80", "Origin": "http://example.org:80"},
            '{"budget": 3}',
            403,
        ),
        ({"Content-Type": "text/plain"}, '{"budget": 3}', 400),
        (JSON, '{"budget": 3, "policy": "best"}', 400),
        (JSON, '{"budget": 3, "policy": "json:loads"}', 400),
        (JSON, '{"budget": 3, "model": "hold"}', 400),
        (JSON, '{"budget": 3, "mean_budget": 3}', 400),
        (JSON, '{"budget": 2.5}', 400),
        (JSON, '{"budget": 99}', 400),
        (JSON, "[", 400),
    ],
)
def test_only_sound_requests_from_the_page_itself_are_obeyed(headers, body, status):
    agent = LineAgent((8, 8), 2, model="interpolate")
    with closing(View(LineScene(agent), 0)) as view, ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, view, "POST", "/control", body, headers)
        while wait([reply], 0.01).not_done:
            view.apply_controls()
    assert reply.result()[0] == status
    assert len(agent.act()) == (3 if status == 200 else 2)


def test_the_loop_goes_on_while_a_page_is_being_served():
    agent, drawing, release = LineAgent((8, 8), 2, model="interpolate"), Event(), Event()
    belief = step(agent, np.ones((8, 8)))

    def slow_picture():
        drawing.set()
        assert release.wait(20)
        return belief.mean

    with closing(View(LineScene(agent, extras=["Slow"]), 0)) as view, ThreadPoolExecutor() as pool:
        view.show(belief, 0, {"Slow": slow_picture})
        first = pool.submit(news, view)
        assert drawing.wait(20)
        for _ in range(100):
            view.show(belief, 0, {"Slow": lambda: pytest.fail("nobody asked for this one")})
            view.apply_controls()
        view.show(belief, 0)
        assert not first.done()
        release.set()
        assert first.result()[0]["step"]["number"] == 0
        assert news(view)[0]["step"]["number"] == 101


@pytest.mark.parametrize("shape", [(16, 12), (16, 6, 4)])
def test_a_page_is_sent_the_belief(rng, shape):
    agent = LineAgent(shape, 3, model="interpolate")
    with closing(View(LineScene(agent), 0)) as view:
        view.show(belief := step(agent, rng.random(shape)), 0.002)
        header, pictures = news(view)
    assert abs(pictures["Live"] - 255 * belief.mean).max() < 0.51
    assert np.flatnonzero(pictures["fired"]).tolist() == belief.lines.tolist()
    assert header["step"]["values"]["ms"] == 2


def test_a_task_is_shown_with_its_value_or_why_there_is_none():
    agent = LineAgent(task="ventricle")
    with closing(View(LineScene(agent), 0)) as view:
        view.show(belief := step(agent, beating(1)[0]), 0)
        header, pictures = news(view)
    assert "ventricle" in header["layout"]["plots"][0]["y_label"]
    assert header["step"]["values"]["value"] == belief.value
    assert (belief.finding.reason or "area") in header["step"]["caption"]
    assert ("outline" in pictures) == (belief.finding.mask is not None)


@pytest.mark.parametrize("command", [("serve", "--view", "--port", 0), ("scan", "--live")])
def test_a_busy_port_is_named_and_no_address_is_offered(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli(*command, "--model", "hold", "--view-port", port)
    assert result.refused(f"port {port}: another program is using it")
