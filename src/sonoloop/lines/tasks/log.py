"""The ventricle through a whole run: its area curve, its beats, and what to tell the user."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, tee
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.review import review_stream
from sonoloop.lines.tasks.beats import Z90, Fall, ejection_fraction, falls
from sonoloop.lines.tasks.ventricle import REASONS, Finding, Ventricle

if TYPE_CHECKING:
    from sonoloop.lines.agent import LineAgent

Images = tuple[np.ndarray, np.ndarray]
MOST_WAITING = 64  # opening frames that are kept until their view has been checked
SHORTEST_VIEW = 10  # frames; a view that is accepted and lost again within them gives no number
MOST_LISTED = 12  # beats in the terminal


class VentricleLog:
    """Collects the beliefs of one run with the ventricle `task`.

    Attributes:
        findings: One for each frame so far, without its mask, so that memory stays flat.
    """

    def __init__(self, task: Ventricle) -> None:
        self.task = task
        self.findings: list[Finding] = []
        self._waiting: deque[tuple[int, Images]] = deque(maxlen=MOST_WAITING)

    @classmethod
    def of(cls, agent: "LineAgent", beliefs: Iterable[LineBelief]) -> Self:
        """The log of `agent`'s `beliefs` from its first frame on, each read with hindsight."""
        if not isinstance(agent.task, Ventricle):
            raise InputError("the agent must have the ventricle task")
        log, (live, ahead) = cls(agent.task), tee(beliefs)
        measurements = (belief.measurement for belief in ahead if belief.measurement)
        reviews = review_stream(measurements, agent.shape, agent.model)
        for belief, reviewed in zip(live, reviews, strict=True):
            log.add(belief, reviewed)
        return log

    def add(self, belief: LineBelief, reviewed: Images | None = None) -> None:
        """Takes the next frame's belief.

        `reviewed` is the frame's (mean, std) given later lines too. With it the ventricle is
        measured there, and the opening frames, which the agent hardly knew, count as well.
        """
        finding: Finding = belief.finding
        if finding.view == "other":
            self._waiting.clear()
        self.findings.append(replace(finding, mask=None))
        if reviewed is not None and finding.view != "other":
            self._waiting.append((len(self.findings) - 1, reviewed))
            # Which way round the heart lies is surer once the picture has settled.
            while finding.view not in REASONS and finding.settled and self._waiting:
                frame, (mean, std) = self._waiting.popleft()
                slope = None if self._waiting else belief.forecast.focus  # it is this frame's
                found, _ = self.task.read(mean, std, finding.view, slope)
                self.findings[frame] = replace(found, mask=None)

    def _stretches(self) -> Iterator[range]:
        """The runs of frames that have numbers."""
        first, count = 0, len(self.findings)
        for measured, group in groupby(finding.area is not None for finding in self.findings):
            frames = range(first, first := first + sum(1 for _ in group))
            if measured and (len(frames) >= SHORTEST_VIEW or frames.stop == count):
                yield frames

    def series(self, name: str) -> np.ndarray:
        """One of a finding's numbers for each frame, or NaN where there is none."""
        values = np.full(len(self.findings), np.nan)
        for frames in self._stretches():
            values[frames] = [getattr(self.findings[frame], name) for frame in frames]
        return values

    def beats(self) -> list[dict[str, Any]]:
        """Each beat's frames, area change and ejection fraction; and its volumes, given a scale."""
        area, std, found = self.series("area"), self.series("sampling_std"), []
        for stretch in self._stretches():
            frames = [frame for frame in stretch if self.findings[frame].settled]
            for fall in falls(area[frames], std[frames], len(frames) == len(area)):
                found.append(Fall(frames[fall.diastole], frames[fall.systole], fall.whole))
        volume, beats = self.series("volume"), []
        for beat in found:
            full, empty, _ = beat
            errors = std[full] / area[full], std[empty] / area[empty]
            fraction, low, high = ejection_fraction(volume[full], volume[empty], errors)
            figures = {
                "fractional_area_change": 1 - area[empty] / area[full],
                "ejection_fraction": fraction,
                "ejection_fraction_low": low,
                "ejection_fraction_high": high,
            }
            if self.task.in_millimetres:
                figures["diastolic_volume_ml"] = self.findings[full].volume_ml
                figures["systolic_volume_ml"] = self.findings[empty].volume_ml
            if fraction > 0:
                beats.append(beat._asdict() | {name: float(x) for name, x in figures.items()})
        return beats

    def figures(self) -> dict[str, Any]:
        """For JSON. Where no frame has a number the lists are empty, and `reason` says why."""
        area, std = self.series("area"), self.series("area_std")
        curves = {"area": area, "area_low": area - Z90 * std, "area_high": area + Z90 * std}
        curves = {name: curve.clip(0, 1) for name, curve in curves.items()}
        if self.task.in_millimetres:
            scale = self.series("area_cm2") / area
            curves |= {f"{name}_cm2": scale * curve for name, curve in curves.items()}
        has_number = np.isfinite(area)
        telling = [f for f, has in zip(self.findings, has_number, strict=True) if has]
        unread = [f for f in self.findings if f.reason and f.view != "undecided"]
        verdicts = Counter((f.view, f.reason) for f in telling or unread).most_common(1)
        view, reason = verdicts[0][0] if verdicts else ("undecided", REASONS["undecided"])
        lists: dict[str, Any] = {
            name: [None if np.isnan(x) else x for x in curve.tolist()] if telling else []
            for name, curve in curves.items()
        }
        return lists | {"beats": self.beats(), "view": view, "reason": reason or None}

    def lines(self) -> list[str]:
        """Sentences for the terminal and the report."""
        figures = self.figures()
        if figures["reason"]:
            return [f"The ventricle was not measured: {figures['reason']}."]
        beats, missing = figures["beats"], figures["area"].count(None)
        lines = [_describe(beat) for beat in beats[:MOST_LISTED]]
        if len(beats) > MOST_LISTED:
            lines.append(f"{len(beats) - MOST_LISTED} more beats are in the report and the JSON.")
        if not beats:
            lines.append("The ventricle was outlined, but no whole beat was found.")
        if not all(beat["whole"] for beat in beats):
            lines.append(
                "The recording starts or ends at this beat's turn. If it was not cut at "
                "end-diastole and end-systole, the true fraction is higher."
            )
        if figures["view"] == "mirrored":
            lines.append("The heart lies mirrored, and was read so.")
        if missing:
            lines.append(
                f"{missing} of {len(self.findings)} frames have no number, since no apical view "
                "was confirmed in them."
            )
        return lines


def _describe(beat: dict[str, Any]) -> str:
    text = (
        "Frames {diastole} to {systole}: ejection fraction {ejection_fraction:.0%} "
        "(90% interval {ejection_fraction_low:.0%} to {ejection_fraction_high:.0%})"
    )
    if "diastolic_volume_ml" in beat:
        text += ", from {diastolic_volume_ml:.0f} to {systolic_volume_ml:.0f} mL"
    return text.format(**beat) + "."
