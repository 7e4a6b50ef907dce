"""Doppler audio, heart-rate traces, and recorded channel data."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.matlab import load_variables
from sonoloop.files.pixels import check_bytes

PLAUSIBLE_BPM = 30, 300
UNKNOWN_LENGTH = 0x7FFF0000  # from here up, a WAV header's length is a recorder's placeholder


def read_audio(path: Path) -> tuple[np.ndarray, float]:
    """Samples (time, channel), and their rate."""
    with blaming(path, "a sound file"), path.open("rb") as file:
        head = file.read(8)
        stated = int.from_bytes(head[4:], "little")
        if head[:4] == b"RIFF" and path.stat().st_size + 8 < stated < UNKNOWN_LENGTH:
            raise InputError("it is truncated")
        file.seek(0)
        with soundfile.SoundFile(file) as sound:
            check_bytes(4 * sound.frames * sound.channels)
            return sound.read(dtype="float32", always_2d=True), sound.samplerate


def read_trace(path: Path) -> np.ndarray:
    """Heart rate in bpm at 4 Hz, with drop-outs bridged: FHRMA's .fhr, or one value a line."""
    with blaming(path, "a heart-rate trace"):
        if path.suffix.lower() == ".fhr":
            words = np.fromfile(path, "<u2", offset=4)
            bpm = words[: len(words) // 3 * 3 : 3] / 4
        else:
            bpm = _one_column(path.read_text("utf-8-sig"))
        known = np.flatnonzero(plausible := (bpm >= PLAUSIBLE_BPM[0]) & (bpm <= PLAUSIBLE_BPM[1]))
        if not len(known) or len(known) < (~plausible & (bpm > 0)).sum():
            raise InputError("its values are not heart rates in bpm")
        return np.interp(np.arange(len(bpm)), known, bpm[known])


def _one_column(text: str) -> np.ndarray:
    """The numbers below any headings. An empty row among them is a drop-out."""
    values: list[float] = []
    for number, row in enumerate(csv.reader(text.rstrip().splitlines()), 1):
        cell = ",".join(row).strip(" \t,;")
        try:
            values.append(float(cell or ("nan" if values else "heading")))
        except ValueError:
            if values or cell[:1].isdigit():
                raise InputError(
                    f"line {number}, {cell[:30]!r}, is not one number like 142.5"
                ) from None
    return np.array(values)


class ChannelData(NamedTuple):
    rf: np.ndarray  # (sample, element, pulse)
    probe: Probe
    sampling: Sampling
    delays: np.ndarray  # (element,) of the transmit
    rate: float  # pulses a second
    bandwidth: float | None  # Hz


def read_channels(path: Path) -> ChannelData:
    """A .mat with `RF` and the struct `param`, as MUST stores Verasonics acquisitions."""
    with blaming(path, "a MATLAB file"):
        variables = {name.lower(): value for name, value in load_variables(path).items()}
        if "rf" not in variables or not isinstance(variables.get("param"), dict):
            raise InputError("it needs the variables RF (sample, element, pulse) and param")
        rf, given = variables["rf"], {name.lower(): v for name, v in variables["param"].items()}
        if np.ndim(rf) != 3 or rf.dtype.kind not in "iuf" or not np.isfinite(rf).all():
            raise InputError("RF must be real and finite: (sample, element, pulse)")
        given.setdefault("c", Probe.speed)
        for name in ("fs", "fc", "pitch", "prf", "c"):
            if not 0 < given.get(name, 0) < np.inf:
                raise InputError(f"param.{name} is missing, or is not positive")
        delays = np.ravel(given.get("txdelay", np.zeros(rf.shape[1]))).astype(float)
        if len(delays) != rf.shape[1] or given.get("nelements", len(delays)) != len(delays):
            raise InputError(f"RF has {rf.shape[1]} elements on its second axis, and param differs")
        if (np.diff(delays, 2) * given["fs"]).mean() < -1e-4:
            raise InputError("its transmit is focused; a map needs a plane or diverging wave")
        return ChannelData(
            rf,
            Probe(rf.shape[1], float(given["pitch"]), float(given["fc"]), float(given["c"])),
            Sampling(float(given["fs"]), float(given.get("t0", 0)), len(rf)),
            delays,
            float(given["prf"]),
            float(given.get("bandwidth", 0)) * float(given["fc"]) / 100 or None,
        )
