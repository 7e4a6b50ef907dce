"""The HTTP side of the live page. It answers only the page itself, on this machine."""

import errno
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from time import monotonic, sleep
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from sonoloop.errors import InputError

LONGEST_REQUEST = 1024  # bytes
MOST_RATE = 45  # answers a second to one page: more than the eye needs, and little for the loop


class PageServer(ThreadingHTTPServer):
    """Serves `page` from threads of its own.

    `answer(exam, frame)` gives what a page that knows these lacks, and `control` takes its wishes.
    """

    def __init__(
        self,
        port: int,
        page: bytes,
        answer: Callable[[str, int | None], bytes],
        control: Callable[[dict[str, Any]], None],
    ) -> None:
        self.page, self.answer, self.control, self.closed = page, answer, control, False
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            cause = "another program is using it" if error.errno == errno.EADDRINUSE else None
            raise InputError(
                f"the live page cannot have port {port}: {cause or error.strerror} "
                "(--view-port sets another)"
            ) from None
        Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def close(self) -> None:
        self.closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # which only means a closed tab
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"  # so that a page keeps its connection
    disable_nagle_algorithm = True
    timeout = 10

    def do_GET(self) -> None:
        if self._is_refused():
            return
        address = urlsplit(self.path)
        if address.path == "/":
            self._reply(HTTPStatus.OK, self.server.page, "text/html")
        elif address.path == "/next":
            known, asked = dict(parse_qsl(address.query)), monotonic()
            try:
                frame = int(known["frame"]) if "frame" in known else None
            except ValueError:
                return self._reply(HTTPStatus.BAD_REQUEST, b"the frame must be a number")
            news = self.server.answer(known.get("exam", ""), frame)
            self._reply(HTTPStatus.OK, news, "application/octet-stream")
            sleep(max(0, asked + 1 / MOST_RATE - monotonic()))
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self._is_refused():
            return
        try:
            length = int(self.headers.get("Content-Length", 0))
            is_json = self.headers.get_content_type() == "application/json"
            if self.path != "/control" or not is_json or not 0 < length <= LONGEST_REQUEST:
                raise InputError("post a short JSON object to /control")
            wish = msgspec.json.decode(self.rfile.read(length), type=dict[str, str | int | float])
            self.server.control(wish)
        except (ValueError, msgspec.DecodeError) as error:
            self._reply(HTTPStatus.BAD_REQUEST, str(error).encode(errors="replace"))
        else:
            self._reply(HTTPStatus.OK)

    def _is_refused(self) -> bool:
        """Refuses another site, known by its origin or by a name of its own for this address."""
        host = self.headers.get("Host", "")
        local = host.partition(":")[0] in ("127.0.0.1", "localhost")
        if self.server.closed:  # a kept connection outlives the listening socket
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE)
        elif not local or self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._reply(HTTPStatus.FORBIDDEN, b"only the page itself may ask")
        else:
            return False
        return True

    def _reply(self, status: HTTPStatus, content: bytes = b"", kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        if status != HTTPStatus.OK:  # the request's body may be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """A page that polls would flood the terminal."""
