"""The live page. The loop only leaves its newest belief here; drawing is the browser's wait."""

import json
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from io import BytesIO
from threading import Lock, Thread
from time import monotonic
from typing import Any

import numpy as np
from PIL import Image

from sonoloop.errors import InputError, lookup
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.choosing.budgets import spending
from sonoloop.lines.choosing.policies import POLICIES

PORT = 18945
REDRAW_SECONDS = 0.05  # at the least, however many browsers ask
LONGEST_REQUEST = 1024
CONTENT_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'"
)


class View:
    """Serves the page on the loopback address only. `draw` turns a belief into an RGB picture."""

    def __init__(
        self, agent: LineAgent, draw: Callable[[LineBelief], np.ndarray], port: int = PORT
    ) -> None:
        self.agent, self._draw, self._lock = agent, draw, Lock()
        self._latest: tuple[LineBelief, float] | None = None
        self._picture, self._drawn = b"", -np.inf
        self._wishes: list[tuple[str, Any]] = []
        handler = type("Handler", (_Handler,), {"view": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", port), handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/"
        Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def show(self, belief: LineBelief, seconds: float) -> None:
        """Call it between frames: the page's controls take effect here."""
        self._latest = belief, seconds
        while self._wishes:
            setattr(self.agent, *self._wishes.pop(0))

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def status(self) -> dict[str, Any]:
        belief, seconds = self._latest or (None, 0.0)
        policy = next((name for name, rule in POLICIES.items() if rule is self.agent.policy), None)
        return {
            "frame": belief.forecast.frame if belief else 0,
            "budget": len(belief.lines) if belief else self.agent.budget,
            "ms": 1e3 * seconds,
            "width": self.agent.shape[1],
            "policy": policy,
            "policies": list(POLICIES),
        }

    def picture(self) -> bytes:
        with self._lock:
            if self._latest and monotonic() - self._drawn > REDRAW_SECONDS:
                Image.fromarray(self._draw(self._latest[0])).save(
                    buffer := BytesIO(), "jpeg", quality=90
                )
                self._picture, self._drawn = buffer.getvalue(), monotonic()
            return self._picture

    def control(self, request: Any) -> None:
        if not isinstance(request, dict) or not request or set(request) - {"budget", "policy"}:
            raise InputError("send an object with a budget, a policy, or both")
        if "budget" in request:
            spending(self.agent.shape[1], request["budget"], None, None)
        if "policy" in request:
            request["policy"] = lookup("policy", str(request["policy"]), POLICIES)
        self._wishes += request.items()


class _Handler(BaseHTTPRequestHandler):
    view: View
    timeout = 10

    def _reply(self, status: HTTPStatus, content: bytes = b"", kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", CONTENT_POLICY)
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(content)

    def _is_foreign(self) -> bool:
        """Whether another site asks: by its origin, or by a name of its own for this address."""
        host = self.headers.get("Host", "")
        local = host.rpartition(":")[0] in ("127.0.0.1", "localhost")
        if foreign := not local or self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._reply(HTTPStatus.FORBIDDEN, b"only the page itself may ask")
        return foreign

    def do_GET(self) -> None:
        if self._is_foreign():
            return
        if self.path == "/":
            self._reply(HTTPStatus.OK, (files(__package__) / "view.html").read_bytes(), "text/html")
        elif self.path == "/status":
            self._reply(HTTPStatus.OK, json.dumps(self.view.status()).encode(), "application/json")
        elif self.path == "/picture":
            self._reply(HTTPStatus.OK, self.view.picture(), "image/jpeg")
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self._is_foreign():
            return
        try:
            length = int(self.headers.get("Content-Length", 0))
            is_json = self.headers.get_content_type() == "application/json"
            if self.path != "/control" or not is_json or not 0 < length <= LONGEST_REQUEST:
                raise InputError("post a short JSON object to /control")
            self.view.control(json.loads(self.rfile.read(length)))
        except (ValueError, RecursionError) as error:
            self._reply(HTTPStatus.BAD_REQUEST, str(error).encode(errors="replace"))
        else:
            self._reply(HTTPStatus.OK)

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A page that polls would flood the terminal."""
