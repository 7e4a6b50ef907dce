"""What the live page shows of each agent. A snapshot is made only while a browser watches."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.errors import InputError
from sonoloop.lines.choosing import rules_for
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BRIGHTEST_STD, LineLayout, fired_mask
from sonoloop.report.player import Layer, Marks, Overlay, Panel, Player
from sonoloop.report.plots import Plot, Series
from sonoloop.report.region import edge_of
from sonoloop.report.volume import PLANES

if TYPE_CHECKING:
    from sonoloop.doppler.agent import DopplerAgent, HeartBelief
    from sonoloop.lines.agent import LineAgent
    from sonoloop.lines.belief import LineBelief

BUDGETS = "budget", "mean_budget", "target_error"
USUAL_TARGET_ERROR = 0.02  # about what 7 of 112 lines reach
POWER_DB = 30  # above the noise, at the top of the colour scale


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


class DopplerScene(Scene):
    """The Doppler agent: each beam's power, where it believes the heart is, and the rate."""

    step = "step"

    def __init__(self, agent: "DopplerAgent") -> None:
        angles, gates = agent.sequence.angles, 1e3 * np.array(agent.sequence.gates)
        near, self._far = gates[[0, -1]] if len(gates) > 1 else gates[0] * np.array([0.9, 1.1])
        fan = Sector(0, 0, near, self._far, min(angles) - 1e-3, max(angles) + 1e-3)
        self._order = np.argsort(angles)
        self.streams = {"power": Frames.live((len(gates), len(angles)), 0, POWER_DB)}
        power = Layer(self.streams["power"], fan, None, "heat", "dB over the noise", smooth=False)
        marks = [
            Marks("Gates", [edge_of(fan)], "line", "grey"),
            Marks("Beam listened to", [], "line", "blue"),
            Marks("Heart (inferred)", [], "rings", "green"),
        ]
        panel = Panel("Doppler power (measured)", power, marks, millimetres=1.0, zero_row=0)
        self.player = Player([panel])
        self.plots = [
            Plot(
                "Heart rate (bpm); a gap is a withheld reading", [Series("bpm", [], colour="red")]
            ),
            Plot(
                "Angle (degrees)",
                [
                    Series("heart", [], colour="green"),
                    Series("beam", [], style="dots", colour="blue"),
                ],
            ),
            latency_plot(),
        ]

    def snapshot(self, belief: "HeartBelief", seconds: float, power: np.ndarray) -> Snapshot:
        """`power` (gate, angle) is in units of the noise."""

        def point(degrees: float, radius: float) -> list[float]:
            return [radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees))]

        reading, angle, depth = belief.reading, belief.angle, 1e3 * belief.mean[1]
        rate = "no trusted heart rate" if reading.bpm is None else f"{reading.bpm:.0f} bpm"
        if reading.bpm is None and (reason := getattr(reading, "reason", "")):
            rate += f" ({reason})"
        return Snapshot(
            {"power": 10 * np.log10(np.maximum(power[:, self._order], 1e-9))},
            {"bpm": reading.bpm, "heart": angle, "beam": belief.receive, "ms": 1e3 * seconds},
            {
                "Beam listened to": [[0, 0], point(belief.receive, self._far)],
                "Heart (inferred)": [point(angle, depth)],
            },
            f"{rate}; heart at {angle:.1f}° and {depth:.0f} mm",
        )
