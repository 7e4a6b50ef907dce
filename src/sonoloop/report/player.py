"""What the viewer shows: panels of pictures, with overlays and marks, along one timeline.

A panel has its own coordinates, (row, column) in pixels from the centre of the top left pixel, as
in `acoustics.geometry`. The browser does all scan conversion, zooming and colouring.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from sonoloop.acoustics.geometry import Geometry
from sonoloop.report.frames import Frames

Colour = Literal["blue", "orange", "green", "purple", "red", "cyan", "yellow", "grey"]
"""Each has a light and a dark shade, so that a thing keeps its colour in plots and in pictures."""

Scale = Literal["grey", "heat", "flow"]
"""Black to white; black through red to yellow; and blue through black to red, for signed values."""


@dataclass(frozen=True)
class Layer:
    """Pictures, and where they lie in a panel.

    Args:
        geometry: Where (depth, line) pictures lie. A `Linear` places a cropped or resized picture,
            by its outermost pixels. Without one, the picture's pixels are the panel's.
        cut: For volumes, the axis along which the reader moves this slice. The other two axes
            are the slice's (depth, line).
        scale: The colour scale. Any but grey gets a colour bar, and so does a layer with a `unit`.
        unit: What the colour bar's numbers are, such as "dB".
        smooth: False draws each pixel as a square.
    """

    frames: Frames
    geometry: Geometry | None = None
    cut: int | None = None
    scale: Scale = "grey"
    unit: str = ""
    smooth: bool = True


@dataclass(frozen=True)
class Overlay:
    """A layer over a picture. Overlays and marks with one label share one switch.

    Args:
        style: "tint", "outline" and "hatch" draw a bool mask in `colour`; hatching is for pixels
            that were blanked. "scale" draws the layer's values in its colour scale.
        shown: Whether the switch starts on.
        where: Bool pictures, placed like the layer's. The overlay is then opaque inside them, and
            absent outside.
    """

    label: str
    layer: Layer
    style: Literal["tint", "outline", "hatch", "scale"] = "tint"
    colour: Colour = "cyan"
    shown: bool = True
    where: Frames | None = None


@dataclass(frozen=True)
class Marks:
    """Points over a picture: for each frame an array (n, 2) of (row, column), or one for all.

    A row of NaN lifts the pen. "path" is a line with numbered dots.
    """

    label: str
    points: Sequence[ArrayLike]
    style: Literal["line", "dots", "rings", "crosses", "path"] = "line"
    colour: Colour = "yellow"
    shown: bool = True


@dataclass(frozen=True)
class Panel:
    """One picture with its overlays. Say in `label` whether it is measured or inferred.

    Args:
        note: A line under the picture.
        aspect: A pixel's width over its height.
        millimetres: A pixel's height. With it the panel has a ruler.
        zero_row: Where the ruler reads 0, such as at the probe. By default it is the top.
        group: A name shared by panels that show the same place, such as one plane of a volume.
            They are linked to each other alone, and make one row.
    """

    label: str
    picture: Layer
    overlays: Sequence[Overlay | Marks] = ()
    note: str = ""
    aspect: float = 1.0
    millimetres: float | None = None
    zero_row: float | None = None
    group: str = ""


@dataclass(frozen=True)
class Player:
    """Panels side by side, with zoom, and an M-mode along any line where there are many frames.

    Args:
        linked: The panels share coordinates, so they zoom together and any two can be put under
            a wipe. Set it to False for unrelated pictures, such as a contact sheet or slices.
        wipe: Start with these two panels, by index, under the wipe.
        axes: The names of a volume's axes, for the sliders that move its slices.
    """

    panels: Sequence[Panel]
    linked: bool = True
    wipe: tuple[int, int] | None = None
    axes: Sequence[str] = ("depth", "azimuth", "elevation")


@dataclass(frozen=True)
class Timeline:
    """The one cine control of a page. Every player, tied plot and tied table follows it.

    Args:
        length: The number of frames.
        rate: Frames a second at normal speed.
        step: What a frame is called here, such as "fixation".
        first: The number shown for the first frame. Indices in Python always count from 0.
        seconds: Each frame's time, where it is really known.
        jumps: Buttons that lead to a frame, such as {"Worst frame": 17}.
        captions: A line of text for each frame.
        start: The frame shown at first.
    """

    length: int
    rate: float = 30.0
    step: str = "frame"
    first: int = 0
    seconds: ArrayLike | None = None
    jumps: Mapping[str, int] = field(default_factory=dict)
    captions: Sequence[str] = ()
    start: int = 0
