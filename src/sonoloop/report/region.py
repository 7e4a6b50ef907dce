"""What a survey found: the imaged region, what was blanked in it, and the echo outside it."""

import numpy as np

from sonoloop.acoustics.geometry import Geometry, describe
from sonoloop.files.survey import Survey
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BLANKED, face_row
from sonoloop.report.page import Section
from sonoloop.report.player import Layer, Marks, Overlay, Panel, Player

NOTABLE_OUTSIDE = 0.05  # a smaller share is the ordinary slack at a region's edge


def pixel_scale(recording: Survey) -> tuple[float, float | None]:
    """A pixel's width over its height, and its height in millimetres if that is known."""
    if recording.pixel_size is None:
        return getattr(recording.geometry, "aspect", recording.cine.aspect or 1.0), None
    height, width = recording.pixel_size
    return width / height, 1e3 * height


def edge_of(geometry: Geometry) -> np.ndarray:
    """Points (n, 2) of (row, column), once around a region."""
    along, zero = np.linspace(0, 1, 40), np.zeros(40)
    depth, line = np.r_[zero, along, zero + 1, 1 - along], np.r_[along, zero + 1, 1 - along, zero]
    return np.column_stack(geometry.to_picture(depth, line)).round(2)


def region_panel(recording: Survey, label: str = "The whole picture") -> Panel:
    """One frame. Echo outside the region is a flat tint, so that no text can be read in it."""
    overlays: list[Overlay | Marks] = []
    if (outside := recording.echo_outside).any():
        overlays.append(
            Overlay("Echo outside the region", Layer(Frames.of([outside])), colour="red")
        )
    if recording.blanked.any():
        overlays.append(Overlay(BLANKED, Layer(Frames.of([recording.blanked])), "hatch", "grey"))
    overlays.append(Marks("Region", [edge_of(recording.geometry)], colour="cyan"))
    aspect, millimetres = pixel_scale(recording)
    picture = Layer(Frames.of([recording.preview]))
    return Panel(label, picture, overlays, "", aspect, millimetres, face_row(recording.geometry))


def region_section(recording: Survey) -> Section:
    """The region, how much echo it leaves out, and the option that corrects it."""
    share = recording.share_outside
    verdict = (
        f"About {share:.0%} of the echo lies outside the region, and is tinted red."
        if share >= NOTABLE_OUTSIDE
        else ""
    )
    advice = (
        "Only what lies inside the outline is used. Text and marks inside it are blanked, and "
        "shown hatched. If the outline is wrong, correct these numbers and run again:"
    )
    return Section(
        "Imaged region",
        "\n\n".join([*recording.notes, verdict, advice]),
        code=f"--geometry {describe(recording.geometry)}",
        player=Player([region_panel(recording)]),
    )
