"""The transmit agent, as the server drives it."""

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.geometry import describe, line_length
from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief
from sonoloop.link.lines import LineSession
from sonoloop.link.recording import Recorder
from sonoloop.transmits.agent import TransmitAgent

if TYPE_CHECKING:
    from sonoloop.link.scenes import Scene

# An OpenIGTLink string holds 65,535 bytes, and an element's delay and gain take up to 13.
MOST_SETTINGS = 4800


class ChannelSession(LineSession):
    """Sends delays and gains, and takes channel data. Its pictures go where a line agent's do.

    `show` and `dehaze` are for the live page.
    """

    def __init__(
        self,
        agent: TransmitAgent,
        recorder: Recorder | None = None,
        show: str | None = None,
        dehaze: bool = False,
    ) -> None:
        if agent.budget * (elements := agent.setup.probe.elements) > MOST_SETTINGS:
            raise InputError(
                f"one message holds the delays of {MOST_SETTINGS // elements} transmits "
                f"of {elements} elements: lower the budget"
            )
        self.transmit_agent = agent
        super().__init__(
            agent.line_agent,
            "channels",
            recorder=recorder,
            geometry=describe(agent.layout),
            depth=line_length(agent.layout),
            show=show,
            dehaze=dehaze,
        )

    def _choose(self) -> dict[str, Any]:
        agent = self.transmit_agent
        transmits = agent.act()
        return {
            "transmits": transmits.numbers.tolist(),
            "kinds": transmits.kinds,
            "delays_ns": np.rint(1e9 * transmits.delays).astype(int).tolist(),
            "gains": transmits.gains.round(3).tolist(),
            "faulty_elements": agent.health.faulty.tolist(),
            "shape": agent.shape,
        }

    def most_values(self, fired: Any) -> int:
        """Twice what fits, so that data of a wrong size mostly get the message that says so."""
        agent = self.transmit_agent
        return 2 * prod((agent.setup.sampling.count, agent.setup.probe.elements, agent.budget))

    def _update(self, pixels: np.ndarray, fired: Any) -> LineBelief:
        if fired is not None:
            raise InputError("channel data must come from the transmits that were asked for")
        return self.transmit_agent.perceive(pixels.T)

    def scene(self) -> "Scene":
        """A line agent's, without the controls, which would not reach the transmit agent."""
        from sonoloop.link.scenes import Scene

        lines, scene = super().scene(), Scene()
        scene.streams, scene.player, scene.plots = lines.streams, lines.player, lines.plots
        scene.snapshot = lines.snapshot
        return scene

    def reset(self) -> None:
        self.transmit_agent.reset()
        super().reset()
