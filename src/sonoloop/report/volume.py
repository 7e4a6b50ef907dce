"""The report of a scan of volumes: three slices of each, and where the lines went."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.pyramid import slices
from sonoloop.lines.evaluation.record import Record
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BLANKED, BRIGHTEST_STD
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.player import Layer, Overlay, Panel, Player, Timeline
from sonoloop.report.plots import Plot, Series
from sonoloop.report.quality import SETTLING_FRAMES, error_section, worst_frames

if TYPE_CHECKING:
    from sonoloop.files.volumes import Volumes

PLANES = {2: "Azimuth plane", 1: "Elevation plane", 0: "At one depth"}  # by the axis that is cut
STD_THRIFT = 16  # times fewer bytes than a picture may take, for its deviation
INTERPOLATED_PLANES = "planes, interpolated"
TERMS = {
    "golden": "A fixed, even lattice of lines that shifts into its own gaps in every volume.",
    INTERPOLATED_PLANES: "Whole planes, as many as come nearest to the same number of lines, with "
    "straight interpolation between them.",
}


class VolumeReport:
    """Collects the volumes of a run over `recording` as they come, and then writes its page."""

    def __init__(self, recording: "Volumes", settings: Mapping[str, Any]) -> None:
        self.recording, self.settings = recording, settings
        self._streams: dict[str, Frames] = defaultdict(lambda: Frames(recording.length))
        for name in ("live std", "reviewed std"):
            self._streams[name] = Frames(STD_THRIFT * recording.length, 0, BRIGHTEST_STD)
        self._visits = np.zeros(recording.shape[1:])
        self._mean_std: list[float] = []

    def add(
        self,
        live: tuple[np.ndarray, np.ndarray],
        reviewed: tuple[np.ndarray, np.ndarray],
        lines: np.ndarray,
        truth: np.ndarray | None,
    ) -> None:
        """Takes the next volume. `live` and `reviewed` are each a picture and its deviation."""
        fired = np.zeros(self._visits.shape, bool)
        fired.flat[lines] = True
        self._visits += fired
        self._mean_std.append(float(live[1].mean()))
        self._streams["fired"].append(fired[None])
        self._streams["fired, from the probe"].append(fired)
        for name, (picture, std) in (("live", live), ("reviewed", reviewed)):
            self._streams[name].append(picture)
            self._streams[f"{name} std"].append(std)
        if truth is not None:
            self._streams["original"].append(truth)

    def write(
        self,
        path: Path,
        live: Record,
        reviewed: Record | None = None,
        baselines: Mapping[str, Record] | None = None,
    ) -> None:
        """Writes the page. Without `reviewed`, the truth was not known, and no error is given."""
        recording, count = self.recording, len(self._mean_std)
        results = {} if reviewed is None else {"live": live, "reviewed": reviewed}
        fired = np.mean([len(lines) for lines in live.lines])
        figures = {
            "volumes": str(count),
            "lines a volume": f"{fired.round(2):g} of {self._visits.size}",
            **{f"PSNR, {n}": f"{np.mean(r.series['psnr']):.1f} dB" for n, r in results.items()},
            "latency": f"{np.median(live.series['ms']):.1f} ms",
        }
        sections = [self._slices(), self._lines(live)]
        jumps = worst_frames(np.array(self._mean_std), "Least certain")
        if results:
            errors = error_section(results, baselines or {}, self.settings["policy"], None)
            own = {name: text for name, text in TERMS.items() if name in (baselines or {})}
            sections.append(replace(errors, terms={**errors.terms, **own}))
            jumps = worst_frames(-np.array(live.series["psnr"]), "Worst")
        units = "millimetres" if recording.in_millimetres else "voxels, whose size is not stated"
        text = f"Lengths are in {units}." if recording.solid else "Their places are not stated."
        text = " ".join(["This is how the lines lie.", text, *recording.notes])
        sections.append(Section("Geometry", text, f"--geometry {recording.geometry}"))
        timeline = Timeline(
            count,
            recording.playback_rate,
            "volume",
            seconds=recording.seconds,
            jumps=jumps,
            start=min(SETTLING_FRAMES, count - 1),
        )
        write_page(path, "Volumes", figures, [*sections, settings_section(self.settings)], timeline)

    def _slices(self) -> Section:
        recording, streams = self.recording, self._streams
        places, blanked = slices(recording.solid), Frames.of([~recording.valid])
        labels = {"live": "live (inferred)", "reviewed": "reviewed (inferred)"}
        if self.settings.get("show") == "sample":
            labels["live"] = "live sample (inferred)"
        if "original" in streams:
            labels["original"] = "original"
        panels = []
        for cut, plane in PLANES.items():
            place = places[cut]
            size = 1.0 if recording.in_millimetres and place else None
            for name, label in labels.items():
                overlays = []
                if name != "original":
                    std = Layer(streams[f"{name} std"], place, cut, "heat", "standard deviation")
                    fired = Layer(streams["fired"], place, cut, smooth=False)
                    overlays.append(Overlay("Uncertainty", std, "scale", shown=False))
                    overlays.append(Overlay("Measured pixels", fired, shown=False))
                if not recording.valid.all():
                    overlays.append(Overlay(BLANKED, Layer(blanked, place, cut), "hatch", "grey"))
                picture = Layer(streams[name], place, cut)
                panels.append(Panel(label, picture, overlays, millimetres=size, group=plane))
        depth, azimuth, elevation = recording.shape
        text = (
            "Only the fired lines were measured. Every other sample of an inferred volume is an "
            f"estimate, on {azimuth} by {elevation} lines of {depth} samples."
        )
        terms = {
            "Azimuth, elevation": "The two directions across the lines.",
            "Live": "What the agent could show at once, from the lines fired so far.",
            "Reviewed": "The same volume with hindsight, from the lines of later volumes too.",
        }
        return Section("Slices", text, player=Player(panels, linked=False), terms=terms)

    def _lines(self, live: Record) -> Section:
        ms, share = live.series["ms"], self._visits / len(self._mean_std)
        now = Layer(self._streams["fired, from the probe"], smooth=False)
        overall = Frames.of([share], 0, max(share.max(), 1e-3), exact=True)
        panels = [
            Panel("Fired in this volume (white)", now),
            Panel("Fired over the run", Layer(overall, None, None, "heat", "share", smooth=False)),
        ]
        plots = [
            Plot(
                "Latency (ms, lower is better)", [Series("ms", ms, style="dots")], y_range=(0, None)
            )
        ]
        if np.ptp(counts := [len(lines) for lines in live.lines]):
            plots.append(Plot("Lines fired", [Series("lines", counts)], y_range=(0, None)))
        text = (
            "Each pixel is one line, seen from the probe: azimuth runs down, elevation across. "
            f"Choosing and perceiving took a median of {np.median(ms):.1f} ms a volume."
        )
        player = Player(panels)
        return Section("Where the lines went", text, player=player, plots=plots * (len(ms) > 1))
