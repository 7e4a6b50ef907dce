"""An agent behind a TCP port, in lock step. docs/link.md describes the exchange.

One thread serves every client without ever waiting for one, so a slow or broken client cannot
hold the loop up.
"""

import logging
import re
import selectors
import socket
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Protocol

import numpy as np

from sonoloop.errors import InputError
from sonoloop.link import igtl

PORT = 18944
MOST_CLIENTS = 16
STALL_SECONDS = 10.0  # in the middle of a message
IDLE_SECONDS = 0.25
MOST_UNSENT = 8 * 2**20  # bytes that a client may leave unread
log = logging.getLogger("sonoloop")


class Session(Protocol):
    """An agent, as the server sees it."""

    def action(self) -> dict[str, Any]:
        """What to measure next; the same until `perceive`."""

    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        """Takes a measurement, and gives images by name. `fired` is what the scanner did."""

    def reset(self) -> None: ...

    def flush(self) -> None:
        """Called when nothing is happening."""


@dataclass(eq=False)
class _Client:
    socket: socket.socket
    parser: igtl.Parser = field(default_factory=igtl.Parser)
    unsent: bytearray = field(default_factory=bytearray)
    heard: float = field(default_factory=monotonic)
    fired: dict[str, Any] = field(default_factory=dict)


class Server:
    """Port 0 picks a free one; see `address`. `stop` may be called from any thread."""

    def __init__(self, session: Session, host: str = "127.0.0.1", port: int = PORT) -> None:
        self.session, self.sequence = session, 0
        self.steps = 0  # measurements taken; the sequence counts resets too
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family)
        self._listener.setblocking(False)
        self.address = self._listener.getsockname()[:2]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: set[_Client] = set()
        self._running = True
        self._largest = 0  # bytes of one frame's pictures

    def stop(self) -> None:
        self._running = False

    def serve(self) -> None:
        """Runs until `stop`."""
        with self._listener, self._selector:
            while self._running:
                if not (events := self._selector.select(IDLE_SECONDS)):
                    self.session.flush()
                for key, ready in events:
                    if key.data is None:
                        self._accept()
                    elif ready & selectors.EVENT_READ:
                        self._read(key.data)
                    else:
                        self._send(key.data, b"")
                for client in list(self._clients):
                    if client.parser.pending and monotonic() - client.heard > STALL_SECONDS:
                        self._drop(client, "the client stalled in the middle of a message")
            for client in list(self._clients):
                self._drop(client)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:  # it hung up while it waited
            return
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._clients.add(client := _Client(connection))
        self._selector.register(connection, selectors.EVENT_READ, client)
        if len(self._clients) > MOST_CLIENTS:
            self._drop(client, f"there are {MOST_CLIENTS} clients already")
        else:
            self._send(client, self._action())

    def _read(self, client: _Client) -> None:
        try:
            data = client.socket.recv(2**20)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._drop(
                client,
                "the client left in the middle of a message" if client.parser.pending else None,
            )
            return
        client.heard = monotonic()
        try:
            for message in client.parser.feed(data):
                try:
                    self._handle(client, message)
                except InputError as error:
                    self._complain(client, str(error))
        except igtl.FramingError as error:
            self._drop(client, str(error))

    def _handle(self, client: _Client, message: igtl.Message) -> None:
        """As the specification asks, a message of any other type is skipped."""
        images: dict[str, np.ndarray] = {}
        if message.kind == "IMAGE":
            pixels, numbered = message.image(), re.search(r"_([0-9]+)$", message.device)
            self._check_current(int(numbered[1]) if numbered else self.sequence)
            notice, client.fired = client.fired, {}
            current = notice.get("sequence") == self.sequence
            images = self.session.perceive(pixels, notice["fired"] if current else None)
            self.steps += 1
        elif message.kind != "STRING":
            return
        elif (request := message.json()).get("reset") is True:
            self.session.reset()
        elif "fired" in request:
            self._check_current(request.get("sequence"))
            client.fired = request
            return
        else:
            raise InputError('a STRING must hold "reset": true, or "sequence" and "fired"')
        self.sequence += 1
        pictures = b"".join(igtl.pack_image(name, image) for name, image in images.items())
        action, self._largest = self._action(), max(self._largest, len(pictures))
        for other in sorted(self._clients, key=lambda other: other is not client):
            # A client that has fallen behind misses pictures, but never an action.
            self._send(other, action if other.unsent else pictures + action)

    def _check_current(self, sequence: object) -> None:
        if sequence != self.sequence:
            raise InputError(f"the message is stale or early: sequence {self.sequence} is awaited")

    def _action(self) -> bytes:
        return igtl.pack_json("ACTION", {"sequence": self.sequence} | self.session.action())

    def _complain(self, client: _Client, error: str) -> None:
        log.warning("sequence %d: %s", self.sequence, error)
        self._send(
            client, igtl.pack_json("ERROR", {"sequence": self.sequence, "error": error[:500]})
        )

    def _send(self, client: _Client, data: bytes) -> None:
        if client not in self._clients:
            return
        if len(client.unsent) > MOST_UNSENT + self._largest:
            log.warning("a client stopped reading, and was dropped")
            self._drop(client)
            return
        client.unsent += data
        try:
            del client.unsent[: client.socket.send(client.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)
            return
        waiting = selectors.EVENT_WRITE if client.unsent else 0
        self._selector.modify(client.socket, selectors.EVENT_READ | waiting, client)

    def _drop(self, client: _Client, error: str | None = None) -> None:
        if error:
            self._complain(client, error)
        if client in self._clients:
            self._clients.remove(client)
            self._selector.unregister(client.socket)
            self.session.flush()
            client.socket.close()
