"""Fetal heart-rate traces: FHRMA's .fhr and .fhrm, and tables of text."""

import csv
import re
from datetime import datetime
from pathlib import Path

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.blame import blaming

RATE = 4.0  # values a second, as cardiotocographs store them
WORDS = {".fhr": 3, ".fhrm": 4}  # 16-bit words in a record. The first two are the fetal channels
PLAUSIBLE_BPM = 30, 300
LONGEST_GAP = 5.0  # seconds that are bridged. A deceleration takes at least 15, so none fits in one
LONGEST = 7 * 24 * 3600  # seconds
MOST_BYTES = 2**26
TIME_STEPS = 0.05, 10.0  # seconds between rows, beyond which the times must be in another unit
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "-"}
TIME_NAME = re.compile(r"time|\b(t|s|secs?|seconds?|ms|milliseconds?|mins?|minutes?)\b")
RATE_NAME = re.compile(r"fhr|bpm|rate|fetal|\bhr")
MATERNAL_NAME = re.compile(r"mhr|matern|mother")
COUNT_NAME = re.compile(r"|n|no|#|i|index|row|sample")
UNITS = {r"\b(ms|millisec)": 1e-3, r"\bmin": 60.0, r"\b(h|hours?)\b": 3600.0}
Row = tuple[int, list[str]]  # a line's number, and its cells


def read_trace(path: Path) -> np.ndarray:
    """The heart rate in bpm, four times a second. It is NaN in a gap of more than five seconds.

    Where there are two fetal channels, the larger value counts, as it does in FHRMA itself.
    """
    with blaming(path, "a heart-rate trace"):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it is longer than the limit of {MOST_BYTES} bytes")
        if width := WORDS.get(path.suffix.lower()):
            words = np.fromfile(path, "<u2", offset=4)  # after the time of the recording
            time, channels = (
                None,
                words[: len(words) // width * width].reshape(-1, width)[:, :2] / 4,
            )
        else:
            time, channels = _read_table(path.read_text("utf-8-sig"))
        plausible = (channels >= PLAUSIBLE_BPM[0]) & (channels <= PLAUSIBLE_BPM[1])
        if plausible.sum() <= (~plausible & (channels > 0)).sum():
            raise InputError("its values are not heart rates in bpm")
        bpm = np.where(plausible, channels, 0).max(1)
        return _resampled(np.arange(len(bpm)) / RATE if time is None else time - time[0], bpm)


def _resampled(time: np.ndarray, bpm: np.ndarray) -> np.ndarray:
    """`bpm`, in which 0 is a drop-out, on an even grid with its short gaps bridged."""
    if time[-1] > LONGEST:
        raise InputError("its times span more than a week")
    grid, known = np.arange(int(time[-1] * RATE + 1e-6) + 1) / RATE, time[bpm > 0]
    usual = np.median(np.diff(time)) if len(time) > 1 else 0
    edges = np.r_[-np.inf, known, np.inf]
    before, after = np.searchsorted(known, grid + 1e-6), np.searchsorted(known, grid - 1e-6) + 1
    bridged = edges[after] - edges[before] <= LONGEST_GAP + usual + 1e-6
    return np.where(bridged, np.interp(grid, known, bpm[bpm > 0]), np.nan)


def _read_table(text: str) -> tuple[np.ndarray | None, np.ndarray]:
    """The times in seconds, if they are given, and the fetal rates (row, channel)."""
    lines = text.rstrip().splitlines() or [""]
    delimiter = next((mark for mark in ";\t," if mark in lines[-1]), None)
    if delimiter is None and re.fullmatch(r"\s*[\d:.]+ +[\d.]+\s*", lines[-1]):
        table = [line.split() for line in lines]
    else:
        table = list(csv.reader(lines, delimiter=delimiter or "\0", skipinitialspace=True))
    rows = [(n, [cell.strip() for cell in cells]) for n, cells in enumerate(table, 1)]
    numeric = [any(re.match(r"[-+]?\.?\d", cell) for cell in cells) for _, cells in rows]
    first = numeric.index(True) if any(numeric) else len(rows)
    header = next((cells for _, cells in reversed(rows[:first]) if any(cells)), [])
    if not (rows := rows[first:]):
        raise InputError("it holds no numbers")
    width = max(index + 1 for _, cells in rows for index, cell in enumerate(cells) if cell)
    names = [re.sub(r"[_\s]+", " ", name.lower()) for name in header]
    if 0 < len(names) < width and RATE_NAME.search(names[0]) and delimiter == ",":
        line, cells = next(row for row in rows if any(row[1][len(names) :]))
        raise InputError(f"line {line}, {','.join(cells)[:30]!r}, is not one number like 142.5")
    time_column, rate_columns = _columns(names, width)
    if time_column is not None:
        rows = [row for row in rows if any(row[1])]  # without times, an empty row is a drop-out
    bpm = np.array([[_number(row, column) for column in rate_columns] for row in rows])
    if time_column is None:
        return None, bpm
    return _times(rows, time_column, "".join(names[time_column : time_column + 1])), bpm


def _columns(names: list[str], width: int) -> tuple[int | None, list[int]]:
    """Which column holds the time, if any, and which hold fetal rates."""
    names = (names + [""] * width)[:width] if len(names) >= width else []
    fetal = [i for i, x in enumerate(names) if RATE_NAME.search(x) and not MATERNAL_NAME.search(x)]
    times = [i for i, name in enumerate(names) if TIME_NAME.search(name) and i not in fetal]
    if not fetal and (width > 2 or any(MATERNAL_NAME.search(name) for name in names)):
        raise InputError("it must have a column headed FHR or bpm, for the fetal heart rate")
    fetal = fetal or [0 if times == [1] else width - 1]
    if not times and fetal == [1] and width == 2 and not (names and COUNT_NAME.fullmatch(names[0])):
        times = [0]
    return next(iter(times), None), fetal


def _cell(row: Row, column: int) -> str:
    return "".join(row[1][column : column + 1])


def _number(row: Row, column: int) -> float:
    """A cell's value. A comma that is left in a cell is a decimal comma."""
    cell = _cell(row, column)
    try:
        return np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))
    except ValueError:
        raise InputError(f"line {row[0]}, {cell[:30]!r}, is not a number like 142.5") from None


def _times(rows: list[Row], column: int, name: str) -> np.ndarray:
    """Seconds, from numbers in the unit that `name` states, from clock times, or from dates."""
    unit = next((size for word, size in UNITS.items() if re.search(word, name)), 1.0)

    def seconds(row: Row) -> float:
        if ":" not in (cell := _cell(row, column)):
            return unit * _number(row, column)
        try:
            if "-" in cell:
                return datetime.fromisoformat(cell).timestamp()
            return float(np.polyval([float(x) for x in cell.replace(",", ".").split(":")], 60))
        except ValueError:
            raise InputError(
                f"line {row[0]}, {cell[:30]!r}, is not a time like 0:01:30.25"
            ) from None

    time = np.array([seconds(row) for row in rows])
    if ":" in _cell(rows[0], column):
        time[1:] += 86400 * np.cumsum(np.diff(time) < -80000)  # past midnight
    if not np.isfinite(time).all():
        raise InputError(f"line {rows[int(np.isfinite(time).argmin())][0]} has no time")
    if (backwards := np.diff(time) <= 0).any():
        line = rows[backwards.argmax() + 1][0]
        raise InputError(
            f"line {line}: its time must be later than the line before's "
            "(or if the comma is a decimal comma, write 142.5)"
        )
    if len(time) > 1 and not TIME_STEPS[0] <= (step := np.median(np.diff(time))) <= TIME_STEPS[1]:
        raise InputError(
            f"its rows would be {step:g} s apart: head the time column 'time (ms)' or 'time (min)'"
        )
    return time
