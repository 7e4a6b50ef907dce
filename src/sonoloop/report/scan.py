"""The report of `sonoloop scan`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sonoloop.acoustics.geometry import describe
from sonoloop.files.survey import Survey
from sonoloop.lines.evaluation.record import Record
from sonoloop.report.page import Section, embed_plot, embed_video, new_figure, write_page
from sonoloop.report.panels import BRIGHTEST_STD


def region_plot(recording: Survey) -> Figure:
    figure = new_figure(5.5, 4)
    axes = figure.subplots()
    axes.imshow(recording.preview, cmap="gray", vmin=0, vmax=255)
    axes.autoscale(False)
    along, zero = np.linspace(0, 1, 60), np.zeros(60)
    depth, line = np.r_[zero, along, zero + 1, 1 - along], np.r_[along, zero + 1, 1 - along, zero]
    axes.plot(*recording.geometry.to_picture(depth, line)[::-1], color="tab:cyan")
    axes.set(xlabel="column", ylabel="row")
    return figure


def _error_plot(records: Mapping[str, Record]) -> Figure:
    figure = new_figure()
    for axes, (name, label) in zip(
        figure.subplots(1, 2), [("psnr", "PSNR (dB)"), ("mae", "mean absolute error")], strict=True
    ):
        for order, (policy, record) in enumerate(records.items()):
            axes.plot(record.series[name], label=policy, lw=1 if order else 2, zorder=9 - order)
        axes.set(xlabel="frame", ylabel=label)
    axes.legend()
    return figure


def _lines_plot(record: Record) -> Figure:
    figure = new_figure()
    when, total = figure.subplots(1, 2, width_ratios=[5, 1], sharey=True)
    fired = np.zeros((record.valid.shape[1], len(record.lines)), np.uint8)
    for frame, lines in enumerate(record.lines):
        fired[lines, frame] = 1
    blend = "nearest" if len(record.lines) < 700 else "antialiased"
    when.imshow(fired, cmap="Blues", aspect="auto", origin="lower", vmin=0, interpolation=blend)
    when.set(xlabel="frame", ylabel="line")
    total.barh(np.arange(len(fired)), fired.mean(1), 1)
    total.set(xlabel="share of frames")
    return figure


def _latency_plot(record: Record) -> Figure:
    figure = new_figure(height=2.2)
    axes = figure.subplots()
    axes.plot(record.series["ms"], ".")
    axes.set(xlabel="frame", ylabel="ms", ylim=(0, None))
    return figure


def _ventricle_section(curve: Mapping[str, Any]) -> Section:
    figure = new_figure()
    axes = figure.subplots()
    area, low, high = (100 * np.array(curve[name]) for name in ("area", "area_low", "area_high"))
    axes.fill_between(np.arange(len(area)), low, high, alpha=0.3)
    axes.plot(area)
    axes.set(xlabel="frame", ylabel="area (% of the imaged region)")
    rows = [
        (b["diastole"], b["systole"], f"{b['fractional_area_change']:.0%}") for b in curve["beats"]
    ]
    return Section(
        "Left ventricle",
        "The video outlines it in yellow. The band is a 90% interval for what the same segmenter "
        "would find with every line fired; it leaves out the segmenter's own error."
        + ("" if rows else " No whole beat was found."),
        embed_plot(figure),
        table=[("diastole (frame)", "systole (frame)", "fractional area change"), *rows]
        if rows
        else (),
    )


def write_report(
    path: Path,
    video: Path,
    recording: Survey,
    records: Mapping[str, Record],
    settings: Mapping[str, object],
) -> None:
    """`records` holds the chosen policy first, then its baselines."""
    main = next(iter(records.values()))
    figures = main.summary()
    compared = min(len(record.lines) for record in records.values())
    table = [["policy", "PSNR (dB)", "MAE", "SSIM", "lines a frame"]] + [
        [
            name,
            f"{s['psnr']:.2f}",
            f"{s['mae']:.4f}",
            f"{s['ssim']:.3f}",
            f"{s['lines_per_frame']:.3g}",
        ]
        for name, s in ((name, record.summary(compared)) for name, record in records.items())
    ]
    sections = [
        Section(
            "Reconstruction",
            "Only the fired lines were measured. Cyan ticks mark them in the reconstruction, and "
            "every other pixel there is inferred. Uncertainty is the standard deviation, from "
            f"black (0) to white ({BRIGHTEST_STD} of the grey scale).",
            video=embed_video(video),
        ),
        Section(
            "Imaged region",
            "Everything outside the outline is blanked, as are marks drawn over it. If the "
            "outline is wrong, correct these numbers and run again:",
            embed_plot(region_plot(recording)),
            code=f"--geometry {describe(recording.geometry)}",
        ),
        Section(
            "Error over time",
            f"Each policy has the same model. The table covers the first {compared} frames.",
            embed_plot(_error_plot(records)),
            table=table,
        ),
        Section(
            "Where the lines went", "Each mark is a fired line.", embed_plot(_lines_plot(main))
        ),
        Section(
            "Latency",
            f"Choosing and perceiving took a median of {figures['ms_per_frame']:.2f} ms a frame, "
            f"and {figures['ms_p99']:.2f} ms at the 99th percentile.",
            embed_plot(_latency_plot(main)),
        ),
        Section("Settings", "As in run.h5.", table=[("setting", "value"), *settings.items()]),
    ]
    if curve := main.ventricle():
        sections.insert(1, _ventricle_section(curve))
    headline = {
        "frames": str(figures["frames"]),
        "lines a frame": f"{figures['lines_per_frame']:.3g} of {main.valid.shape[1]}",
        "PSNR": f"{figures['psnr']:.1f} dB",
        "SSIM": f"{figures['ssim']:.3f}",
        "latency": f"{figures['ms_per_frame']:.1f} ms",
    }
    write_page(path, "Scan-line selection", headline, sections)
