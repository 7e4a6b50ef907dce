"""The sections of a scan's report that come from its figures, frame by frame."""

from collections.abc import Mapping

import numpy as np

from sonoloop.lines.evaluation.record import Record
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section
from sonoloop.report.plots import Heatmap, Plot, Series

METRICS = {
    "psnr": ("PSNR (dB, higher is better)", ".2f"),
    "mae": ("MAE (lower is better)", ".4f"),
    "ssim": ("SSIM (higher is better)", ".3f"),
}
METRIC_TERMS = {
    "PSNR": "Peak signal-to-noise ratio. A gain of 3 dB halves the squared error.",
    "MAE": "Mean absolute error, where black is 0 and white is 1.",
    "SSIM": "Structural similarity: how well local patterns agree. It is 1 for equal pictures.",
}
POLICY_TERMS = {
    "information": "Fires the lines that are expected to remove the most uncertainty.",
    "golden": "A fixed schedule that steps across the picture by the golden ratio, which spreads "
    "the lines evenly in space and time.",
    "random": "Fires lines drawn at random.",
    "equispaced": "Fires evenly spaced lines, shifted in each frame.",
    "hold with sweep": "What a conventional scanner shows after as many transmits: it fires the "
    "lines in order, and keeps each until it is fired again. It uses no model.",
    "focused only": "The same agent, firing focused transmits alone.",
    "wide only": "The same agent, firing and compounding diverging or plane waves alone.",
}
ORIGINAL = "the original, resampled to the scan lines, where it is not blanked"
SETTLING_FRAMES = 10  # in which 7 lines a frame have visited every part of the picture


def worst_frames(badness: np.ndarray, word: str) -> dict[str, int]:
    """Jumps to the highest `badness`. The first frames are always poor, so they count apart."""
    jumps = {f"{word} frame": int(badness.argmax())}
    if badness.argmax() < SETTLING_FRAMES < len(badness):
        later = SETTLING_FRAMES + int(badness[SETTLING_FRAMES:].argmax())
        jumps[f"{word} from frame {SETTLING_FRAMES} on"] = later
    return jumps


def error_section(
    ours: Mapping[str, Record],
    baselines: Mapping[str, Record],
    policy: str,
    task: str | None,
    truth: str = ORIGINAL,
) -> Section:
    """`ours` are this run's results by name, such as live and reviewed."""
    length = max(len(record.series["psnr"]) for record in ours.values())
    compared = min(len(record.series["psnr"]) for record in [*ours.values(), *baselines.values()])
    fired = next(iter(ours.values())).lines
    rows = [(f"{policy}, {name} (this run)", record, fired) for name, record in ours.items()]
    rows += [(f"{name} (baseline)", record, record.lines) for name, record in baselines.items()]
    table = [["lines chosen by", *(label for label, _ in METRICS.values()), "lines a frame"]]
    for name, record, lines in rows:
        cells = [f"{np.mean(record.series[m][:compared]):{f}}" for m, (_, f) in METRICS.items()]
        table.append([name, *cells, f"{np.mean([*map(len, lines[:compared])]).round(2):g}"])
    plots = [
        Plot(
            METRICS[metric][0],
            [Series(name, record.series[metric]) for name, record in ours.items()]
            + [
                Series(f"{name} (baseline)", record.series[metric], style="dashed")
                for name, record in baselines.items()
            ],
        )
        for metric in ("psnr", "mae")
    ]
    text = f"Errors are against {truth}."
    if baselines:
        text += " A baseline is a simpler way to choose the lines, run on the same frames."
    if compared < length:
        text += f" The table covers the first {compared} frames, which every row has run."
    if task:
        text += (
            f"\n\nThis run chose its lines for the task “{task}”, and not for the picture. "
            "A baseline may therefore score better here."
        )
    terms = {name: POLICY_TERMS[name] for name in [policy, *baselines] if name in POLICY_TERMS}
    return Section(
        "Error", text, plots=plots if length > 1 else (), table=table, terms=METRIC_TERMS | terms
    )


def effort_section(record: Record, width: int) -> Section:
    """Which lines were fired, and how long the agent took."""
    ms = record.series["ms"]
    if len(ms) == 1:
        lines = ", ".join(map(str, record.lines[0]))
        text = f"The lines fired were {lines}. Choosing and perceiving took {ms[0]:.2f} ms."
        return Section("Lines and latency", text)
    fired = np.zeros((width, len(ms)), bool)
    for frame, fired_lines in enumerate(record.lines):
        fired[fired_lines, frame] = True
    marks = Heatmap(Frames.of([fired]), (0, len(ms) - 1), (0, width - 1), "grey")
    plots = [
        Plot("Line number (white where fired)", heatmap=marks),
        Plot(
            "Share of frames that fired each line",
            [Series("", fired.mean(1).round(4), style="bars")],
            "line",
            tied=False,
        ),
        Plot("Latency (ms, lower is better)", [Series("ms", ms, style="dots")], y_range=(0, None)),
    ]
    if fired.all():  # as wide waves do
        plots = plots[-1:]
    if np.ptp(counts := fired.sum(0)):
        plots.append(Plot("Lines fired", [Series("lines", counts)], y_range=(0, None)))
    text = (
        f"Choosing and perceiving took a median of {np.median(ms):.2f} ms a frame, and "
        f"{np.percentile(ms, 99):.2f} ms at the 99th percentile."
    )
    return Section("Lines and latency", text, plots=plots)
