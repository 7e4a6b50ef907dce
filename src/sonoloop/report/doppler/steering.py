"""The report of a simulated steering episode. Each thing has one colour, wherever it is drawn."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sonoloop.acoustics.geometry import Sector
from sonoloop.doppler.episode import UNSCORED
from sonoloop.doppler.sequence import Sequence
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.player import Colour, Layer, Marks, Panel, Player, Timeline
from sonoloop.report.plots import Heatmap, Plot, Series

Table = Mapping[str, np.ndarray]
BEAM: Colour = "blue"
TRUTH: Colour = "orange"
FETUS: Colour = "green"  # as the agent believes it to be
MOTHER: Colour = "purple"
STEPS_A_SECOND = 8  # of the animation
BELIEF_HEIGHT = 0.015  # metres of picture, for an angle that is certain
BASELINES = {"fixed", "sweep", "peak"}
TERMS = {
    "within 5 bpm": "The share of steps whose fetal rate is that near the truth. A withheld "
    "reading is a miss. Higher is better.",
    "off by 10 bpm": "The share of steps with a wrong fetal rate. Lower is better.",
    "median error": "How far the believed angle is from the heart's. Lower is better.",
    "mother within 5 bpm": "The same for her pulse. It is heard only where the beam passes near "
    "her artery, or while no heart can be found.",
    "no echo": "No heart was heard in the last four seconds.",
    "no rhythm": "There was an echo, but it did not repeat clearly enough.",
    "one-way flow": "The echo was a vessel's, so its pulse may be the mother's.",
}


def point(degrees: float, metres: float) -> list[float]:
    """(row, column) in millimetres from the probe's centre."""
    angle = np.radians(degrees)
    return [round(float(1e3 * metres * side(angle)), 2) for side in (np.cos, np.sin)]


def fan_of(sequence: Sequence) -> Sector:
    """Where the gates and angles lie, in millimetres. A lone gate is drawn a little thick."""
    gates, angles = 1e3 * np.array(sequence.gates), sequence.angles
    near, far = gates[[0, -1]] if len(gates) > 1 else gates[0] * np.array([0.9, 1.1])
    return Sector(0, 0, near, far, angles[0] - 1e-3, angles[-1] + 1e-3)


def caption(fetal: float | None, reason: str | None, maternal: float | None) -> str:
    """Both rates in words. A rate that is None or NaN was not read."""
    text = f"fetus {fetal:.0f} bpm" if fetal and fetal > 0 else f"no fetal rate ({reason})"
    return text + (f"; mother {maternal:.0f} bpm" if maternal and maternal > 0 else "")


def captions(table: Table) -> list[str]:
    rows = zip(table["bpm"], table["reason"], table["maternal_bpm"], table["true_bpm"], strict=True)
    return [
        caption(bpm, reason, maternal) + (f"; the truth is {true:.0f}" if true > 0 else "")
        for bpm, reason, maternal, true in rows
    ]


def marks(table: Table, sequence: Sequence) -> list[Marks]:
    """What is drawn over the beam at each step, in millimetres."""
    far = fan_of(sequence).far / 1e3 + 0.005

    def places(angle: str, depth: str) -> list[list[list[float]]]:
        return [[point(*place)] for place in zip(table[angle], table[depth], strict=True)]

    radii = 1e3 * (far + BELIEF_HEIGHT * table["density"] ** 0.5)
    angles = np.radians(sequence.angles)
    belief = np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1).round(1)
    drawn = [
        Marks(
            "Transmit beam", [[point(0, 0), point(x, far)] for x in table["transmit"]], "line", BEAM
        ),
        Marks("True heart", places("true_angle", "true_depth"), "rings", TRUTH),
        Marks("Heart (inferred)", places("angle", "depth"), "crosses", FETUS),
        Marks("Belief over angle", list(belief), "line", FETUS),
        Marks("Mother's artery", places("artery_angle", "artery_depth"), "rings", MOTHER),
    ]
    return [mark for mark in drawn if np.isfinite(mark.points[0]).all()]


def _player(table: Table, sequence: Sequence) -> Player:
    far = fan_of(sequence).far + 1e3 * BELIEF_HEIGHT + 7
    fan = Sector(0, 0, 0, far, sequence.angles[0] - 3, sequence.angles[-1] + 3)
    bearings = np.radians(np.linspace(fan.left, fan.right, 256))
    beams = abs(sequence.probe.array_factor(bearings, np.radians(table["transmit"])[:, None]))
    pictures = Frames.of((np.tile(0.06 + 0.5 * beam, (2, 1)) for beam in beams), exact=True)
    label, note = "The beam (simulated)", "Brightness is the transmit beam's amplitude."
    return Player([Panel(label, Layer(pictures, fan), marks(table, sequence), note, 1, 1.0, 0)])


def _plots(table: Table, sequence: Sequence) -> list[Plot]:
    def against_truth(name: str, scale: float = 1) -> list[Series]:
        true, found = scale * table[f"true_{name}"], scale * table[name]
        truth = [Series("truth", true, colour=TRUTH)] if np.isfinite(true).any() else []
        return [*truth, Series("agent", found, style="marked", colour=FETUS)]

    def plot(label: str, series: list[Series], heatmap: Heatmap | None = None) -> Plot:
        return Plot(label, series, "time (s)", table["seconds"], heatmap=heatmap)

    rates = against_truth("bpm")
    if np.isfinite(table["true_maternal_bpm"]).any():
        rates.append(
            Series("mother, truth", table["true_maternal_bpm"], style="dashed", colour=MOTHER)
        )
        rates.append(Series("mother, agent", table["maternal_bpm"], style="dots", colour=MOTHER))
    beam = Series("transmit beam", table["transmit"], style="dots", colour=BEAM)
    density = Frames.of([table["density"].T ** 0.5], exact=True)
    times, angles = table["seconds"], sequence.angles
    belief = Heatmap(density, (times[0], times[-1]), (angles[0], angles[-1]), unit="√probability")
    plots = [
        plot("Heart rate (bpm)", rates),
        plot("Angle (degrees)", [beam, *against_truth("angle")]),
        plot("Belief over angle (degrees)", [], belief),
    ]
    return plots + [plot("Depth (mm)", against_truth("depth", 1e3))] * (len(sequence.gates) > 1)


def write_steering(
    path: Path,
    table: Table,
    figures: Mapping[str, float],
    sequence: Sequence,
    settings: Mapping[str, object],
) -> None:
    """`table` is one episode, as `episode.as_table` gives it; `figures` cover all episodes."""
    headline = {
        "within 5 bpm": f"{figures['within_5_bpm']:.0%}",
        "off by 10 bpm": f"{figures['off_by_10_bpm']:.1%}",
        "withheld": f"{figures['withheld']:.0%}",
    }
    jumps = {}
    if "median_error_deg" in figures:
        headline["median error"] = f"{figures['median_error_deg']:.2f}°"
        settled = abs(table["angle"] - table["true_angle"]) * (table["seconds"] >= UNSCORED)
        jumps["Worst step"] = int(settled.argmax())
    if "maternal_within_5_bpm" in figures:
        headline["mother within 5 bpm"] = f"{figures['maternal_within_5_bpm']:.0%}"
    headline["update and choice"] = f"{figures['ms_per_step']:.1f} ms"
    text = "This is the first episode. The figures above cover all, after their first 20 seconds."
    if settings["policy"] in BASELINES:
        text += f" The policy {settings['policy']} is a baseline: it does not use the belief."
    sections = [
        Section("The beam", text, player=_player(table, sequence)),
        Section(
            "Heart rate and tracking",
            "A gap in the agent's heart rate is a withheld reading. The caption says why.",
            plots=_plots(table, sequence),
            terms=TERMS,
        ),
        settings_section(settings, "All of it is simulated."),
    ]
    times = table["seconds"]
    start = min(int(np.searchsorted(times, UNSCORED)), len(times) - 1)
    timeline = Timeline(len(times), STEPS_A_SECOND, "step", 0, times, jumps, captions(table), start)
    write_page(path, "Doppler beam steering", headline, sections, timeline)
