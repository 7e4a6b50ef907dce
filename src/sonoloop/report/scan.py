"""The report of `sonoloop scan` and `sonoloop review`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics.geometry import Geometry, Linear
from sonoloop.files.pixels import USUAL_RATE
from sonoloop.files.survey import Survey
from sonoloop.lines.evaluation.record import Record
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BLANKED, BRIGHTEST_STD, LineLayout, fired_mask
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.player import Layer, Overlay, Panel, Player, Timeline
from sonoloop.report.quality import (
    ORIGINAL,
    SETTLING_FRAMES,
    effort_section,
    error_section,
    worst_frames,
)
from sonoloop.report.region import NOTABLE_OUTSIDE, pixel_scale, region_section

LIVE_LABELS = {"mean": "Live", "sample": "Live sample", "likeliest": "Live, likeliest sample"}


class ScanReport:
    """Collects a run's pictures as they come, in flat memory, and then writes its page.

    Each `add_` method takes its frames in order. Pictures are (depth, line) in [0, 1].

    Args:
        geometry: Where the lines lie.
        valid: (depth, line), False where the recording held no echo.
        length: The number of frames.
        settings: Every option of the run.
        recording: What was replayed, if it is at hand. It gives the rate and the scale.
        rate: Without a recording, the frames a second.
        millimetres: Without a recording, the size of the geometry's unit of height.
        times: Without a recording, each frame's time in seconds, where they are uneven.
    """

    def __init__(
        self,
        geometry: Geometry,
        valid: np.ndarray,
        length: int,
        settings: Mapping[str, Any],
        recording: Survey | None = None,
        rate: float | None = None,
        millimetres: float | None = None,
        times: np.ndarray | None = None,
    ) -> None:
        self.length, self.settings, self.recording = length, settings, recording
        self._rate = rate or (recording.playback_rate if recording else USUAL_RATE)
        self._seconds = recording.times if recording else times
        if self._seconds is None and rate:
            self._seconds = np.arange(length) / rate
        self._streams: dict[str, Frames] = defaultdict(lambda: Frames(length))
        self._streams |= {name: Frames(length, 0, BRIGHTEST_STD) for name in ("std", "later std")}
        self._mean_std: list[float] = []
        self._layout = LineLayout(geometry, valid, getattr(geometry, "aspect", 1.0), millimetres)
        if recording is None:
            return
        self._place: Geometry
        if recording.layout is not None and recording.layout is recording.cine.layout:
            # The file holds scan lines, so the original is scan-converted like the rest.
            self._crop, self._place = np.s_[:, :], recording.layout
            self._layout = LineLayout(recording.layout, valid, 1.0, 1.0)
        else:
            region = recording.usable | recording.blanked
            top, bottom = np.flatnonzero(region.any(1))[[0, -1]].tolist()
            left, right = np.flatnonzero(region.any(0))[[0, -1]].tolist()
            self._crop = np.s_[top : bottom + 1, left : right + 1]
            self._place = Linear(left, max(right, left + 1), top, max(bottom, top + 1))
            self._layout = LineLayout(geometry, valid, *pixel_scale(recording))
        self._usable = recording.usable[self._crop].astype(np.uint8)

    def add_original(self, picture: np.ndarray) -> None:
        """Takes a uint8 picture (row, column) of the recording, and blanks it."""
        self._streams["original"].append(picture[self._crop] * self._usable)

    def add_reference(self, picture: np.ndarray) -> None:
        """Takes a frame made from every transmit, for a run that has no recording."""
        self._streams["reference"].append(picture)

    def passing(self, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Hands `pictures` on after `add_original`, so that the recording is decoded once."""
        for picture in pictures:
            self.add_original(picture)
            yield picture

    def add_live(
        self,
        mean: np.ndarray,
        std: np.ndarray,
        lines: np.ndarray,
        shown: np.ndarray | None = None,
        dehazed: np.ndarray | None = None,
        outline: np.ndarray | None = None,
    ) -> None:
        """Takes what the agent knew at a frame. `shown` replaces the mean; `outline` is a mask."""
        self._mean_std.append(float(std.mean()))
        self._streams["fired"].append(fired_mask(lines, mean.shape[1]))
        live = mean if shown is None else shown
        for name, picture in {"live": live, "std": std, "dehazed": dehazed}.items():
            if picture is not None:
                self._streams[name].append(picture)
        if outline is not None:
            outlines = self._streams["outline"]
            while outlines.count < len(self._mean_std) - 1:  # frames in which none was found
                outlines.append(np.zeros_like(outline))
            outlines.append(outline)

    def add_reviewed(self, mean: np.ndarray, std: np.ndarray) -> None:
        """Takes a frame as the later lines too show it."""
        self._streams["reviewed"].append(mean)
        self._streams["later std"].append(std)

    def write(
        self,
        path: Path,
        live: Record,
        reviewed: Record | None = None,
        baselines: Mapping[str, Record] | None = None,
        sections: Sequence[Section] = (),
        effort: Mapping[str, str] | None = None,
    ) -> None:
        """Writes the page. `sections`, such as a task's, go straight under the pictures.

        `effort` replaces the headline's lines a frame, for a run that counts something else.
        """
        results = {"live": live, "reviewed": reviewed}
        scored = {name: r for name, r in results.items() if r is not None and r.series.get("psnr")}
        width, frames = self._layout.valid.shape[1], len(self._mean_std)
        fired = np.mean([len(lines) for lines in live.lines])
        figures = {
            "frames": str(frames),
            **(effort or {"lines a frame": f"{fired.round(2):g} of {width}"}),
            **{f"PSNR, {n}": f"{np.mean(r.series['psnr']):.1f} dB" for n, r in scored.items()},
            "latency": f"{np.median(live.series['ms']):.1f} ms",
        }
        parts = [self._pictures(), *sections]
        if scored:
            policy, task = self.settings.get("policy", "the agent"), self.settings.get("task")
            truth = "the full scan" if "reference" in self._streams else ORIGINAL
            parts.append(error_section(scored, baselines or {}, policy, task, truth))
            jumps = worst_frames(-np.array(next(iter(scored.values())).series["psnr"]), "Worst")
        else:
            jumps = worst_frames(np.array(self._mean_std), "Least certain")
        parts.append(effort_section(live, width))
        if self.recording:
            parts.append(region_section(self.recording))
            if self.recording.share_outside >= NOTABLE_OUTSIDE:
                figures["echo outside the region"] = f"{self.recording.share_outside:.0%}"
        start = min(SETTLING_FRAMES, frames - 1)
        timeline = Timeline(frames, self._rate, seconds=self._seconds, jumps=jumps, start=start)
        parts.append(settings_section(self.settings))
        write_page(path, "Scan-line selection", figures, parts, timeline)

    def _pictures(self) -> Section:
        layout, streams = self._layout, self._streams
        if (outlines := streams.get("outline")) and outlines.count == 1 < len(self._mean_std):
            outlines.append(np.zeros(outlines.shape, bool))  # or it would show in every frame
        inferred = {
            "live": (LIVE_LABELS[self.settings.get("show") or "mean"], "std"),
            "reviewed": ("Reviewed", "later std"),
            "dehazed": ("Live, dehazed", "std"),
        }
        panels = []
        for name, (label, std) in inferred.items():
            if name in streams:
                outline = streams.get("outline") if name == "live" else None
                overlays = layout.overlays(streams["fired"], streams[std], outline)
                picture = Layer(streams[name], layout.geometry)
                panels.append(layout.panel(f"{label} (inferred)", picture, overlays))
        depth, width = layout.valid.shape
        text = (
            "Only the fired lines were measured. Every other pixel of an inferred picture is an "
            f"estimate, on a grid of {width} lines by {depth} depth samples."
        )
        terms = {"Live": "What the agent could show at once, from the lines fired so far."}
        if "reviewed" in streams:
            lag = self.settings.get("lag")
            later = "all later frames" if lag is None else f"up to {lag} later frames"
            terms["Reviewed"] = f"The same frame with hindsight, from the lines of {later} too."
        if self.recording and "original" in streams:
            panels.append(self._original(self.recording))
            terms["Original"] = "The recording, of which the agent saw only the fired lines."
        if "reference" in streams:
            picture = Layer(streams["reference"], layout.geometry)
            panels.append(layout.panel("Full scan (reference)", picture, layout.blanked()))
            terms["Full scan"] = "The picture from all the transmits, of which the agent fired few."
        return Section("Pictures", text, player=Player(panels), terms=terms)

    def _original(self, recording: Survey) -> Panel:
        blanked = recording.blanked[self._crop]
        hatching = Overlay(BLANKED, Layer(Frames.of([blanked]), self._place), "hatch", "grey")
        picture = Layer(self._streams["original"], self._place)
        return self._layout.panel(
            "Original (recorded)", picture, [hatching] if blanked.any() else []
        )
