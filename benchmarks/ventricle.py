"""The ventricle task on data that it did not train on.

    python ventricle.py [views] [pairs] [cine] [starts] [lines] [speed]

VIEW_CHECK names another view check, such as one that was trained without some sources of clips.
"""

import json
import os
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from common import data, echo_loops, show

from sonoloop import LineAgent
from sonoloop.acoustics.conversion import to_lines
from sonoloop.acoustics.geometry import Geometry
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import replay, resample
from sonoloop.lines.tasks.beats import Z90
from sonoloop.lines.tasks.log import VentricleLog
from sonoloop.lines.tasks.simpson import samples, simpson_volume
from sonoloop.lines.tasks.ventricle import Ventricle
from sonoloop.lines.training.outlines import read_mask

SHAPE = 112, 112
HELD = 16  # frames for which a still is shown to an agent that fires 7 lines
OTHER_FORMATS = "lung-convex.mov", "ocular-linear.mp4", "phantom-jpeg.dcm", "palette-rle.dcm"


def agent_for(geometry: Geometry | None = None, **options: Any) -> LineAgent:
    task = Ventricle(geometry, view_check=os.environ.get("VIEW_CHECK"))
    return LineAgent(task=task, **options)


def beliefs(agent: LineAgent, frames: np.ndarray) -> list[Any]:
    return [step.belief for step, _ in replay(agent, frames)]


def logged(frames: np.ndarray, geometry: Geometry | None = None, **options: Any) -> VentricleLog:
    agent = agent_for(geometry, **options)
    return VentricleLog.of(agent, beliefs(agent, frames))


def lines_of(path: Path, geometry: str | None = None) -> np.ndarray:
    return np.stack([*resample(survey(path, geometry), SHAPE).frames])


def outlined(geometry: Geometry, masks: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The cardiologists' areas as shares of the region, and the fraction from first to last."""
    fine = 256, 256
    convert, (_, areas) = to_lines(geometry, fine, np.ones_like(masks[0])), samples(geometry, fine)
    inside = [convert(mask) for mask in masks]
    full, empty = (simpson_volume(inside[n], geometry) for n in (0, -1))
    return np.array([np.average(x, weights=areas) for x in inside]), 1 - empty / full


@cache
def patients() -> list[tuple[np.ndarray, Geometry, np.ndarray, float]]:
    """CAMUS's validation patients: both stills, their sector, and the true areas and fraction."""
    found = []
    for diastole in sorted((data() / "camus/val").glob("*_ED.png")):
        paths = diastole, diastole.with_name(diastole.name.replace("_ED", "_ES"))
        geometry = survey(diastole).geometry
        frames = np.concatenate([lines_of(path) for path in paths])
        found.append((frames, geometry, *outlined(geometry, [read_mask(p) for p in paths])))
    return found


def verdict(frames: np.ndarray, **options: Any) -> str:
    """The last frame's view, where any frame at all got a number."""
    run = beliefs(agent_for(**options), frames)
    return run[-1].finding.view if any(b.value is not None for b in run) else "no number"


def views() -> None:
    clips = json.loads((data() / "clips/clips.json").read_text())
    others = [(data() / "clips" / name, clip["geometry"]) for name, clip in clips.items()]
    others += [(data() / "formats" / name, None) for name in (*OTHER_FORMATS, "apical-screen.mp4")]
    verdicts = {path.name: verdict(lines_of(path, geometry)) for path, geometry in others}
    show("clips", all=len(verdicts), **{k: v for k, v in verdicts.items() if v != "no number"})
    stills = [frames[:1] for frames, *_ in patients()]
    for way, order in {"as recorded": 1, "mirrored": -1}.items():
        for name, loops, budget in [
            ("EchoHaze", [loop[:HELD] for loop in echo_loops()], 7),
            ("CAMUS, held", [np.repeat(still, HELD // 2, 0) for still in stills], 7),
            ("CAMUS, one frame", stills, 7),
            ("CAMUS, every line", stills, 112),
        ]:
            counts = Counter(verdict(loop[..., ::order], budget=budget) for loop in loops)
            show(f"{name}, {way}", **counts)


def pairs() -> None:
    for budget, repeats in ((112, 1), (7, HELD)):
        errors, covered, area_errors, area_covered = [], [], [], []
        for frames, geometry, areas, fraction in patients():
            figures = logged(np.repeat(frames, repeats, 0), geometry, budget=budget).figures()
            for beat in figures["beats"]:
                errors.append(100 * (beat["ejection_fraction"] - fraction))
                low, high = beat["ejection_fraction_low"], beat["ejection_fraction_high"]
                covered.append(low <= fraction <= high)
            for frame, true in zip((repeats // 2, repeats + repeats // 2), areas, strict=True):
                if figures["area"] and figures["area"][frame]:
                    area_errors.append(100 * abs(figures["area"][frame] / true - 1))
                    low, high = figures["area_low"][frame], figures["area_high"][frame]
                    area_covered.append(low <= true <= high)
        show(
            f"CAMUS pairs, {budget} lines",
            beats=len(errors),
            fraction_error=np.abs(errors).mean(),
            fraction_bias=np.mean(errors),
            fraction_covered=np.mean(covered),
            area_error=np.mean(area_errors),
            area_covered=np.mean(area_covered),
        )


def cine() -> None:
    path = data() / "formats/patient0001_4CH_half_sequence.nii.gz"
    masks = np.asarray(nibabel.load(str(path).replace(".nii", "_gt.nii")).dataobj).T == 1
    areas, fraction = outlined(geometry := survey(path).geometry, list(masks))
    log = logged(lines_of(path), geometry)
    misses = log.series("area") - areas
    covered = int((abs(misses) <= Z90 * log.series("area_std")).sum())
    show("CAMUS cine", true_fraction=fraction, first_frame=misses[0] / areas[0], covered=covered)
    print(*log.lines(), sep="\n")


def starts() -> None:
    """Each loop's first beat when the agent starts just before it, against every line fired."""
    errors, found = [], 0
    for loop in echo_loops():
        for beat in logged(loop, budget=112).beats()[:1]:
            found += 1
            for cold in logged(loop[max(beat["diastole"] - 4, 0) :]).beats()[:1]:
                errors.append(100 * (cold["ejection_fraction"] - beat["ejection_fraction"]))
    sizes = np.abs(errors)
    show("cold starts", loops=found, beats=len(errors), error=sizes.mean(), worst=sizes.max())
    show("cold starts", bias=np.mean(errors))


def lines() -> None:
    """Against the segmenter's own area on whole frames, once the picture has settled."""
    loops, task = echo_loops(), Ventricle()
    whole = [[task.read(x, 0 * x, "apical")[0].area or np.nan for x in loop] for loop in loops]

    def run(**options: Any) -> tuple[float, float]:
        rows = [
            (len(b.lines), abs(b.value - area), b.finding.sampling_std)
            for loop, areas in zip(loops, whole, strict=True)
            for b, area in zip(beliefs(agent_for(**options), loop)[8:], areas[8:], strict=True)
            if b.value is not None and np.isfinite(area)
        ]
        fired, miss, std = np.array(rows).T
        show(str(options), lines=fired.mean(), miss=miss.mean(), covered=np.mean(miss <= Z90 * std))
        return fired.mean(), miss.mean()

    budgets, misses = np.log([run(policy="golden", budget=k) for k in (7, 10, 14)]).T
    for kind in ("budget", "mean_budget"):
        fired, miss = run(**{kind: 7})
        needed = np.exp(np.interp(-np.log(miss), -misses, budgets))
        show(f"{kind} 7, share of golden's lines", share=fired / needed)


def speed() -> None:
    seconds = [step.seconds for step, _ in replay(agent_for(), echo_loops()[0])]
    show("a frame with the task", ms=1e3 * np.median(seconds))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (views, pairs, cine, starts, lines, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
