"""The report of a Doppler sound clip: its rate, with the beats and the rhythm that it rests on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.doppler import rhythm
from sonoloop.doppler.rate import Part, parts, spectrogram
from sonoloop.doppler.rhythm import CANDIDATES, Reading
from sonoloop.report.doppler.steering import FETUS
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, write_page
from sonoloop.report.player import Colour
from sonoloop.report.plots import Heatmap, Plot, Series

SHOWN_DB = 35  # of the spectrogram
POINTS = 1500  # of the waveform
RHYTHM_COLOURS: tuple[Colour, ...] = (
    FETUS,
    "red",
)  # faster first. Which is the mother's is not known
WHY = {
    rhythm.TOO_SHORT: "The clip is too short. A rate needs 1.5 seconds at least, and 4 are better.",
    rhythm.NO_RHYTHM: "Nothing in the sound repeats clearly enough to be a heartbeat.",
    rhythm.OUT_OF_RANGE: "The sound repeats, but at a rate outside 60 to 240 bpm.",
    rhythm.TWO_RHYTHMS: "Two rhythms were heard, or one that cannot be told from its double. One "
    "may be the mother's pulse, and sound alone cannot tell which.",
}
Timed = tuple[float, float, Reading]  # a part's start and end in seconds, and its reading


def describe(whole: Reading, count: int) -> str:
    """One line on a clip that was read in `count` parts."""
    if whole.bpm is not None:
        return f"{whole.bpm:.1f} bpm" + (f", read on {whole.share:.0%} of the clip" * (count > 1))
    text = f"No beat can be trusted: {whole.reason}"
    text += ", at {:.0f} and {:.0f} bpm".format(*whole.rhythms) if len(whole.rhythms) == 2 else ""
    return text + (f"; {whole.share:.0%} of the clip gave one rate." if count > 1 else ".")


def write_clip(
    path: Path, samples: np.ndarray, rate: float, whole: Reading, readings: Sequence[Timed]
) -> None:
    """`samples` is (time, channel) at `rate` Hz. `readings` are those of its parts."""
    figures = {"heart rate": f"{whole.bpm:.1f} bpm" if whole.bpm else f"withheld: {whole.reason}"}
    if len(whole.rhythms) == 2:
        figures["rhythms"] = "{:.0f} and {:.0f} bpm".format(*whole.rhythms)
    if len(readings) > 1:
        figures["of the clip was read"] = f"{whole.share:.0%}"
    verdict = WHY.get(
        whole.reason or "", "Sound alone cannot tell a fetus's pulse from a mother's."
    )
    sections = [Section("The sound", verdict, plots=[_waveform(samples, rate)])]
    if len(readings) > 1:
        sections.append(_course(readings))
    if whole.reason != rhythm.TOO_SHORT:
        start, end, _ = max(readings, key=lambda part: _likeness(part[2], whole))
        piece = samples[round(start * rate) : round(end * rate)][: int(6 * rate)]
        sections += _evidence(next(parts(piece, rate)), start, piece, rate, len(readings) > 1)
    write_page(path, "Heart rate", figures, sections)


def _likeness(part: Reading, whole: Reading) -> tuple[bool, bool, float]:
    return part.reason == whole.reason, part.rhythms == whole.rhythms, part.significance


def _waveform(samples: np.ndarray, rate: float) -> Plot:
    starts = np.arange(0, len(samples), max(1, len(samples) // POINTS))
    low, high = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    band = Series("sound", high.max(1), None, low.min(1), high.max(1), "band", "blue")
    return Plot("Amplitude", [band], "time (s)", starts / rate)


def _course(readings: Sequence[Timed]) -> Section:
    middles = [(start + end) / 2 for start, end, _ in readings]
    rates = [reading.bpm or np.nan for *_, reading in readings]
    series = [Series("heart rate", rates, style="marked", colour=FETUS)]
    pairs = [
        (t, bpm)
        for t, (*_, r) in zip(middles, readings, strict=True)
        if not r.bpm
        for bpm in r.rhythms
    ]
    if pairs:
        times, rates = map(list, zip(*pairs, strict=True))
        series.append(Series("one of two rhythms", rates, times, style="dots", colour="grey"))
    reasons = [reading.reason or "a rate" for *_, reading in readings]
    shares = [
        (name, f"{reasons.count(name) / len(reasons):.0%}") for name in dict.fromkeys(reasons)
    ]
    return Section(
        "Over time",
        "Each dot is the reading of up to six seconds, and a gap is a withheld reading. The rate "
        "at the top is the median of the dots.",
        plots=[Plot("Heart rate (bpm)", series, "time (s)", middles, y_range=(50, 250))],
        table=[("result", "share of the clip"), *shares],
    )


def _uprights(label: str, places: ArrayLike, span: np.ndarray, colour: Colour) -> Series:
    """Vertical lines at `places`, as tall as the values in `span` range."""
    heights = np.tile([span.min(), span.max(), np.nan], np.size(places))
    return Series(label, heights, np.repeat(places, 3), colour=colour)


def _evidence(part: Part, start: float, piece: np.ndarray, rate: float, cut: bool) -> list[Section]:
    """The beats and the rhythm of one part, which begins `start` seconds into the clip."""
    power, frequencies, frame_rate = spectrogram(piece, rate)
    times = start + rhythm.WINDOW / 2 + np.arange(power.shape[1]) / frame_rate
    decibels = 10 * np.log10(power / (np.quantile(power, 0.999) + 1e-30) + 1e-9)
    picture = Frames.of([decibels], -SHOWN_DB, 0)
    heatmap = Heatmap(picture, (times[0], times[-1]), (frequencies[0], frequencies[-1]), unit="dB")
    colours = dict(zip(part.reading.rhythms[::-1], RHYTHM_COLOURS, strict=False))
    level = part.rhythms[0].activity.sum(0)
    beats = [
        _uprights(f"beats at {bpm:.0f} bpm", start + part.beats(bpm), level, colour)
        for bpm, colour in colours.items()
    ]
    text = f"These are the most typical seconds, from {start:.0f} s. " if cut else ""
    text += "Each line marks a beat." if beats else "No beat is marked, since none can be trusted."
    plots = [
        Plot("Doppler shift (Hz)", [], "time (s)", heatmap=heatmap),
        Plot(
            "Strength of the echo",
            [Series("echo", level, colour="grey"), *beats],
            "time (s)",
            times,
        ),
    ]
    names = "the sound", "the sound without one of its rhythms"
    curves = [Series(name, found.scores) for name, found in zip(names, part.rhythms, strict=False)]
    needed = np.full(2, part.rhythms[0].threshold)
    curves.append(Series("needed", needed, CANDIDATES[[0, -1]], style="dashed", colour="grey"))
    scores = np.concatenate([found.scores for found in part.rhythms])
    curves += [
        _uprights(f"{bpm:.0f} bpm", [bpm], scores, colour) for bpm, colour in colours.items()
    ]
    label = "Standard deviations above chance (higher is clearer)"
    return [
        Section("The beats", text, plots=plots),
        Section(
            "The rhythm",
            "This is how well the sound repeats at each rate. A heartbeat gives a peak above the "
            "dashed line, and lesser ones at a half and a third of its rate. A peak is not trusted "
            "if it comes from only two clicks, or from a hum.",
            plots=[Plot(label, curves, "rate (bpm)", CANDIDATES)],
        ),
    ]
