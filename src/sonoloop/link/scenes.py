"""What the live page shows of each agent. A snapshot is made only while a browser watches."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import Geometry
from sonoloop.errors import InputError
from sonoloop.lines.choosing import rules_for
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BRIGHTEST_STD, LineLayout, fired_mask
from sonoloop.report.player import Layer, Overlay, Panel, Player
from sonoloop.report.plots import Plot, Series
from sonoloop.report.volume import PLANES

if TYPE_CHECKING:
    from sonoloop.lines.agent import LineAgent
    from sonoloop.lines.belief import LineBelief

BUDGETS = "budget", "mean_budget", "target_error"
USUAL_TARGET_ERROR = 0.02  # about what 7 of 112 lines reach


class Snapshot(NamedTuple):
    """One step, by the names that the scene gave its streams, series and marks."""

    pictures: Mapping[str, np.ndarray]
    values: Mapping[str, float | None]
    points: Mapping[str, Any]
    caption: str


class Scene:
    """A live page's layout. `streams` are the `Frames.live` of the player, by name."""

    step = "frame"
    streams: dict[str, Frames]
    player: Player
    plots: list[Plot]
    snapshot: Callable[..., Snapshot]

    def controls(self) -> dict[str, Any] | None:
        """The settings in force that a page may change, if there are any."""
        return None

    def configure(self, wish: dict[str, Any]) -> None:
        """Changes them. It runs in the loop's thread."""
        raise InputError("this agent has no controls")


def latency_plot() -> Plot:
    """The plot of a snapshot's value "ms"."""
    return Plot("Latency (ms)", [Series("ms", [], style="dots")], y_range=(0, None))


class LineScene(Scene):
    """A line agent's frames or volumes.

    Args:
        geometry: Where the lines lie; by default, side by side. For a volume, one for each axis
            that a slice can cut.
        valid: (depth, line), False where there is no echo.
        millimetres: The size of the geometry's unit of height.
        extras: The names of further inferred pictures, such as "Sample".
    """

    def __init__(
        self,
        agent: "LineAgent",
        geometry: Geometry | Sequence[Geometry | None] | None = None,
        valid: np.ndarray | None = None,
        millimetres: float | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        self.agent, shape = agent, agent.shape
        self._inferred = ["Live", *extras]
        self.streams = {name: Frames.live(shape) for name in self._inferred}
        self.streams["std"] = Frames.live(shape, 0, BRIGHTEST_STD)
        self.streams["fired"] = Frames.live((1, *shape[1:]))
        self.plots = [latency_plot(), Plot("Lines fired", [Series("lines", [])], y_range=(0, None))]
        if agent.task is not None:
            curve = Series("value", [], colour="yellow")
            self.plots.insert(0, Plot(f"The task's value: {agent.spec.task}", [curve]))
        if len(shape) == 3:
            planes = geometry if isinstance(geometry, Sequence) else [None] * 3
            self.player = self._volume_player(planes, millimetres)
        elif not isinstance(geometry, Sequence):
            valid = np.ones(shape, bool) if valid is None else valid
            aspect = getattr(geometry, "aspect", 1.0)
            self.player = self._frame_player(LineLayout(geometry, valid, aspect, millimetres))

    def _frame_player(self, layout: LineLayout) -> Player:
        streams = self.streams
        if self.agent.spec.task == "ventricle":
            streams["outline"] = Frames.live(self.agent.shape)
        streams["measured"] = Frames.live(self.agent.shape)
        overlays = layout.overlays(streams["fired"], streams["std"], streams.get("outline"))
        measured = Layer(streams["measured"], layout.geometry)
        return Player(
            [
                *(
                    layout.panel(f"{n} (inferred)", Layer(streams[n], layout.geometry), overlays)
                    for n in self._inferred
                ),
                layout.panel("Uncertainty", layout.std_layer(streams["std"]), layout.blanked()),
                layout.panel("Fired lines (measured)", measured, layout.blanked()),
            ]
        )

    def _volume_player(self, planes: Sequence[Geometry | None], size: float | None) -> Player:
        panels = []
        for name in self._inferred:
            for cut, plane in PLANES.items():
                place = planes[cut]
                std = Layer(self.streams["std"], place, cut, "heat", "standard deviation")
                fired = Layer(self.streams["fired"], place, cut, smooth=False)
                overlays = [
                    Overlay("Uncertainty", std, "scale", shown=False),
                    Overlay("Measured pixels", fired),
                ]
                picture, scale = Layer(self.streams[name], place, cut), size if place else None
                panels.append(
                    Panel(f"{name} (inferred)", picture, overlays, "", 1, scale, group=plane)
                )
        return Player(panels, linked=False)

    def snapshot(
        self,
        belief: "LineBelief",
        seconds: float,
        extras: Mapping[str, np.ndarray | Callable[[], np.ndarray]] | None = None,
    ) -> Snapshot:
        """Each of `extras` is a picture, or a function that makes it."""
        lateral, finding = belief.mean.shape[1:], belief.finding
        fired = fired_mask(belief.lines, prod(lateral)).reshape(1, *lateral)
        pictures = {"Live": belief.mean, "std": belief.std, "fired": fired}
        pictures |= {name: x() if callable(x) else x for name, x in (extras or {}).items()}
        if "measured" in self.streams:
            pictures["measured"] = fired * (0.15 + 0.85 * belief.mean)  # visible where black too
        if (outline := getattr(finding, "mask", None)) is not None:
            pictures["outline"] = outline
        caption = f"{len(belief.lines)} of {prod(lateral)} lines, {1e3 * seconds:.1f} ms"
        if reason := getattr(finding, "reason", ""):
            caption += f"; no value: {reason}"
        elif (area := getattr(finding, "area_cm2", None)) is not None:
            caption += f"; area {area:.1f} cm²"
        elif belief.value is not None and outline is not None:
            caption += f"; area {belief.value:.1%} of the region"
        values = {"ms": 1e3 * seconds, "lines": len(belief.lines), "value": belief.value}
        shown = {name: picture for name, picture in pictures.items() if name in self.streams}
        return Snapshot(shown, values, {}, caption)

    def controls(self) -> dict[str, Any]:
        spec = self.agent.spec
        amounts = spec.fixed_budget, spec.mean_budget, spec.target_error
        kind = next(name for name, x in zip(BUDGETS, amounts, strict=True) if x is not None)
        transmits = spec.fixed_budget or spec.mean_budget or max(spec.actions.most // 16, 1)
        offers = round(transmits), transmits, spec.target_error or USUAL_TARGET_ERROR
        return {
            "kind": kind,
            "amounts": dict(zip(BUDGETS, offers, strict=True)),  # to start from, for other kinds
            "most": spec.actions.most,
            "policy": spec.policy,
            "policies": list(rules_for(spec.shape).POLICIES),
        }

    def configure(self, wish: dict[str, Any]) -> None:
        if not wish or set(wish) - {*BUDGETS, "policy"}:
            raise InputError(f"send a policy, or one of {', '.join(BUDGETS)}")
        if "policy" in wish and wish["policy"] not in rules_for(self.agent.shape).POLICIES:
            raise InputError("the page can choose only among the shipped policies")
        self.agent.configure(**wish)
