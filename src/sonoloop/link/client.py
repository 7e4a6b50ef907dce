"""The scanner's side of the exchange, for the emulator and for scanners driven from Python."""

import socket
from collections import deque
from collections.abc import Iterator
from select import select
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.link import igtl
from sonoloop.link.server import PORT


class Link:
    """A served agent, with an agent's `act` and `perceive`. `perceive` returns images by name.

    `action` is the server's latest ACTION. A refusal is raised as InputError.
    """

    def __init__(self, host: str = "127.0.0.1", port: int = PORT, timeout: float = 60.0) -> None:
        try:
            self.socket = socket.create_connection((host, port), timeout)
        except OSError as error:
            raise InputError(f"no `sonoloop serve` answers at {host}:{port}: {error}") from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.action: dict[str, Any] = {}
        self._parser, self._inbox = igtl.Parser(), deque[igtl.Message]()
        self.answer()

    def messages(self, wait: bool = True) -> Iterator[igtl.Message]:
        """What the server sends, until it closes; without `wait`, what has come already."""
        while True:
            while self._inbox:
                yield self._inbox.popleft()
            if not (wait or select([self.socket], [], [], 0)[0]):
                return
            if not (data := self.socket.recv(2**18)):
                return
            self._inbox.extend(self._parser.feed(data))

    def answer(self) -> dict[str, np.ndarray]:
        """Reads up to the next action, and returns the images before it. An ERROR is raised."""
        images = {}
        for message in self.messages():
            if message.kind == "IMAGE" and message.body:
                pixels = message.image()
                images[message.device] = pixels[0] if len(pixels) == 1 else pixels
            elif message.device == "ERROR":
                raise InputError(message.json()["error"])
            elif message.device == "ACTION":
                self.action = message.json()
                return images
        raise InputError("the server closed the connection (does its --allow name this machine?)")

    def _request(self, message: bytes) -> dict[str, np.ndarray]:
        """What other clients' steps sent before the answer is passed over."""
        self.socket.sendall(message)
        while True:
            images = self.answer()
            if "answers" in self.action:
                return images

    def act(self) -> Any:
        """The lines to fire, or the angle to steer to; for channel data, the whole action."""
        if "answers" not in self.action:  # so another client may have moved the exam on
            for message in self.messages(wait=False):
                if message.device == "ACTION":
                    self.action = message.json()
        if "transmits" in self.action:
            return self.action
        return np.array(self.action["lines"]) if "lines" in self.action else self.action["angle"]

    def perceive(self, pixels: np.ndarray, lines: list[int] | None = None) -> dict[str, np.ndarray]:
        """Sends a measurement (sample, line). `lines` are those fired, if not those asked for."""
        sequence, notice = self.action["sequence"], b""
        if lines is not None:
            fired = np.asarray(lines).tolist()
            notice = igtl.pack_json("FIRED", {"sequence": sequence, "fired": fired})
        return self._request(notice + igtl.pack_image(f"DATA_{sequence}", pixels))

    def reset(self, geometry: str | None = None, depth: float | None = None) -> None:
        """Starts a new exam. `geometry` and `depth`, in mm, say how the lines lie."""
        request = {"reset": True, "geometry": geometry, "depth": depth}
        self._request(
            igtl.pack_json("COMMAND", {k: v for k, v in request.items() if v is not None})
        )

    def close(self) -> None:
        self.socket.close()
