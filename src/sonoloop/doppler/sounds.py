"""What the agent heard of one source, and the spectrogram in which its rhythm is sought."""

from collections.abc import Sequence as Several
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import ceil, hypot
from typing import NamedTuple

import numpy as np
from scipy import fft

from sonoloop.doppler import rhythm
from sonoloop.doppler.rhythm import Rhythm
from sonoloop.doppler.sequence import Sequence

AUDIBLE = 3.5  # deviations of the noise from which one dwell's echo is surely there
LOUD = 0.2  # power over the noise's, beyond which an echo's rhythm gets no clearer
BAND_SPACING = 110.0  # Hz: a wall's echo sweeps over about twice this within a frame
ALIASED = 0.6  # power at the highest shifts, over the mean, from which direction means nothing


class _Bands(NamedTuple):
    shifts: np.ndarray  # (bin,), Hz, of a frame's spectrum
    weights: np.ndarray  # (band, bin), each summing to 1
    sides: np.ndarray  # (band,): 1 towards the probe, -1 away


@lru_cache(16)
def _bands(size: int, rate: float, wall: float) -> _Bands:
    """Overlapping triangular bands on each side of the wall, for frames of `size` pulses."""
    shifts = fft.fftfreq(size, 1 / rate)
    centres = np.arange(BAND_SPACING, min(rate / 2, rhythm.BAND[1]) + 1, BAND_SPACING)
    centres = np.r_[centres, -centres] if len(centres) else np.array([1, -1]) * rate / 4
    width = max(1.5 * BAND_SPACING, rate / size)
    weights = (1 - abs(shifts - centres[:, None]) / width).clip(0)
    weights *= (abs(shifts) >= min(wall + 0.7 * rate / size, rate / 4)) * (
        shifts * centres[:, None] > 0
    )
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-9)
    return _Bands(shifts, weights.astype(np.float32), np.sign(centres))


@dataclass(frozen=True)
class Sound:
    """What a few beams heard of one source during one dwell."""

    sequence: Sequence
    spectra: np.ndarray = field(repr=False)  # (beam, step, DFT bin), with noise of unit power
    strengths: np.ndarray  # (beam,): the source's power in each, over the noise's
    wall: float  # Hz

    @cached_property
    def strength(self) -> float:
        return hypot(*self.strengths)

    @property
    def weight(self) -> float:
        """How much it counts beside other dwells: as its power when faint, and 1 when loud."""
        return self.strength / hypot(self.strength, LOUD) + 1e-6

    @property
    def shares(self) -> np.ndarray:
        """How much each beam counts."""
        return ((self.strengths + 1e-9) / (self.strengths + 1e-9).sum()).astype(np.float32)

    @property
    def clarity(self) -> float:
        """How far it stands above the noise, in the noise's deviations."""
        return self.strength / self.sequence.noise

    @property
    def audible(self) -> bool:
        return self.clarity > AUDIBLE

    @cached_property
    def travel(self) -> np.ndarray:
        """Power times velocity, summed with its sign and without, and the first sum's variance."""
        velocity, shares = _velocities(self.sequence, self.wall), self.shares
        excess = shares @ (abs(self.spectra) ** 2).sum(1) / self.spectra.shape[1] - 1
        variance = velocity @ velocity * (shares @ shares) / self.sequence.dwell
        scale = self.weight / hypot(self.strength, LOUD)
        return np.array([velocity @ excess, abs(velocity) @ excess, variance * scale]) * scale

    @cached_property
    def spectrogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Power (bin, frame) over the noise's, and which frames (frame,) lie outside a pause."""
        sequence = self.sequence
        size, seconds = _frame_size(sequence), sequence.dwell * sequence.seconds
        middles = (np.arange(_frames(sequence)) + 0.5) * seconds / _frames(sequence)
        step, within = np.divmod(middles, sequence.seconds)
        first = np.rint(within * sequence.rate - size / 2).clip(0, sequence.pulses - size)
        pulses = (step * sequence.pulses + first).astype(int)[:, None] + np.arange(size)
        iq = fft.ifft(self.spectra, norm="ortho").reshape(len(self.spectra), -1)
        window = np.hanning(size + 2)[1:-1].astype(np.float32)
        power = abs(fft.fft(iq[:, pulses] * (window / np.linalg.norm(window)))) ** 2
        measured = within * sequence.rate <= sequence.pulses
        return np.tensordot(self.shares, power, 1).T, measured


@lru_cache(16)
def _velocities(sequence: Sequence, wall: float) -> np.ndarray:
    """Each DFT bin's shift. It counts less near the highest, where it may have aliased."""
    shifts = fft.fftfreq(sequence.pulses, 1 / sequence.rate)
    room = min(sequence.rate / 2, rhythm.BAND[1]) - abs(shifts)
    return np.sign(shifts) * np.minimum(abs(shifts), 3 * room).clip(0) * (abs(shifts) >= wall)


def direction(sounds: Several[Sound]) -> tuple[float, float]:
    """The source's net travel over its whole travel, and the standard error of that.

    A heart's wall ends each beat where it began, which gives 0. Blood that only nears the probe
    gives 1, and blood that only recedes gives -1.
    """
    net, whole, variance = sum((sound.travel for sound in sounds), np.zeros(3))
    whole = max(whole, abs(net), 1e-12)
    return float(net / whole), float(variance**0.5 / whole)


def _frame_size(sequence: Sequence) -> int:
    return min(sequence.pulses, round(rhythm.WINDOW * sequence.rate))


def _frames(sequence: Sequence) -> int:
    return round(sequence.dwell * sequence.seconds / rhythm.HOP)


def dwells(sequence: Sequence, seconds: float) -> int:
    """How many dwells span `seconds`."""
    return ceil(seconds / (sequence.dwell * sequence.seconds) - 0.05)


class Passage:
    """Several dwells in a row, each weighted by how clearly it holds the source."""

    def __init__(self, sounds: Several[Sound], seconds: float) -> None:
        sequence = sounds[0].sequence
        self.rate = _frames(sequence) / (sequence.dwell * sequence.seconds)
        wall = max(sound.wall for sound in sounds)
        bands = _bands(_frame_size(sequence), sequence.rate, wall)
        used = bands.weights.any(0)
        levels, weights, profile = [], [], np.zeros(len(bands.shifts))
        for sound in sounds:
            power, measured = sound.spectrogram
            strength, weight = sound.strength, sound.weight
            excess = (power[:, measured].mean(1) - 1) * used
            profile += weight * excess / np.hypot(excess[used].mean(), LOUD)
            # Linear in faint echoes, where that detects best; logarithmic in loud ones.
            level = np.log1p(bands.weights @ power / (8 + 2 * strength))
            level = (level - level[:, measured].mean(1, keepdims=True)) * measured
            levels.append(level * (weight / (level[:, measured].std() + 1e-9)))
            weights.append(weight * measured)
        last = slice(-round(seconds * self.rate), None)
        level, self.weights = np.hstack(levels)[:, last], np.concatenate(weights)[last]
        promise = (bands.weights @ profile).clip(0) ** 0.5
        level[:, 1:-1] += level[:, 2:] + level[:, :-2]
        self._activity = (level * promise[:, None] / (promise.max() + 1e-20)).astype(np.float32)
        self._sides = bands.sides
        highest = abs(bands.shifts) >= 0.45 * sequence.rate
        self.aliased = bool(profile[highest].mean() > ALIASED * profile[used].mean() > 0)
        shifts, shares = abs(bands.shifts), profile.clip(0) + 1e-9
        mean = np.average(shifts, weights=shares)
        self.shift = float(mean), float(np.average((shifts - mean) ** 2, weights=shares) ** 0.5)

    def rhythm(self, side: float = 0) -> Rhythm:
        """Of the echoes that near the probe (1), that recede (-1), or of both."""
        return Rhythm(self._activity[self._sides * side >= 0], self.rate, self.weights)
