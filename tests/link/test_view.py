import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from sonoloop import LineAgent
from sonoloop.link.view import View

JSON = {"Content-Type": "application/json"}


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
        (JSON, '{"budget": 99}', 400),
        (JSON, "[", 400),
    ],
)
def test_only_sound_requests_from_the_page_itself_are_obeyed(headers, body, status):
    agent = LineAgent((8, 8), 2, model="interpolate")
    with closing(View(agent, lambda belief: np.zeros((2, 2), np.uint8), 0)) as view:
        with closing(HTTPConnection("127.0.0.1", view.port)) as connection:
            connection.request("POST", "/control", body, headers)
            assert connection.getresponse().status == status
        view.show(agent.perceive(np.zeros((8, len(agent.act())))), 0)
    assert len(agent.act()) == (3 if status == 200 else 2)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_live_page_in_a_browser(tmp_path):
    command = [sys.executable, "-m", "sonoloop", "scan", "--live", "--view-port", "0"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as scan,
        sync_playwright() as driver,
    ):
        try:
            url, asked = scan.stderr.readline().split()[1], []
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
            page.goto(url)
            expect(page.locator("#state")).to_contain_text(
                "7 of 112 lines by information", timeout=20_000
            )
            page.fill("#budget", "12")
            page.press("#budget", "Tab")
            page.select_option("#policy", "golden")
            expect(page.locator("#state")).to_have_text(
                re.compile(r"12 of 112 lines by golden, [\d.]+ ms")
            )
            expect(page.locator("#picture")).to_have_js_property("naturalWidth", 1200)
        finally:
            scan.send_signal(signal.SIGINT)
        expect(page.locator("#state")).to_contain_text("not live", timeout=20_000)
    assert all(address.startswith(url) for address in asked)
    assert not any(tmp_path.iterdir())
