"""The heart rate of Doppler audio, or of one beam's IQ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from sonoloop.doppler import rhythm
from sonoloop.doppler.rhythm import Reading, Rhythm, mean_beat
from sonoloop.errors import InputError

TREND = 1.3  # seconds: slower changes are not rhythm
LONGEST = 6.0  # seconds read at once; a longer signal gives the median of its parts
LOWEST_RATE = 200.0
STEADY = 0.002  # variance of the level that a tone stays under; noise alone has 0.01
OTHER_SLOWEST = 45.0  # bpm: a second rhythm may be an adult's at rest
HARMONIC = 0.03  # of a rate: what is this near to a multiple of it is the same heart's
GUESSES = 3  # peaks that are tried as the first of two rhythms
ENOUGH = 0.25  # of a long signal must give a reading, for the whole to have one


def heart_rate(signal: ArrayLike, rate: float) -> Reading:
    """Reads 60 to 240 bpm from complex IQ or real Doppler audio, sampled at `rate` Hz.

    `signal` is (time,), or (time, 2) for stereo, and should last about four seconds or more. If
    `.bpm` is None, `.reason` is "too short", "no rhythm", "out of range" or "two rhythms", and in
    the last case `.rhythms` holds both. Sound alone cannot tell a mother's pulse from a fetus's.
    """
    return overall([part.reading for part in parts(signal, rate)])


def overall(readings: Sequence[Reading]) -> Reading:
    """The median reading of a long signal's parts, if over a quarter of them give one."""
    trusted = [reading.bpm for reading in readings if reading.bpm is not None]
    pairs = [reading.rhythms for reading in readings if reading.reason == rhythm.TWO_RHYTHMS]
    significance = float(np.median([reading.significance for reading in readings]))
    share = len(trusted) / len(readings)
    # A part may hear only the louder of two hearts, so a few that hear both outweigh many.
    if len(pairs) > ENOUGH * (len(pairs) + len(trusted)) > ENOUGH * ENOUGH * len(readings):
        slower, faster = np.quantile(pairs, 0.5, axis=0, method="nearest").tolist()
        return Reading(None, significance, rhythm.TWO_RHYTHMS, (slower, faster), share)
    if share > ENOUGH:
        bpm = float(np.quantile(trusted, 0.5, method="nearest"))
        return Reading(bpm, significance, None, (bpm,), share)
    reasons = Counter(r.reason for r in readings if r.reason not in (None, rhythm.TWO_RHYTHMS))
    return Reading(None, significance, max(reasons, key=reasons.__getitem__), (), share)


@dataclass(frozen=True)
class Part:
    """Up to six seconds of a signal, from `start` to `end` in seconds, and what was heard in it.

    `rhythms` holds the evidence: for the signal itself, and if it has two rhythms, for what is
    left of it without one of them.
    """

    start: float
    end: float
    reading: Reading
    rhythms: tuple[Rhythm, ...] = ()

    def beats(self, bpm: float) -> np.ndarray:
        """When, in seconds, the sound is most like the mean beat of the rhythm at `bpm`."""
        activity, rate = self.rhythms[0].activity, self.rhythms[0].rate
        beat, _ = mean_beat(activity, rate, bpm)
        length = beat.shape[1]
        beat = np.roll(beat, length // 2 - int(beat.sum(0).argmax()), 1)
        padded = np.pad(activity, ((0, 0), (length // 2, length - length // 2 - 1)))
        match = np.einsum("btp,bp->t", sliding_window_view(padded, length, 1), beat)
        peaks = (match == ndimage.maximum_filter1d(match, round(1.3 * length))) & (match > 0)
        return self.start + rhythm.WINDOW / 2 + np.flatnonzero(peaks) / rate


def parts(signal: ArrayLike, rate: float) -> Iterator[Part]:
    """A signal in equal parts of up to six seconds, each with its reading."""
    samples = np.asarray(signal)
    if samples.dtype.kind not in "iufc" or not (
        samples.ndim == 1 or samples.shape[1:] in ((1,), (2,))
    ):
        raise InputError(f"the signal must be numbers, (time,) or (time, 2), not {samples.shape}")
    if not LOWEST_RATE <= rate < np.inf:
        raise InputError(f"the sampling rate must be at least {LOWEST_RATE:.0f} Hz, not {rate}")
    if not np.isfinite(samples).all():
        raise InputError("the signal holds NaN or infinite values")
    seconds = len(samples) / rate
    if seconds < rhythm.SHORTEST:
        yield Part(0.0, seconds, Reading(None, 0.0, rhythm.TOO_SHORT))
        return
    count = int(np.ceil(seconds / LONGEST))
    for number, piece in enumerate(np.array_split(samples, count)):
        power, _, frame_rate = spectrogram(piece, rate)
        found = _read(Rhythm(_activity(power, frame_rate), frame_rate))
        yield Part(number * seconds / count, (number + 1) * seconds / count, *found)


def _read(whole: Rhythm) -> tuple[Reading, tuple[Rhythm, ...]]:
    """Takes out each likely rhythm in turn, and looks for another in what is left."""
    reading = whole.read()
    # Two rhythms hide each other, so the highest peak need not be either of them.
    for guess in dict.fromkeys([whole.strongest(), *whole.peaks(GUESSES)]):
        if not (other := whole.without(guess).read(OTHER_SLOWEST).bpm):
            continue
        one = (alone := whole.without(other)).read(OTHER_SLOWEST).bpm
        if not one or _related(one, other):
            continue
        again = (rest := whole.without(one)).read(OTHER_SLOWEST).bpm
        # One heart that speeds up has two rates too, but one after the other.
        if again and abs(again / other - 1) < HARMONIC and alone.lasts(one) and rest.lasts(again):
            both = min(one, again), max(one, again)
            return Reading(None, reading.significance, rhythm.TWO_RHYTHMS, both), (whole, rest)
    return reading, (whole,)


def _related(one: float, other: float) -> bool:
    ratio = max(one, other) / min(one, other)
    return abs(ratio / round(ratio) - 1) < (2 * HARMONIC if ratio < 1.5 else HARMONIC)


def spectrogram(samples: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Power (band, frame) in the band of a heart's echoes, each band's Hz, and frames a second."""
    size, hop = round(rhythm.WINDOW * rate), max(1, round(rhythm.HOP * rate))
    channels = samples.reshape(len(samples), -1).T
    channels = channels - channels.mean(1, keepdims=True)
    if real := not np.iscomplexobj(channels):
        channels = channels.astype(float)
    channels = (channels / (abs(channels).max() or 1)).astype("f" if real else "F")
    window = np.hanning(size + 2)[1:-1].astype(np.float32)
    frames = sliding_window_view(channels, size, 1)[:, ::hop] * window
    spectrum = fft.rfft(frames) if real else fft.fft(frames)
    frequency = abs(fft.fftfreq(size, 1 / rate))[: spectrum.shape[-1]]
    heard = (frequency >= rhythm.BAND[0]) & (frequency <= rhythm.BAND[1])
    power = np.ascontiguousarray((abs(spectrum[..., heard]) ** 2).sum(0).T)
    return power, frequency[heard], rate / hop


def _activity(power: np.ndarray, rate: float) -> np.ndarray:
    """Each band's power about its trend, (band, frame), weighted by how much it varies."""
    # Linear in faint echoes, where that detects best; logarithmic in loud ones and in clicks.
    median = np.sort(power)[:, power.shape[1] // 2, None]  # several times faster than np.median
    usual = np.maximum(median, 1e-4 * power.mean() + 1e-20)
    level = np.log1p(power / (8 * usual))
    level -= ndimage.uniform_filter1d(level, round(TREND * rate), 1)
    level = ndimage.uniform_filter1d(level, 3, 1)
    variance = level.var(1, keepdims=True) + 1e-12
    excess = (variance - 0.8 * variance.min()) / variance
    return level * excess / variance**0.25 * (variance.max() > STEADY)
