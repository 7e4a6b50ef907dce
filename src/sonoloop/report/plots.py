"""Plots as plain data. The browser draws them, to fit its width and its theme."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from sonoloop.report.frames import Frames
from sonoloop.report.player import Colour, Scale


@dataclass(frozen=True)
class Series:
    """One curve. NaN leaves a gap.

    Args:
        x: By default the plot's `x`.
        low, high: An interval around `y`: a band along a line, and whiskers on dots and bars.
        style: "marked" is a line with dots, and "band" is the interval alone.
        colour: By default the next one of the palette.
    """

    label: str
    y: ArrayLike
    x: ArrayLike | None = None
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    style: Literal["line", "dashed", "dots", "marked", "bars", "band"] = "line"
    colour: Colour | None = None


@dataclass(frozen=True)
class Heatmap:
    """A picture behind the curves: `Frames.of([array])`, where the array is (y, x).

    `x` and `y` are the coordinates of its first and last column, and first and last row.
    """

    frames: Frames
    x: tuple[float, float]
    y: tuple[float, float]
    scale: Scale = "heat"
    unit: str = ""


@dataclass(frozen=True)
class Plot:
    """Curves on one pair of axes. Say in `y_label` which way is better.

    Args:
        x_label: By default the timeline's word for a frame.
        x: Where each frame lies along the axis, such as its time. By default its number.
        tied: On a page with a timeline, the plot marks the current frame and leads to any other.
            Set it to False where the x axis is not time.
        x_range, y_range: Either end may be None, to fit the data.
        events: Vertical lines, such as {"beat": [0.4, 0.8]}.
        x_names: Names for the positions 0, 1, 2... in place of numbers.
    """

    y_label: str
    series: Sequence[Series] = ()
    x_label: str = ""
    x: ArrayLike | None = None
    tied: bool = True
    x_range: tuple[float | None, float | None] = (None, None)
    y_range: tuple[float | None, float | None] = (None, None)
    log_x: bool = False
    log_y: bool = False
    events: Mapping[str, ArrayLike] = field(default_factory=dict)
    x_names: Sequence[str] = ()
    heatmap: Heatmap | None = None
