"""The panels of a line agent, which the scan report and the live page share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonoloop.acoustics.geometry import Geometry
from sonoloop.report.frames import Frames
from sonoloop.report.player import Layer, Marks, Overlay, Panel

BRIGHTEST_STD = 0.15  # of the grey scale; the shipped filter seldom gives more
TICK = 0.02  # the share of the depth that marks a fired line
BLANKED = "Blanked or not recorded"


def fired_mask(lines: np.ndarray, width: int) -> np.ndarray:
    """A bool picture (1, line), which the viewer stretches over the whole depth."""
    mask = np.zeros((1, width), bool)
    mask[0, lines] = True
    return mask


def face_row(geometry: Geometry) -> float:
    """The row at which the middle line starts."""
    return float(geometry.to_picture(np.array(0.0), np.array(0.5))[0])


def line_tips(valid: np.ndarray) -> np.ndarray:
    """The deepest `valid` (depth, line) samples of each line, where a tick marks it as fired."""
    return valid & (np.cumsum(valid[::-1], 0)[::-1] <= max(1, round(TICK * len(valid))))


@dataclass(frozen=True)
class LineLayout:
    """Where (depth, line) pictures lie. `aspect` and `millimetres` are as for a `Panel`."""

    geometry: Geometry | None
    valid: np.ndarray
    aspect: float = 1.0
    millimetres: float | None = None

    def panel(self, label: str, picture: Layer, overlays: Sequence[Overlay | Marks] = ()) -> Panel:
        """A panel with this layout's scale."""
        zero_row = None if self.geometry is None else face_row(self.geometry)
        return Panel(label, picture, overlays, "", self.aspect, self.millimetres, zero_row)

    def std_layer(self, std: Frames) -> Layer:
        """Standard deviations, in a colour scale."""
        return Layer(std, self.geometry, scale="heat", unit="standard deviation")

    def blanked(self) -> list[Overlay]:
        """Hatching over the samples that the recording did not hold, if there are any."""
        if self.valid.all():
            return []
        layer = Layer(Frames.of([~self.valid]), self.geometry)
        return [Overlay(BLANKED, layer, "hatch", "grey")]

    def overlays(self, fired: Frames, std: Frames, outline: Frames | None = None) -> list[Overlay]:
        """What can be laid over an inferred picture. `fired` holds each frame's `fired_mask`."""
        lines = Layer(fired, self.geometry, smooth=False)
        overlays = [
            Overlay("Uncertainty", self.std_layer(std), "scale", shown=False),
            Overlay("Measured pixels", lines, shown=False),
            Overlay("Ticks on fired lines", lines, where=Frames.of([line_tips(self.valid)])),
        ]
        if outline is not None:
            overlays.append(Overlay("Outline", Layer(outline, self.geometry), "outline", "yellow"))
        return overlays + self.blanked()
