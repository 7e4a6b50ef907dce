"""The latest step's images, as messages. Those for viewers are drawn beside the loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic

import numpy as np

from sonoloop.link import igtl

Drawing = Callable[[], dict[str, igtl.Placed]]
SHORTEST_INTERVAL = 1 / 30  # seconds between a viewer's pictures
REST = 4.0  # times the drawing's own time before the next one, which leaves the cores to the loop


def _packed(draw: Drawing) -> dict[str, bytes]:
    return {name: igtl.pack_image(name, image) for name, image in draw().items()}


class Pictures:
    def __init__(self) -> None:
        self._images: dict[str, bytes] = {}
        self._draw: Drawing | None = None
        self._stale, self._wanted, self._started, self._due = False, False, 0.0, 0.0
        self._drawing: Future[dict[str, bytes]] | None = None
        self._thread = ThreadPoolExecutor(1)

    @property
    def busy(self) -> bool:
        """Whether `poll_placed` has something coming."""
        return self._drawing is not None or (self._stale and self._wanted)

    def replace(self, images: dict[str, np.ndarray], draw: Drawing | None) -> bytes:
        """Takes a new step's `images`, and gives their messages. With none, the exam is new."""
        self._images = {name: igtl.pack_image(name, image) for name, image in images.items()}
        self._draw, self._stale = draw, draw is not None
        if draw is None:
            self._drawing = None  # it shows the exam before
        return b"".join(self._images.values())

    def named(self, name: str) -> bytes | None:
        """The message of the image `name`, or of the first image if the name is empty."""
        if not name:
            return next(iter(self._images.values()), None)
        return self._images.get(name) or (self._draw and _packed(self._draw).get(name))

    def poll_placed(self, wanted: bool) -> bytes:
        """The viewers' images, once each is ready. Nothing is drawn unless it is `wanted`."""
        now, self._wanted = monotonic(), wanted
        if self._drawing and self._drawing.done():
            images, self._drawing = self._drawing.result(), None
            self._due = max(self._started + SHORTEST_INTERVAL, now + REST * (now - self._started))
            return b"".join(images.values())
        if wanted and self._stale and self._draw and not self._drawing and now >= self._due:
            self._drawing = self._thread.submit(_packed, self._draw)
            self._stale, self._started = False, now
        return b""

    def close(self) -> None:
        self._thread.shutdown()
