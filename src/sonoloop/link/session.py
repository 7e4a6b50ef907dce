"""An agent, as the server sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.link.igtl import Placed

if TYPE_CHECKING:
    from sonoloop.link.scenes import Scene
    from sonoloop.link.view import View


class Session(ABC):
    """The server calls every method from its one thread. One that raises changes nothing."""

    view: "View | None" = None  # the live page, which the server tells of clients and refusals

    @abstractmethod
    def action(self) -> dict[str, Any]:
        """What to measure next, for JSON; the same until `perceive`."""

    @abstractmethod
    def most_values(self, fired: Any) -> int:
        """The most samples that the next measurement can have. A larger one is not even read."""

    @abstractmethod
    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        """Takes a measurement (k, j, i), and gives images by name.

        `fired` is what the scanner says that it did instead of the action, or None.
        """

    @abstractmethod
    def reset(self) -> None:
        """Starts a new exam."""

    @abstractmethod
    def scene(self) -> "Scene":
        """What the live page shows of the present exam. It is asked for only if there is a page."""

    def begin(self, request: dict[str, Any]) -> None:
        """Starts a new exam as a client's `request` describes it."""
        self.reset()

    def after_answer(self) -> None:  # noqa: B027
        """Does what need not delay the scanner, such as recording and showing the last step."""

    def flush(self) -> None:  # noqa: B027
        """Called when nothing is happening."""

    def placed_images(self) -> Callable[[], dict[str, Placed]] | None:
        """A function that draws the last step for viewers. It will run on another thread."""
        return None
