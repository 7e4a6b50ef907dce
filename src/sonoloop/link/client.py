"""The scanner's side of the exchange, for the emulator and for scanners driven from Python."""

import socket
from collections.abc import Iterator
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.link import igtl
from sonoloop.link.server import PORT


class Link:
    """A served agent, with an agent's `act` and `perceive`. `perceive` returns images by name."""

    def __init__(self, host: str = "127.0.0.1", port: int = PORT, timeout: float = 60.0) -> None:
        try:
            self.socket = socket.create_connection((host, port), timeout)
        except OSError as error:
            raise InputError(f"no `sonoloop serve` answers at {host}:{port}: {error}") from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.action: dict[str, Any] = {}
        self._messages = self._receive()
        self.answer()

    def _receive(self) -> Iterator[igtl.Message]:
        parser = igtl.Parser()
        while data := self.socket.recv(2**18):
            yield from parser.feed(data)

    def answer(self) -> dict[str, np.ndarray]:
        """Reads up to the next action, and returns the images before it. An ERROR is raised."""
        images = {}
        for message in self._messages:
            if message.kind == "IMAGE":
                images[message.device] = message.image()[0]
            elif message.device == "ERROR":
                raise InputError(message.json()["error"])
            else:
                self.action = message.json()
                return images
        raise InputError("the server closed the connection")

    def act(self) -> Any:
        """The lines to fire, or the angle to steer to."""
        return np.array(self.action["lines"]) if "lines" in self.action else self.action["angle"]

    def perceive(self, pixels: np.ndarray, lines: list[int] | None = None) -> dict[str, np.ndarray]:
        sequence = self.action["sequence"]
        notice = (
            b""
            if lines is None
            else igtl.pack_json("FIRED", {"sequence": sequence, "fired": lines})
        )
        self.socket.sendall(notice + igtl.pack_image(f"DATA_{sequence}", pixels))
        return self.answer()

    def reset(self) -> None:
        self.socket.sendall(igtl.pack_json("COMMAND", {"reset": True}))
        self.answer()

    def close(self) -> None:
        self.socket.close()
