"""The video and the report of `sonoloop dehaze`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from sonoloop.acoustics.geometry import Linear
from sonoloop.files.survey import Survey, hatch
from sonoloop.haze.bmode import common_reason
from sonoloop.haze.estimator import UNRESOLVED
from sonoloop.haze.recordings import Split, window_of
from sonoloop.haze.window import SIDE, resize
from sonoloop.report.frames import Frames
from sonoloop.report.lines import BLANKED
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.panels import HEADER, labelled_canvas
from sonoloop.report.player import Layer, Overlay, Panel, Player, Timeline
from sonoloop.report.plots import Plot, Series
from sonoloop.report.region import pixel_scale, region_section

LARGEST = 512  # pixels a side of a panel of the video
DOT_PITCH = 6  # pixels between the video's dots
RF_PLAYBACK_RATE = 4.0  # frames a second
RF_PROPORTIONS = 0.8  # width over height of an RF frame, whose true scale is unknown
TERMS = {
    "haze": "Echoes that bounced about in the chest wall, and lie as a veil over the heart.",
    "confidence": "From 0 to 1, how sure the dehazer is that a pixel neither keeps haze nor has "
    "lost an echo. It is 0 in a frame that it did not recognise.",
    "unresolved": f"The confidence is under {UNRESOLVED:g}: haze may hide a wall there, or a "
    "patch may be either haze or a mass. Go by the original.",
}


class HazeReport:
    """Takes each frame's `Split` in turn, in flat memory, and then writes the page.

    `shape` is (time, row, column). RF has no `recording`.
    """

    def __init__(self, shape: tuple[int, ...], recording: Survey | None) -> None:
        self.length, self.recording = shape[0], recording
        self.rate = recording.playback_rate if recording else RF_PLAYBACK_RATE
        window = window_of(recording) if recording else None
        self._box = window.box if window else np.s_[0 : shape[1], 0 : shape[2]]
        self._region = window.region if window else np.ones(shape[1:], bool)
        self._blanked = recording.blanked[self._box] if recording else ~self._region
        self._scale = (
            pixel_scale(recording) if recording else (RF_PROPORTIONS * shape[1] / shape[2], None)
        )
        self._inside = resize(self._region.astype(np.float32), (SIDE, SIDE)) > 0.5
        names = "original", "dehazed", "haze", "confidence", "unresolved"
        self._streams = {name: Frames(self.length) for name in names}
        self._video = _VideoPanels(self._blanked, self._scale[0], marks=recording is not None)
        self._removed: list[float] = []
        self._unresolved: list[float] = []
        self._reasons: list[str | None] = []
        self._seconds: list[float] = []

    def add(self, split: Split) -> np.ndarray:
        """Takes the next frame, and returns its picture for the video."""
        pictures = [np.ascontiguousarray(picture[self._box]) for picture in split.pictures]
        small = [self._video.fitted(picture) for picture in pictures]
        confidence = np.zeros(self._inside.shape, np.float32)
        unresolved = np.zeros_like(self._inside)
        if split.confidence is not None:
            confidence = resize(split.confidence, confidence.shape) * self._inside
            unresolved = (confidence < UNRESOLVED) & self._inside
        layers = *pictures[:2], small[2], confidence, unresolved
        for stream, layer in zip(self._streams.values(), layers, strict=True):
            stream.append(layer)
        self._removed.append(max(0.0, float(1 - (small[1].sum() + 1) / (small[0].sum() + 1))))
        self._unresolved.append(float(unresolved.sum() / max(self._inside.sum(), 1)))
        self._reasons.append(split.reason)
        self._seconds.append(split.seconds)
        return self._video.draw(small, unresolved)

    def figures(self) -> dict[str, Any]:
        """The numbers that the command prints."""
        return {
            "kind": "b-mode" if self.recording else "rf",
            "frames": self.length,
            "removed": float(np.mean(self._removed)),
            "unresolved": float(np.mean(self._unresolved)) if self.recording else None,
            "frames_unchanged": sum(reason is not None for reason in self._reasons),
            "reason": common_reason(filter(None, self._reasons)) if any(self._reasons) else None,
            "ms_per_frame": 1e3 * float(np.mean(self._seconds)),
            "notes": list(self.recording.notes) if self.recording else [],
        }

    def write(self, path: Path, settings: Mapping[str, object]) -> None:
        """Writes the page. `settings` are the options of the run."""
        figures = self.figures()
        about = (
            "The original is on the left of the wipe, and the inferred result on its right."
            if self.recording
            else "Log envelopes over 60 dB, by depth and line. The .npy files hold the RF itself."
        )
        text = "\n\n".join(filter(None, [refusal(figures), about]))
        terms = TERMS if self.recording else {"haze": TERMS["haze"]}
        sections = [Section("Before and after", text, player=self._player(), terms=terms)]
        if self.length > 1:
            series = [Series("brightness removed", 100 * np.array(self._removed), colour="blue")]
            if self.recording:
                shares = 100 * np.array(self._unresolved)
                series.append(Series("region unresolved", shares, colour="orange"))
            plot = Plot("per cent", series, y_range=(0, None))
            text = "More removed is not better in itself: a clear picture should lose little."
            sections.append(Section("Frame by frame", text, plots=[plot]))
        if self.recording:
            sections.append(region_section(self.recording))
        peaks = {"Most removed": self._removed, "Least resolved": self._unresolved}
        timeline = Timeline(
            self.length,
            self.rate,
            seconds=self.recording.times if self.recording else None,
            jumps={name: int(np.argmax(x)) for name, x in peaks.items() if np.ptp(x)},
            captions=[f"Unchanged: {reason}." if reason else "" for reason in self._reasons],
        )
        sections.append(settings_section(settings))
        write_page(path, "Dehazing", headline(figures), sections, timeline)

    def _player(self) -> Player:
        rows, columns = self._region.shape

        def layer(name: str, **options: Any) -> Layer:
            """A stream of any size, stretched over the region's box."""
            frames = self._streams[name]
            down, across = rows / frames.shape[0], columns / frames.shape[1]
            left, top = (across - 1) / 2, (down - 1) / 2
            right, bottom = max(columns - 1 - left, left + 1), max(rows - 1 - top, top + 1)
            return Layer(frames, Linear(left, right, top, bottom), **options)

        blanked = Overlay(BLANKED, Layer(Frames.of([self._blanked])), "hatch", "grey")
        everywhere = [blanked] if self._blanked.any() else []
        marks = [Overlay("Unresolved", layer("unresolved"), "tint", "orange")]
        contents = {
            "Original (measured)": (Layer(self._streams["original"]), []),
            "Dehazed (inferred)": (
                Layer(self._streams["dehazed"]),
                marks if self.recording else [],
            ),
            "Removed haze (inferred)": (layer("haze"), []),
        }
        if self.recording:
            contents["Confidence"] = layer("confidence", unit="confidence"), []
        panels = [
            Panel(label, picture, [*overlays, *everywhere], "", *self._scale)
            for label, (picture, overlays) in contents.items()
        ]
        return Player(panels, wipe=(0, 1))


class _VideoPanels:
    """The original, the result and the haze side by side, in grey. Unresolved parts are dotted."""

    def __init__(self, blanked: np.ndarray, aspect: float, marks: bool) -> None:
        height, width = len(blanked), blanked.shape[1] * aspect
        scale = min(LARGEST / max(height, width), 2)
        self.rows, self.columns = max(2, round(height * scale)), max(2, round(width * scale))
        result = "Dehazed (inferred)" + (", dots: unresolved" if marks else "")
        labels = "Original", result, "Removed haze (inferred)"
        self._canvas = labelled_canvas(labels, self.rows, self.columns)[..., 0].copy()
        self._resize = VideoReformatter().reformat
        self._blanked = np.tile(self.fitted(blanked * np.uint8(255)) > 127, len(labels))
        self._stripes = hatch(np.zeros(self._blanked.shape, np.uint8), self._blanked)

    def fitted(self, picture: np.ndarray) -> np.ndarray:
        frame = VideoFrame.from_numpy_buffer(picture, "gray")
        return self._resize(frame, self.columns, self.rows, interpolation="AREA").to_ndarray()

    def draw(self, fitted: Sequence[np.ndarray], unresolved: np.ndarray) -> np.ndarray:
        strip = np.hstack(fitted)
        dots = strip[::DOT_PITCH, self.columns : 2 * self.columns : DOT_PITCH]
        dots[resize(unresolved.astype(np.float32), dots.shape) > 0.5] = 255
        canvas = self._canvas.copy()
        np.copyto(strip, self._stripes, where=self._blanked)
        canvas[HEADER : HEADER + self.rows, : strip.shape[1]] = strip
        return canvas


def headline(figures: Mapping[str, Any]) -> dict[str, str]:
    """The main `figures` of one file, as text."""
    shown = {"frames": str(figures["frames"]), "brightness removed": f"{figures['removed']:.0%}"}
    if figures["unresolved"] is not None and figures["frames_unchanged"] < figures["frames"]:
        shown["unresolved"] = f"{figures['unresolved']:.0%}"
    return shown | {"a frame": f"{figures['ms_per_frame']:.1f} ms"}


def refusal(figures: Mapping[str, Any]) -> str:
    """The sentence that says why nothing was removed from some frames, or "" if none."""
    unchanged, frames = figures["frames_unchanged"], figures["frames"]
    where = "" if unchanged == frames else f" from {unchanged} of {frames} frames"
    return f"Nothing was removed{where}: {figures['reason']}." if unchanged else ""
