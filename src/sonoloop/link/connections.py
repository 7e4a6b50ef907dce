"""The server's sockets: who is admitted, and reading and writing that never waits for a client."""

import logging
import selectors
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from time import monotonic
from typing import Protocol

from sonoloop.errors import InputError
from sonoloop.link import igtl

MOST_CLIENTS = 16
STALL_SECONDS = 10.0  # in the middle of a message
MOST_UNSENT = 8 * 2**20  # bytes that a client may leave unread, beyond the largest one sent
# So that a scanner whose cable was pulled gives up its exam within about ten seconds.
KEEP_ALIVE = {"TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
log = logging.getLogger("sonoloop")


@dataclass(eq=False)
class Client:
    socket: socket.socket
    address: str
    parser: igtl.Parser = field(default_factory=igtl.Parser)
    unsent: bytearray = field(default_factory=bytearray)
    heard: float = field(default_factory=monotonic)


class Handler(Protocol):
    """What is told of each client."""

    def joined(self, client: Client) -> None: ...

    def received(self, client: Client, message: igtl.Message) -> None:
        """May raise InputError, which goes to `refuse`."""

    def refuse(self, client: Client, error: str) -> None: ...

    def left(self, client: Client) -> None: ...


def admission(host: str, allowed: Sequence[str]) -> Callable[[str], bool]:
    """Whether to admit an address: one of this machine's loopback, or one in `allowed`."""
    try:
        networks = [ip_network(text.strip(), strict=False) for text in allowed]
    except ValueError as error:
        raise InputError(
            f"--allow takes addresses such as 192.0.2.7 or 192.0.2.0/24: {error}"
        ) from None
    if not networks and not ip_address(host).is_loopback:
        raise InputError(f"{host} is open to a network: name who may connect with --allow ADDRESS")
    return lambda text: (peer := ip_address(text)).is_loopback or any(peer in n for n in networks)


class Connections:
    """Listens on `host` and `port`. Port 0 picks a free one; see `address`."""

    def __init__(self, handler: Handler, host: str, port: int, allowed: Sequence[str]) -> None:
        try:
            family, *_, place = socket.getaddrinfo(
                host or "0.0.0.0", port, socket.AF_INET6 if ":" in host else socket.AF_INET
            )[0]
            self._admits = admission(str(place[0]), allowed)
            self._listener = socket.create_server(place, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0].lower()
            raise InputError(
                f"cannot listen on {host}:{port}: {cause}; try another --port"
            ) from error
        self._listener.setblocking(False)
        self.address = self._listener.getsockname()[:2]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._handler, self._largest = handler, 0
        self._clients: set[Client] = set()

    def __iter__(self) -> Iterator[Client]:
        return iter(list(self._clients))

    def poll(self, seconds: float) -> None:
        """Handles what has arrived, or what arrives within `seconds`."""
        for key, ready in self._selector.select(seconds):
            if key.data is None:
                self._accept()
            elif ready & selectors.EVENT_READ:
                self._read(key.data)
            else:
                self.send(key.data, b"")
        for client in self:
            if client.parser.in_message and monotonic() - client.heard > STALL_SECONDS:
                self._drop(client, "the client stalled in the middle of a message")

    def send(self, client: Client, data: bytes) -> None:
        if client not in self._clients:
            return
        self._largest = max(self._largest, len(data))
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

    def close(self) -> None:
        for client in self:
            self._drop(client)
        self._selector.close()
        self._listener.close()

    def _accept(self) -> None:
        try:
            connection, (address, *_) = self._listener.accept()
        except OSError:  # it hung up while it waited
            return
        if not self._admits(address):
            log.warning("refused a connection from %s, which --allow does not name", address)
            connection.close()
            return
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in KEEP_ALIVE.keys() & vars(socket):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEP_ALIVE[name])
        self._clients.add(client := Client(connection, address))
        self._selector.register(connection, selectors.EVENT_READ, client)
        if len(self._clients) > MOST_CLIENTS:
            self._drop(client, f"there are {MOST_CLIENTS} clients already")
        else:
            self._handler.joined(client)

    def _read(self, client: Client) -> None:
        try:
            data = client.socket.recv(2**20)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            broken = client.parser.in_message
            self._drop(client, "the client left in the middle of a message" if broken else None)
            return
        client.heard = monotonic()
        try:
            for message in client.parser.feed(data):
                if client not in self._clients:
                    return
                try:
                    self._handler.received(client, message)
                except InputError as error:
                    self._handler.refuse(client, str(error))
        except igtl.FramingError as error:
            self._drop(client, str(error))

    def _drop(self, client: Client, error: str | None = None) -> None:
        if error:
            self._handler.refuse(client, error)
        if client in self._clients:
            self._clients.remove(client)
            self._selector.unregister(client.socket)
            self._handler.left(client)
            client.socket.close()
