"""The ventricle's section of a scan's report."""

from typing import TYPE_CHECKING

import numpy as np

from sonoloop.report.page import Section
from sonoloop.report.plots import Plot, Series

if TYPE_CHECKING:
    from sonoloop.lines.tasks.log import VentricleLog

HEADING = "Left ventricle"
METHOD = (
    "The pictures show the outline that was found live. The numbers here are measured on the "
    "reviewed frames, which also use later lines. They are for research, and not for diagnosis."
)
TERMS = {
    "90% interval": "The range that should hold a cardiologist's measurement nine times in ten. It "
    "includes the lines that were not fired, and the error of the network that draws the outline.",
    "diastole, systole": "The frames in which the ventricle is largest and smallest.",
    "ejection fraction": "The share of its volume that the ventricle expels in a beat. Volumes "
    "come from this one view, as stacks of 20 round discs (Simpson's single-plane rule).",
    "area change": "The share by which the outline's area falls in a beat.",
}


def ventricle_section(log: "VentricleLog") -> Section:
    """The area curve and the beats, or why there are none."""
    figures, text = log.figures(), " ".join(log.lines())
    if figures["reason"]:
        return Section(HEADING, text)
    to_scale, beats = "area_cm2" in figures, figures["beats"]
    area, low, high = (
        np.array(figures[f"{name}_cm2"], float)
        if to_scale
        else 100 * np.array(figures[name], float)
        for name in ("area", "area_low", "area_high")
    )
    label = "area (cm²)" if to_scale else "area (% of the imaged region)"
    if len(area) == 1:
        row = f"{area[0]:.1f}", f"{low[0]:.1f} to {high[0]:.1f}"
        return Section(HEADING, text, table=[(label, "90% interval"), row], terms=TERMS)
    curve = Series("area, with its 90% interval", area, low=low, high=high, colour="yellow")
    header = ["diastole", "systole", "ejection fraction", "90% interval", "area change"]
    cells = [
        "{diastole}",
        "{systole}",
        "{ejection_fraction:.0%}",
        "{ejection_fraction_low:.0%} to {ejection_fraction_high:.0%}",
        "{fractional_area_change:.0%}",
    ]
    if to_scale:
        header.append("volume (mL)")
        cells.append("{diastolic_volume_ml:.0f} to {systolic_volume_ml:.0f}")
    rows = [[cell.format(**beat) for cell in cells] for beat in beats]
    return Section(
        HEADING,
        f"{text}\n\n{METHOD}",
        plots=[Plot(label, [curve])],
        table=[header, *rows] if rows else (),
        row_frames=[(beat["diastole"], beat["systole"]) for beat in beats],
        terms=TERMS,
    )
