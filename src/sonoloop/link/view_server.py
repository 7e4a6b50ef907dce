"""The HTTP side of the live page. It answers only the page itself, on this machine."""

import errno
import sys
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from time import monotonic, sleep
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from sonoloop.errors import InputError

LONGEST_REQUEST = 1024  # bytes
MOST_RATE = 32  # answers a second to one page: a browser that draws more slows the loop
REPLY_SECONDS = 0.5  # of answers to one request, and so the most that a slow page can lag


class PageServer(ThreadingHTTPServer):
    """Serves `page` from threads of its own.

    `answers(exam, frame)` yields what a page that knows these lacks; `control` takes its wishes.
    """

    def __init__(
        self,
        port: int,
        page: bytes,
        answers: Callable[[str, int | None], Iterator[bytes]],
        control: Callable[[dict[str, Any]], None],
    ) -> None:
        self.page, self.answers, self.control, self.closed = page, answers, control, False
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
    _due = 0.0  # when the next answer may go

    def do_GET(self) -> None:
        if self._is_refused():
            return
        address = urlsplit(self.path)
        if address.path == "/":
            self._reply(HTTPStatus.OK, self.server.page, "text/html")
        elif address.path == "/next":
            known = dict(parse_qsl(address.query))
            try:
                frame = int(known["frame"]) if "frame" in known else None
            except ValueError:
                return self._reply(HTTPStatus.BAD_REQUEST, b"the frame must be a number")
            self._stream(self.server.answers(known.get("exam", ""), frame))
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def _stream(self, answers: Iterator[bytes]) -> None:
        """Sends answers as chunks of one reply, which costs a browser less than a request each."""
        self._reply(HTTPStatus.OK, None, "application/octet-stream")
        end = monotonic() + REPLY_SECONDS
        is_last = False
        while not is_last:
            answer = next(answers)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(answer), answer))
            # A little time that was lost is made up, so that the rate holds on average.
            self._due = max(self._due, monotonic() - 1 / MOST_RATE) + 1 / MOST_RATE
            if is_last := monotonic() > end or self.server.closed:
                self.wfile.write(b"0\r\n\r\n")
            sleep(max(0, self._due - monotonic()))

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

    def _reply(
        self, status: HTTPStatus, content: bytes | None = b"", kind: str = "text/plain"
    ) -> None:
        """Without `content`, chunks must follow."""
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if content is None:
            self.send_header("Transfer-Encoding", "chunked")
        else:
            self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        if status != HTTPStatus.OK:  # the request's body may be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, format: str, *args: Any) -> None:
        """A page that polls would flood the terminal."""
