"""Heart rate from the rhythm of a Doppler signal's spectrogram."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from sonoloop.errors import InputError

SLOWEST, FASTEST = 60.0, 240.0  # bpm
CANDIDATES = np.arange(35, 330, 0.25)  # wider, so that a rate beyond the range is not folded in
WINDOW, HOP = 0.0213, 0.00667  # seconds, of the spectrogram
BAND = 40.0, 2500.0  # Hz that hold a heart's echoes
TREND, BURST = 1.3, 0.1  # seconds: slower changes are not rhythm; faster ones are one event
LONGEST = 6.0  # seconds read at once; a longer signal gives the median of its parts
SHORTEST = 1.5
LOWEST_RATE = 200.0
MULTIPLES = np.arange(1, 5)
SIGNIFICANCE = 3.5
REPEATS = 0.45  # a shorter period wins if it correlates this well, relative to the one found
STEADY = 0.002  # variance of the level that a tone stays under; noise alone has 0.01
DOUBT = 1.5  # standard deviations by which it must fall short of that to be ruled out


@dataclass(frozen=True)
class Reading:
    """`bpm` is None where no beat can be trusted.

    `significance` is how far the best rhythm stands out from chance, in standard deviations.
    """

    bpm: float | None
    significance: float


def heart_rate(signal: ArrayLike, rate: float) -> Reading:
    """Reads 60 to 240 bpm from complex IQ or real Doppler audio, sampled at `rate` Hz.

    About four seconds are needed. Audio may have channels on a second axis.
    """
    return overall([reading for _, reading in readings(signal, rate)])


def overall(parts: list[Reading]) -> Reading:
    """The median reading, if more than a quarter of the parts give one."""
    trusted = [part.bpm for part in parts if part.bpm is not None]
    significance = float(np.median([part.significance for part in parts]))
    enough = len(trusted) > len(parts) / 4
    return Reading(
        float(np.quantile(trusted, 0.5, method="nearest")) if enough else None, significance
    )


def readings(signal: ArrayLike, rate: float) -> list[tuple[float, Reading]]:
    """The reading of each part of a long signal, with the time of the part's middle."""
    samples = np.asarray(signal)
    if samples.dtype.kind not in "iufc" or not (
        samples.ndim == 1 or samples.shape[1:] in ((1,), (2,))
    ):
        raise InputError(f"the signal must be numbers, (time,) or (time, 2), not {samples.shape}")
    if not LOWEST_RATE <= rate < np.inf:
        raise InputError(f"the sampling rate must be at least {LOWEST_RATE:.0f} Hz, not {rate}")
    if not np.isfinite(samples).all():
        raise InputError("the signal holds NaN or infinite values")
    if len(samples) < SHORTEST * rate:
        return [(len(samples) / rate / 2, Reading(None, 0.0))]
    parts = np.array_split(samples, int(np.ceil(len(samples) / (LONGEST * rate))))
    seconds = len(samples) / rate / len(parts)
    return [((n + 0.5) * seconds, _read(*_activity(part, rate))) for n, part in enumerate(parts)]


def _activity(samples: np.ndarray, rate: float) -> tuple[np.ndarray, float]:
    """Each band's power about its trend, (band, time), weighted by promise; and its rate."""
    size, hop = round(WINDOW * rate), max(1, round(HOP * rate))
    channels = samples.reshape(len(samples), -1).T
    channels = channels - channels.mean(1, keepdims=True)
    if real := not np.iscomplexobj(channels):
        channels = channels.astype(float)
    channels = (channels / (abs(channels).max() or 1)).astype("f" if real else "F")
    frames = sliding_window_view(channels, size, 1)[:, ::hop] * np.hanning(size + 2)[1:-1].astype(
        "f"
    )
    spectrum = fft.rfft(frames) if real else fft.fft(frames)
    frequency = abs(fft.fftfreq(size, 1 / rate))[: spectrum.shape[-1]]
    power = (abs(spectrum[..., (frequency >= BAND[0]) & (frequency <= BAND[1])]) ** 2).sum(0).T
    # Linear in faint echoes, where that detects best; logarithmic in loud ones and in clicks.
    usual = np.maximum(np.median(power, 1, keepdims=True), 1e-4 * power.mean() + 1e-20)
    level = np.log1p(power / (8 * usual))
    level -= ndimage.uniform_filter1d(level, round(TREND * rate / hop), 1)
    level = ndimage.uniform_filter1d(level, 3, 1)
    variance = level.var(1, keepdims=True) + 1e-12
    excess = (variance - 0.8 * variance.min()) / variance
    return level * excess / variance**0.25 * (variance.max() > STEADY), rate / hop


def _read(activity: np.ndarray, rate: float) -> Reading:
    length = activity.shape[1]
    spectrum = abs(fft.rfft(activity, 2 * fft.next_fast_len(length))) ** 2
    correlation = fft.irfft(spectrum.sum(0))[:length] / length
    # Bartlett's formula: how much the correlation of such events, at random times, would vary.
    lags = [activity[:, k:] @ activity[:, : length - k].T for k in range(round(BURST * rate))]
    squares = np.square(lags).sum((1, 2)) / length**2
    chance = np.sqrt((2 * squares.sum() - squares[0]) / length) + 1e-20

    def at(periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The correlation at each period's multiples, and the share of the signal that overlaps."""
        lag = periods[:, None] * MULTIPLES * rate
        return np.interp(lag, np.arange(length), correlation, right=0), (1 - lag / length).clip(0)

    periods, weights = 60 / CANDIDATES, 0.7 ** (MULTIPLES - 1)
    peaks, overlap = at(periods)
    scores = peaks @ weights / np.sqrt(overlap @ weights**2 + 0.1) / chance
    best = int(scores.argmax())
    found = peaks[best, :2].sum() / overlap[best, :2].sum()
    for divisor in (4, 3, 2):
        # If the period found is a multiple of the true one, the signal repeats in between too.
        near = np.flatnonzero(abs(CANDIDATES / (divisor * CANDIDATES[best]) - 1) < 0.03)
        if len(near):
            rival, odd = near[scores[near].argmax()], MULTIPLES % divisor > 0
            between = peaks[rival, odd].sum() / overlap[rival, odd].sum()
            if between > REPEATS * found:
                best = rival
                break
            if between + DOUBT * chance / np.sqrt(overlap[rival, odd].sum()) > REPEATS * found:
                return Reading(None, float(scores[best]))
    bpm, significance = float(CANDIDATES[best]), float(scores[best])
    again = peaks[best, 1:] @ weights[1:] > 0.1 * peaks[best, 0] > 0  # two clicks are no rhythm
    hum = correlation[round(BURST * rate) : round(periods[-1] * rate)].max() > 0.8 * found
    # A few loud knocks line up by chance more often than Bartlett's formula allows for.
    total = activity.sum(0) - activity.sum(0).mean()
    skew = np.mean(total**3) / (total.std() ** 3 + 1e-20)
    trusted = (
        significance > SIGNIFICANCE + np.clip(skew - 1, 0, 3)
        and again
        and not hum
        and SLOWEST - 2 <= bpm <= FASTEST + 4
    )
    return Reading(bpm if trusted else None, significance)
