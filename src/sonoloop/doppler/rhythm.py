"""Finds a rhythm in the activity of a few Doppler bands, by their summed autocorrelation."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

SLOWEST, FASTEST = 60.0, 240.0  # bpm
CANDIDATES = np.arange(35, 330, 0.25)  # wider, so that a rate beyond the range is not folded in
PRECISION = 0.0125  # of a rate: one found this far beyond the range is taken to be at its end
WINDOW, HOP = 0.0213, 0.00667  # seconds, of a spectrogram
BAND = 40.0, 2500.0  # Hz that hold a heart's echoes
SHORTEST = 1.5  # seconds that a reading needs
BURST = 0.1  # seconds: faster changes are one event
SMOOTH = 2  # frames: activity is a mean over three, so every second one shows how it covaries
MULTIPLES = np.arange(1, 5)  # of a period, at which the correlation is summed
MULTIPLE_WEIGHTS = 0.7 ** (MULTIPLES - 1)  # they fall, because a heart's rate varies
SIGNIFICANCE = 3.5  # noise alone reaches it in about one reading of 500
REPEATS = 0.45  # a shorter period wins if it correlates this well, relative to the one found
REPEATS_TOO_FAST = 0.75  # the same, beyond the range: a beat's two sounds can be nearly as even
MARGIN = 1.5  # standard deviations by which it must fall short of that to be ruled out

TOO_SHORT, NO_RHYTHM, TWO_RHYTHMS = "too short", "no rhythm", "two rhythms"
OUT_OF_RANGE = "out of range"


@dataclass(frozen=True)
class Reading:
    """A heart rate in `bpm`, or None where no beat can be trusted, and then `reason` says why.

    `significance` is how far the best rhythm stands out from chance, in standard deviations.
    `rhythms` holds the rate of each rhythm that was heard, slowest first. `share` is how much of
    the signal gave a reading, from 0 to 1.
    """

    bpm: float | None
    significance: float = 0.0
    reason: str | None = None
    rhythms: tuple[float, ...] = ()
    share: float = 0.0


class Rhythm:
    """How well `activity` (band, time), with `rate` frames a second, repeats at each candidate.

    `activity` has a mean of 0. Where it has been scaled over time, `weights` (time,) say by what.
    `scores` (candidate,) are in standard deviations of what chance would give.
    """

    def __init__(self, activity: np.ndarray, rate: float, weights: np.ndarray | None = None):
        self.activity, self.rate = activity, rate
        frames = activity.shape[1]
        squares = np.ones(frames) if weights is None else weights**2
        self._correlation = _autocorrelation(activity) / squares.sum()
        self._chance = _chance(activity, rate) * (squares @ squares) ** 0.5 / squares.sum() ** 2
        self._peaks = _at_periods(self._correlation, rate)
        self._overlap, spread = (
            _even_overlap(frames, rate) if weights is None else _overlap(squares, rate)
        )
        self.scores = self._peaks @ MULTIPLE_WEIGHTS / (spread * self._chance)
        self._squares = squares

    @cached_property
    def threshold(self) -> float:
        """A few loud knocks line up by chance more often than Bartlett's formula allows for."""
        total = self.activity.sum(0) / np.maximum(self._squares, 1e-12) ** 0.5
        weighted = self._squares * total**2 / self._squares.sum()
        skew = weighted @ total / (weighted.sum() ** 1.5 + 1e-20)
        return SIGNIFICANCE + min(max(float(skew) - 1, 0), 3)

    def read(self, slowest: float = SLOWEST, fastest: float = FASTEST) -> Reading:
        """The rhythm that stands out most, if it can be trusted and is within these bpm."""
        best, double = self._fundamental(int(self.scores.argmax()))
        bpm, significance = float(CANDIDATES[best]), float(self.scores[best])
        if significance <= self.threshold or not self._is_a_beat(best):
            return Reading(None, significance, NO_RHYTHM)
        if double is not None:
            return Reading(None, significance, TWO_RHYTHMS, (bpm, float(CANDIDATES[double])))
        if not slowest * (1 - PRECISION) <= bpm <= fastest * (1 + PRECISION):
            return Reading(None, significance, OUT_OF_RANGE)
        bpm = min(max(bpm, slowest), fastest)
        return Reading(bpm, significance, None, (bpm,), 1.0)

    def strongest(self) -> float:
        """The rate in bpm of the rhythm that stands out most, however little that is."""
        best, double = self._fundamental(int(self.scores.argmax()))
        return float(CANDIDATES[best if double is None else double])

    def peaks(self, count: int) -> list[float]:
        """The rates in bpm of up to `count` peaks that are at least half-way to significance."""
        scores = self.scores
        tops = 1 + np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:]))
        tops = tops[(scores[tops] > SIGNIFICANCE / 2) & (CANDIDATES[tops] >= SLOWEST)]
        return CANDIDATES[tops[np.argsort(-scores[tops])[:count]]].tolist()

    def lasts(self, bpm: float) -> bool:
        """Whether both halves of the time repeat at that rate."""
        halves = (Rhythm(half, self.rate) for half in np.array_split(self.activity, 2, 1))
        return all(np.interp(bpm, CANDIDATES, half.scores) > SIGNIFICANCE / 2 for half in halves)

    def without(self, bpm: float) -> "Rhythm":
        """Of what is left when the mean beat at that rate is taken from every beat."""
        beat, phase = mean_beat(self.activity, self.rate, bpm)
        return Rhythm(self.activity - beat.take(phase, 1), self.rate)

    def _height(self, candidate: int, multiples: np.ndarray | slice) -> tuple[float, float]:
        """The mean correlation at some multiples of a period, and its standard error."""
        overlap = self._overlap[candidate, multiples].sum() + 1e-9
        return self._peaks[candidate, multiples].sum() / overlap, self._chance / overlap**0.5

    def _fundamental(self, best: int) -> tuple[int, int | None]:
        """The candidate of which `best` is a multiple period, and one that cannot be ruled out."""
        found = self._height(best, slice(2))[0]
        for divisor in (4, 3, 2):
            # If the period found is a multiple of the true one, the signal repeats in between too.
            low, high = CANDIDATES.searchsorted(divisor * CANDIDATES[best] * np.array([0.97, 1.03]))
            if high > low:
                rival = int(low + self.scores[low:high].argmax())
                between, error = self._height(rival, MULTIPLES % divisor > 0)
                too_fast = CANDIDATES[rival] > FASTEST * (1 + PRECISION)
                needed = found * (REPEATS_TOO_FAST if too_fast else REPEATS)
                if between > needed:
                    return rival, None
                if between + MARGIN * error > needed:
                    return (rival, None) if too_fast else (best, rival)
        return best, None

    def _is_a_beat(self, candidate: int) -> bool:
        """Two clicks are no rhythm, nor is a hum, which repeats faster than any heart."""
        peaks = self._peaks[candidate]
        again = peaks[1:] @ MULTIPLE_WEIGHTS[1:] > 0.1 * peaks[0] > 0
        quick = self._correlation[round(BURST * self.rate) : round(60 * self.rate / CANDIDATES[-1])]
        return bool(again and quick.max() <= 0.8 * self._height(candidate, slice(2))[0])


def _autocorrelation(rows: np.ndarray) -> np.ndarray:
    """Summed over the rows (row, time), at each lag."""
    frames = rows.shape[1]
    spectrum = fft.rfft(rows, 2 * fft.next_fast_len(frames))
    parts = spectrum.view(spectrum.real.dtype)
    power = np.einsum("rf,rf->f", parts, parts)
    return fft.irfft(power[::2] + power[1::2])[:frames]


def _chance(activity: np.ndarray, rate: float) -> float:
    """Bartlett's formula: how much the correlation of such events, at random times, would vary."""
    sparse = np.ascontiguousarray(activity[:, ::SMOOTH])
    frames, bursts = sparse.shape[1], range(round(BURST * rate / SMOOTH))
    covariances = (sparse[:, lag:] @ sparse[:, : frames - lag].T for lag in bursts)
    squares = [float(np.vdot(covariance, covariance)) for covariance in covariances]
    return float(np.sqrt(SMOOTH**3 * (2 * sum(squares) - squares[0]))) + 1e-12


@lru_cache(8)
def _periods(rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Each multiple of each candidate's period (candidate, multiple), as frames and a fraction."""
    fraction, whole = np.modf(60 * rate / CANDIDATES[:, None] * MULTIPLES)
    return whole.astype(int), fraction


def _at_periods(correlation: np.ndarray, rate: float) -> np.ndarray:
    """Reads `correlation` (lag,) at `_periods`. Beyond its end it is 0."""
    whole, fraction = _periods(rate)
    padded = np.append(correlation, (0, 0))
    return padded.take(whole, mode="clip") + fraction * np.diff(padded).take(whole, mode="clip")


def _overlap(squares: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """How much of the signal meets itself at `_periods`, and so how each score would spread."""
    overlap = _at_periods(_autocorrelation(squares[None]).clip(0) / (squares @ squares), rate)
    return overlap, np.sqrt(overlap @ MULTIPLE_WEIGHTS**2 + 0.1)


@lru_cache(8)
def _even_overlap(frames: int, rate: float) -> tuple[np.ndarray, np.ndarray]:
    return _overlap(np.ones(frames), rate)


def mean_beat(activity: np.ndarray, rate: float, bpm: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `activity` over its beats, (band, phase), and each frame's index into that."""
    period, frames = 60 * rate / bpm, np.arange(activity.shape[1])
    phase = (frames / period % 1 * int(period)).astype(int)
    shares = np.zeros((len(frames), int(period)), np.float32)
    shares[frames, phase] = 1 / np.bincount(phase)[phase]
    return activity @ shares, phase
