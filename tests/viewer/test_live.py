"""The live page of `sonoloop serve`, with pyigtl as the scanner."""

import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from threading import Event, Thread

import numpy as np
import pyigtl
import pytest
from playwright.sync_api import expect
from viewer.reading import colour_at, expect_frame, pixels, until


class Served:
    """The command in a process of its own, on free ports unless they are given."""

    def __init__(self, *options, port=0, view_port=0):
        command = [sys.executable, "-m", "sonoloop", "serve", "--view", *options]
        command += ["--port", port, "--view-port", view_port]
        self.process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
        said = self.process.stderr.readline() + self.process.stderr.readline()
        assert "Listening" in said, said
        self.url, self.view_port = re.search(r"http://127.0.0.1:(\d+)/", said).group(0, 1)
        self.port = int(re.search(r"Listening on .*:(\d+)", said)[1])

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()


class Scanner:
    def __init__(self, port):
        self.client, self.action = pyigtl.OpenIGTLinkClient("127.0.0.1", port), None
        self._hear()

    def _hear(self):
        self.action = json.loads(self.client.wait_for_message("ACTION", 20).string)

    def send(self, image):
        self.client.send_message(pyigtl.ImageMessage(image, device_name="DATA"))

    def measure(self, grey):
        self.send(np.full((1, self.action["shape"][0], len(self.action["lines"])), grey, np.uint8))
        self._hear()

    def reset(self, **more):
        request = json.dumps({"reset": True} | more)
        self.client.send_message(pyigtl.StringMessage(request, device_name="COMMAND"))
        self._hear()

    def close(self):
        self.client.stop()


@pytest.fixture
def keep():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def expect_state(page, words):
    expect(page.locator("#state")).to_contain_text(words)


def is_dimmed(picture):
    return picture.evaluate("canvas => getComputedStyle(canvas).opacity") != "1"


SMALL = "--shape", 32, 32, "--model", "hold"


def test_the_page_tells_the_truth_through_an_exam_and_a_restart(visit, keep):
    served = keep(Served(*SMALL, "--mean-budget", 6))
    page = visit(served.url)
    picture = page.get_by_role("img", name="Live (inferred)")
    expect_state(page, "No scanner is connected. There is no picture yet.")

    scanner = keep(Scanner(served.port))
    scanner.reset()
    expect_state(page, "A scanner is connected, but no frame is coming")
    stop = Event()

    def scan():
        while not stop.wait(0.05):
            scanner.measure(200)

    (thread := Thread(target=scan)).start()
    try:
        expect_state(page, re.compile(r"^Live\. .* This picture is 0\.\d s old"))
        until(page, lambda: colour_at(picture) == [200] * 3 and not is_dimmed(picture))
        assert colour_at(picture, 0.1, 0.3) == [200] * 3  # nobody said that it is a fan
        page.keyboard.press("Space")
        expect_state(page, re.compile(r"^Frozen\. .* This picture is [1-9]"))
        page.keyboard.press("Space")
        expect_state(page, re.compile(r"^Live"))
    finally:
        stop.set()
        thread.join()
    expect_state(page, "no frame is coming")
    assert is_dimmed(picture)

    scanner.send(np.zeros((1, 32, 33), np.uint8))
    expect(page.locator("#refusal")).to_contain_text("columns must have shape")
    scanner.reset(geometry="sector:x=0,y=0,near=10,far=300,left=-40,right=40", depth=120)
    expect_state(page, "There is no picture yet")
    expect(page.locator("#refusal")).to_be_hidden()
    assert not pixels(picture).any()
    scanner.measure(90)
    until(page, lambda: (pixels(picture) == 90).any())
    assert colour_at(picture, 0.1, 0.3) == [0] * 3

    served.process.send_signal(signal.SIGSTOP)
    expect_state(page, "The server does not answer")
    expect(page.get_by_label("Amount")).to_be_disabled()
    served.process.send_signal(signal.SIGCONT)
    expect_state(page, "A scanner is connected")
    scanner.close()
    expect_state(page, re.compile(r"No scanner is connected\. This picture is [1-9]"))
    assert is_dimmed(picture)

    served.close()
    expect_state(page, "The server does not answer")
    keep(Served(*SMALL, "--budget", 3, "--policy", "golden", view_port=served.view_port))
    expect_state(page, "No scanner is connected. There is no picture yet.")
    assert not pixels(picture).any()
    expect(page.get_by_label("Amount")).to_have_value("3")
    expect(page.get_by_label("Policy")).to_have_value("golden")


def test_controls_scrolling_back_and_further_pictures(visit, keep):
    served = keep(Served(*SMALL, "--mean-budget", 6, "--show", "sample", "--dehaze"))
    page, other = visit(served.url), visit(served.url)
    expect(page.get_by_label("Budget")).to_have_value("mean_budget")
    page.get_by_label("Amount").press("ArrowUp")  # while no frame flows
    expect(other.get_by_label("Amount")).to_have_value("6.5")
    expect(other.get_by_label("Budget")).to_have_value("mean_budget")
    for kind, amount in (("target_error", "0.02"), ("budget", "2")):
        other.get_by_label("Budget").select_option(kind)
        for tab in (page, other):
            expect(tab.get_by_label("Budget")).to_have_value(kind)
            expect(tab.get_by_label("Amount")).to_have_value(amount)
    other.get_by_label("Policy").select_option("equispaced")
    expect(page.get_by_label("Policy")).to_have_value("equispaced")
    for typed, shown in (("32", "32"), ("99", "32")):
        page.get_by_label("Amount").press("Control+a")
        page.keyboard.type(f"{typed}\n")
        expect(other.get_by_label("Amount")).to_have_value(shown)
    expect(page.locator("#controls output")).to_contain_text("from 1 to 32")
    expect(page.get_by_label("Amount")).to_have_value("32")
    other.close()

    scanner = keep(Scanner(served.port))
    scanner.reset()
    assert len(scanner.action["lines"]) == 32
    for frame in range(3):
        scanner.measure(50 * frame + 50)
        expect_frame(page, frame)
    page.get_by_role("button", name="Previous frame").click()
    expect_frame(page, 1)
    scanner.measure(250)
    expect_state(page, "Frozen")
    live, sample, dehazed = (page.get_by_role("img", name=n) for n in ("Live", "Sample", "Dehazed"))
    assert colour_at(live) == colour_at(sample) == [100] * 3
    assert 0 < colour_at(dehazed)[0] <= 100
    page.get_by_role("button", name="Go live").click()
    expect_frame(page, 3)
    assert colour_at(live) == [250] * 3


def test_doppler_has_a_page(visit, keep, rng):
    from sonoloop.doppler.sequence import Sequence

    served, sequence = keep(Served("doppler")), Sequence()
    page, scanner = visit(served.url), keep(Scanner(served.port))
    iq = rng.normal(size=(len(sequence.gates), len(sequence.angles), sequence.pulses, 2))
    iq[:, 5] *= 100
    scanner.send(iq.astype(np.float32))
    expect_frame(page, 0)
    expect(page.locator("#timeline")).to_contain_text("no fetal rate (too short)")
    expect(page.locator("#controls")).to_be_hidden()
    power = pixels(page.get_by_role("img", name="Doppler power"))
    loud = np.nonzero((power == (255, 255, 170)).all(2))[1]
    assert len(loud) and loud.mean() < power.shape[1] / 3


def test_a_served_volume_has_slices_that_move(visit, keep):
    served = keep(Served("--shape", 8, 4, 4, "--model", "hold", "--budget", 16))
    page, scanner = visit(served.url), keep(Scanner(served.port))
    scanner.send(np.repeat(30 * np.arange(8, dtype=np.uint8), 16).reshape(1, 8, 16))
    expect_frame(page, 0)
    page.get_by_label("Measured pixels").uncheck()
    page.get_by_role("slider", name="Depth slice").fill("7")
    plane = page.get_by_role("img", name="At one depth")
    until(page, lambda: colour_at(plane, 0.3, 0.3) == [210] * 3)
