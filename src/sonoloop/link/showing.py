"""The pictures that can be shown of a belief beside its mean: a sample, or the mean dehazed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.geometry import Geometry, parse
from sonoloop.errors import InputError, lookup
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.link.placing import USUAL_SECTOR

if TYPE_CHECKING:
    from sonoloop.link.view import View

EXTRAS = {"sample": "Sample", "likeliest": "Likeliest sample"}


class LivePictures:
    """One exam's `scene`, with the pictures that `show` and `dehaze` ask for."""

    def __init__(
        self,
        agent: LineAgent,
        show: str | None,
        dehaze: bool,
        geometry: Any,
        millimetres: float | None,
        valid: np.ndarray | None = None,
    ) -> None:
        from sonoloop.link.scenes import LineScene

        show = what_to_show(agent, show)
        self._makers: dict[str, Callable[[LineBelief], np.ndarray]] = {}
        if show in EXTRAS:
            self._makers[EXTRAS[show]] = partial(picture_of, show=show, seed=agent.seed)
        if dehaze:
            clear = dehazer(agent, geometry)
            self._makers["Dehazed"] = lambda belief: clear(belief.mean)
        self.scene = LineScene(agent, geometry, valid, millimetres, list(self._makers))

    def show(self, view: "View", belief: LineBelief, seconds: float) -> None:
        """The further pictures are made only if a browser asks, and not on the loop's thread."""
        view.show(
            belief, seconds, {name: partial(make, belief) for name, make in self._makers.items()}
        )


def what_to_show(agent: LineAgent, show: str | None) -> str:
    """`show`, or by default the mean; but the likeliest sample, for a model that keeps samples."""
    keeps_samples = getattr(agent.model, "keeps_samples", False)
    if show == "likeliest" and not keeps_samples:
        raise InputError("--show likeliest needs --model diffusion")
    show = show or ("likeliest" if keeps_samples else "mean")
    lookup("picture to show", show, dict.fromkeys(["mean", *EXTRAS]))
    return show


def picture_of(belief: LineBelief, show: str, seed: int | None) -> np.ndarray:
    """The belief's "mean", its "likeliest" sample, or a "sample" with steady speckle."""
    return belief.sample(1, seed)[0] if show == "sample" else getattr(belief, show)


def dehazer(agent: LineAgent, geometry: Geometry | None) -> Callable[[np.ndarray], np.ndarray]:
    """It is given reconstructions and never the recording, which holds unfired lines."""
    from sonoloop.haze.lines import LineDehazer

    if len(agent.shape) != 2:
        raise InputError("--dehaze is for 2D frames")
    geometry = geometry or parse(USUAL_SECTOR, (agent.shape[0], agent.shape[1]))
    return LineDehazer(geometry, agent.shape, device=agent.spec.device)
