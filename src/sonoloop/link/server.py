"""An agent behind a TCP port, in lock step. docs/link.md describes the exchange.

One client owns the exam, and may measure or reset. The others watch.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from sonoloop.errors import InputError
from sonoloop.link import igtl
from sonoloop.link.connections import Client, Connections, log
from sonoloop.link.pictures import Pictures
from sonoloop.link.session import Session

PORT = 18944
IDLE_SECONDS, DRAWING_SECONDS = 0.2, 0.005  # how long the server sleeps without a message
LARGEST_SAMPLE = 16  # bytes: I and Q in float64
LARGEST_OTHER = 2**17  # bytes: the longest STRING with its metadata, or an IMAGE's headers
CAPABILITIES = b"IMAGE GET_IMAGE STT_IMAGE STP_IMAGE STRING GET_STRING GET_STATUS".split()
SHORTENED_TYPES = {"TRANS": "TRANSFORM"}  # in a query, which has room for eight letters


@dataclass
class _Standing:
    """What the server remembers of a client."""

    joined_at: int  # the number of measurements that had been taken
    fired: dict[str, Any] = field(default_factory=dict)  # its notice of what it really fired
    streaming: bool | None = None  # whether it has asked for images to start, or to stop


class Server:
    """Port 0 picks a free one; see `address`. `stop` may be called from any thread.

    Beside this machine's loopback, only the addresses and networks in `allow` are admitted.
    """

    def __init__(
        self, session: Session, host: str = "127.0.0.1", port: int = PORT, allow: Sequence[str] = ()
    ) -> None:
        self.session, self.sequence = session, 0
        self.steps = 0  # measurements taken; the sequence counts resets too
        self._action()  # so that one that cannot be sent is refused now
        self._connections = Connections(self, host, port, allow)
        self.address = self._connections.address
        self._pictures = Pictures()
        self._standing: dict[Client, _Standing] = {}
        self._owner: Client | None = None
        self._exam_address: str | None = None  # of the scanner that has measured in this exam
        self._running, self._stepped = True, monotonic()

    def stop(self) -> None:
        self._running = False

    def close(self) -> None:
        """Frees the port, for a server that will not `serve` after all."""
        self._connections.close()
        self._pictures.close()

    def serve(self) -> None:
        """Runs until `stop`."""
        try:
            while self._running:
                self._connections.poll(DRAWING_SECONDS if self._pictures.busy else IDLE_SECONDS)
                if monotonic() - self._stepped >= IDLE_SECONDS:
                    self.session.flush()
                if self.session.view:
                    self.session.view.apply_controls()
                self._send_placed_images()
        finally:
            self.close()

    def joined(self, client: Client) -> None:
        self._standing[client] = _Standing(self.steps)
        client.parser = igtl.Parser(partial(self._most_bytes, client))
        self._connections.send(client, self._action())

    def left(self, client: Client) -> None:
        self._standing.pop(client, None)
        if client is self._owner:
            self._set_owner(None)
            self.session.flush()

    def refuse(self, client: Client, error: str) -> None:
        log.warning("sequence %d: %s", self.sequence, error)
        if self.session.view:
            self.session.view.refuse(error)
        answer = {"sequence": self.sequence, "error": error[:500]}
        self._connections.send(client, igtl.pack_json("ERROR", answer))

    def received(self, client: Client, message: igtl.Message) -> None:
        """As the specification asks, a message of an unknown type is skipped."""
        if message.kind == "IMAGE":
            self._measure(client, message)
        elif message.kind == "STRING":
            self._command(client, message.json())
        elif message.kind.startswith(("GET_", "STT_", "STP_")):
            self._connections.send(client, self._answer_query(client, message))

    def _measure(self, client: Client, message: igtl.Message) -> None:
        self._check_may_measure(client)
        pixels, numbered = message.image(), re.search(r"_([0-9]+)$", message.device)
        self._check_current(int(numbered[1]) if numbered else self.sequence)
        notice, self._standing[client].fired = self._standing[client].fired, {}
        self._check_current(notice.get("sequence") if notice else self.sequence)
        images = self.session.perceive(pixels, notice.get("fired"))
        self.steps, self._exam_address, self._stepped = self.steps + 1, client.address, monotonic()
        self._advance(client, self._pictures.replace(images, self.session.placed_images()))
        self.session.after_answer()

    def _command(self, client: Client, request: dict[str, Any]) -> None:
        if request.get("reset") is True:
            self._check_not_owned(client)
            self.session.begin(request)
            self._exam_address = None
            if self.session.view:
                self.session.view.new_exam(self.session.scene())
            self._advance(client, self._pictures.replace({}, None))
        elif "fired" in request:
            self._standing[client].fired = request  # it is answered with its measurement
        else:
            raise InputError('a STRING must hold "reset": true, or "sequence" and "fired"')

    def _advance(self, owner: Client, pictures: bytes) -> None:
        """Answers `owner` first, and then tells the watchers."""
        self._set_owner(owner)
        self.sequence += 1
        for client in sorted(self._standing, key=lambda client: client is not owner):
            if standing := self._standing.get(client):
                action = self._action(self.sequence - 1 if client is owner else None)
                # A watcher that has fallen behind misses pictures, but never an action.
                behind = client.unsent and client is not owner
                skipped = behind or standing.streaming is False
                self._connections.send(client, action if skipped else pictures + action)

    def _action(self, answers: int | None = None) -> bytes:
        action = {"sequence": self.sequence} | self.session.action()
        return igtl.pack_json(
            "ACTION", action if answers is None else action | {"answers": answers}
        )

    def _set_owner(self, client: Client | None) -> None:
        if client is not self._owner and self.session.view:
            self.session.view.set_connected(client is not None)
        self._owner = client

    def _check_not_owned(self, client: Client) -> None:
        if self._owner not in (None, client):
            raise InputError(
                "another client owns the exam: this one can only watch until it leaves"
            )

    def _check_may_measure(self, client: Client) -> None:
        """An exam that was left goes on only for what looks like the same scanner, come back."""
        self._check_not_owned(client)
        returned = client.address == self._exam_address
        returned &= self._standing[client].joined_at == self.steps
        if not (client is self._owner or self._exam_address is None or returned):
            raise InputError(
                'this exam was another scanner\'s: send {"reset":true} to start a new one'
            )

    def _check_current(self, sequence: object) -> None:
        if sequence != self.sequence:
            raise InputError(f"the message is stale or early: sequence {self.sequence} is awaited")

    def _most_bytes(self, client: Client, kind: str) -> int:
        if kind != "IMAGE" or client not in self._standing or self._owner not in (None, client):
            return LARGEST_OTHER
        fired = self._standing[client].fired.get("fired")
        return LARGEST_OTHER + LARGEST_SAMPLE * self.session.most_values(fired)

    def _answer_query(self, client: Client, query: igtl.Message) -> bytes:
        """By OpenIGTLink's rules: the same name, and an empty body where there is no such data."""
        verb, kind, name = query.kind[:3], query.kind[4:], query.device
        if verb != "GET":
            if kind == "IMAGE":
                self._standing[client].streaming = verb == "STT"
            return igtl.pack(f"RTS_{kind}", name, bytes([kind != "IMAGE"]))  # 0 is success
        if kind == "IMAGE" and (image := self._pictures.named(name)):
            return image
        if kind == "STRING" and name in ("", "ACTION"):
            return self._action()
        if kind == "STATUS":
            return igtl.pack(kind, name, igtl.STATUS.pack(igtl.STATUS_OK, 0, b"OK") + b"\0")
        if kind == "CAPABIL":
            return igtl.pack("CAPABILITY", name, b"".join(x.ljust(12, b"\0") for x in CAPABILITIES))
        return igtl.pack(SHORTENED_TYPES.get(kind, kind), name, b"")

    def _send_placed_images(self) -> None:
        viewers = [
            client
            for client, standing in self._standing.items()
            if (client is not self._owner if standing.streaming is None else standing.streaming)
        ]
        if images := self._pictures.poll_placed(wanted=bool(viewers)):
            for client in viewers:
                if not client.unsent:
                    self._connections.send(client, images)
