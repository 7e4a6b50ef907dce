"""The contact sheet of `sonoloop inspect`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sonoloop.files.survey import Survey
from sonoloop.report.page import Section, write_page
from sonoloop.report.player import Panel, Player
from sonoloop.report.region import region_panel

GUIDE = (
    "Each picture is the middle frame of a recording. Only what lies inside the outline is used. "
    "Hatching shows where text or marks were blanked, and a red tint where echoes seem to lie "
    "outside the outline.\n\n"
    "Recordings are numbered in the order in which they were given, since a file's name is often "
    "a patient's."
)
TERMS = {
    "geometry": "Where the scan lines lie in the picture. If an outline is wrong, correct these "
    "numbers and pass them to any command as --geometry.",
    "blanked": "The share of the region that is withheld in every frame, because something was "
    "drawn there in at least one.",
}


def summary(figures: Mapping[str, Any]) -> str:
    """One line on a recording that was read, from `Inspection.figures()`."""
    count, rate, depth = figures["frames"], figures["rate"], figures["depth_mm"]
    parts = [
        f"{count} frame{'s' * (count > 1)} of {figures['columns']}x{figures['rows']}"
        + (f" at {rate:.4g} a second" if rate and count > 1 else ""),
        f"{depth:.0f} mm deep" if depth else "scale unknown",
        f"{figures['blanked']:.1%} blanked" if figures["blanked"] else "nothing blanked",
    ]
    return ", ".join(parts)


class ContactSheet:
    """Gathers recordings one at a time, and keeps only a compressed picture of each."""

    def __init__(self) -> None:
        self._panels: list[Panel] = []
        self._found: list[tuple[int, str, str]] = []
        self._refused: list[tuple[int, str]] = []

    def add(self, figures: Mapping[str, Any], recording: Survey | None = None) -> None:
        """Adds the next recording. Without `recording`, `figures["refused"]` says why."""
        number = len(self._found) + len(self._refused) + 1
        if recording is None:
            self._refused.append((number, figures["refused"]))
            return
        panel = region_panel(recording, f"Recording {number}")
        self._panels.append(replace(panel, note=summary(figures)))
        self._found.append((number, figures["geometry"], " ".join(figures["notes"])))

    def write(self, path: Path) -> None:
        sections = [
            Section("What was found", GUIDE, player=Player(self._panels, linked=False)),
            Section(
                "Regions", table=[("recording", "geometry", "notes"), *self._found], terms=TERMS
            ),
        ]
        if self._refused:
            sections.insert(1, Section("Refused", table=[("recording", "why"), *self._refused]))
        counts = {"Read": str(len(self._found)), "Refused": str(len(self._refused))}
        write_page(path, "Contact sheet", counts, sections)
