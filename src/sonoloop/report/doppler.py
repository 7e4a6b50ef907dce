"""The reports of `sonoloop doppler`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy.ndimage import uniform_filter

from sonoloop.acoustics.probe import Probe
from sonoloop.doppler.maps import DopplerMap
from sonoloop.doppler.rate import Reading
from sonoloop.files.video import write_video
from sonoloop.report.page import Section, embed_plot, embed_video, new_figure, write_page

Table = Mapping[str, np.ndarray]
WIDTH, HEIGHT, PIXELS_A_METRE = 720, 400, 3300
SHOWN_DB = 30  # of a Doppler map's power


def _animation(table: Table, angles: Sequence[float], probe: Probe) -> Iterator[np.ndarray]:
    down, across = np.ogrid[:HEIGHT, -WIDTH // 2 : WIDTH // 2]
    bearing, fine = np.arctan2(across, down), np.linspace(-np.pi / 2, np.pi / 2, 1801)
    nearest = np.rint((bearing / np.pi + 0.5) * 1800).astype(int)

    def point(angle: float, pixels: float) -> tuple[float, float]:
        return WIDTH / 2 + pixels * np.sin(np.radians(angle)), pixels * np.cos(np.radians(angle))

    for n, transmit in enumerate(table["transmit"]):
        beam = abs(probe.array_factor(fine, np.radians(transmit)))
        image = Image.fromarray((beam[:, None] * [40, 170, 255]).astype(np.uint8)[nearest])
        draw = ImageDraw.Draw(image)
        for angle, share in zip(angles, table["density"][n], strict=True):
            draw.line([point(angle, 345), point(angle, 346 + 50 * share**0.5)], "gold", 4)
        x, y = point(table["true_angle"][n], table["true_depth"][n] * PIXELS_A_METRE)
        draw.ellipse([x - 14, y - 14, x + 14, y + 14], outline="tomato", width=3)
        x, y = point(table["angle"][n], table["depth"][n] * PIXELS_A_METRE)
        draw.text((x, y), "+", "gold", anchor="mm", font_size=30)
        read = "withheld" if np.isnan(table["bpm"][n]) else f"{table['bpm'][n]:.0f} bpm"
        text = f"step {n}\nreading: {read}\ntruth: {table['true_bpm'][n]:.0f} bpm"
        draw.text((12, 12), text, "white", font_size=16)
        yield np.asarray(image)


def _tracking_plot(table: Table, angles: Sequence[float], seconds: float) -> Figure:
    figure = new_figure(height=8)
    track, belief, depth, rate = figure.subplots(4, sharex=True, height_ratios=[3, 2, 1, 3])
    time = table["step"] * seconds
    track.plot(time, table["transmit"], ".", color="tab:gray", ms=4, label="transmit beam")
    for axes, name, scale, label in (
        (track, "angle", 1, "angle (degrees)"),
        (depth, "depth", 1e3, "depth (mm)"),
        (rate, "bpm", 1, "heart rate (bpm)"),
    ):
        axes.plot(time, scale * table[f"true_{name}"], color="tab:blue", lw=3, label="truth")
        axes.plot(time, scale * table[name], ".-", color="tab:red", lw=1, ms=3, label="agent")
        axes.set(ylabel=label)
    depth.set(ylim=(55, 105))
    belief.pcolormesh(time, angles, table["density"].T ** 0.5, cmap="magma")
    belief.set(ylabel="belief (degrees)")
    track.legend(ncols=3)
    rate.set(xlabel="time (s)")
    return figure


def write_steering(
    path: Path,
    video: Path,
    table: Table,
    figures: Mapping[str, float],
    angles: Sequence[float],
    seconds: float,
    settings: Mapping[str, object],
) -> None:
    """`table` is one episode; `figures` cover all."""
    write_video(video, _animation(table, angles, Probe()), 8)
    headline = {
        "within 5 bpm": f"{figures['within_5_bpm']:.0%}",
        "withheld": f"{figures['withheld']:.0%}",
        "median error": f"{figures['median_error_deg']:.2f}°",
        "update and choice": f"{figures['ms_per_step']:.1f} ms",
    }
    sections = [
        Section(
            "Tracking and heart rate",
            "The first episode. The heart drifts, and jumps every 60 steps. A gap in the red heart "
            "rate is a withheld reading, which counts as a miss.",
            embed_plot(_tracking_plot(table, angles, seconds)),
        ),
        Section(
            "The beam",
            "Blue: the transmit beam. Red: the true heart. Gold: the belief and its estimate.",
            video=embed_video(video),
        ),
        Section(
            "Settings", "All of it is simulated.", table=[("setting", "value"), *settings.items()]
        ),
    ]
    write_page(path, "Doppler beam steering", headline, sections)


def write_audio(
    path: Path,
    samples: np.ndarray,
    rate: float,
    whole: Reading,
    parts: Sequence[tuple[float, Reading]],
) -> None:
    figure = new_figure(height=5)
    wave, beats = figure.subplots(2, sharex=True)
    starts = np.arange(0, len(samples), max(1, len(samples) // 2000))
    low, high = (f.reduceat(samples, starts) for f in (np.minimum, np.maximum))
    wave.fill_between(starts / rate, low.min(1), high.max(1), lw=0.5)
    wave.set(ylabel="signal")
    beats.plot([time for time, _ in parts], [part.bpm or np.nan for _, part in parts], "o-")
    beats.set(xlabel="time (s)", ylabel="heart rate (bpm)", ylim=(50, 250))
    found = "no trusted beat" if whole.bpm is None else f"{whole.bpm:.1f} bpm"
    text = "Each dot is the reading of up to six seconds; the figure above is their median."
    write_page(
        path, "Heart rate", {"heart rate": found}, [Section("Signal", text, embed_plot(figure))]
    )


def write_map(path: Path, result: DopplerMap) -> None:
    figure = new_figure(12, 4.2)
    extent = tuple(1e3 * np.r_[result.x[[0, -1]], result.z[[-1, 0]]])
    echo, power, smooth = (
        10 * np.log10(p / (p.max() + 1e-30) + 1e-9)
        for p in (result.echo, result.power, uniform_filter(result.power, 5).clip(0))
    )
    velocity = np.where(smooth > -SHOWN_DB * 2 / 3, result.velocity, np.nan)
    views = [
        ("B-mode (dB)", echo, "gray", -SHOWN_DB - 10, 0),
        ("Power Doppler (dB)", power, "inferno", -SHOWN_DB, 0),
        ("Velocity towards the probe (m/s)", velocity, "coolwarm", -result.nyquist, result.nyquist),
    ]
    for axes, (title, image, colours, low, high) in zip(figure.subplots(1, 3), views, strict=True):
        figure.colorbar(axes.imshow(image, colours, vmin=low, vmax=high, extent=extent), shrink=0.7)
        axes.set(title=title, xlabel="x (mm)", ylabel="depth (mm)")
    text = "Velocity is drawn where the Doppler power is strong. Beyond the limit it aliases."
    limit = {"velocity limit": f"{result.nyquist:.2f} m/s"}
    write_page(path, "Doppler map", limit, [Section("Maps", text, embed_plot(figure))])
