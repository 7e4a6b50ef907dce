"""From beams to Doppler power: the one chain that simulators and real scanners both go through.

It is told nothing about the noise or the clutter, and measures both from the beams.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from sonoloop.acoustics.flow import clutter_leakage, passband, without_clutter
from sonoloop.doppler.sequence import Sequence
from sonoloop.errors import InputError

WALL_STEPS = (1, 1.5, 2.25, 3.4)  # times the sequence's wall, tried in turn until no clutter passes
SIDELOBES = 0.02  # of a point's power: what three quarters of the beams stay well below
FEWEST_BEAMS = 5  # among which the quiet ones can stand for the noise
LOUD = 300.0  # times the quiet beams' power, from which an echo's sidelobes swell them by a tenth
BANDS = 8  # of the spectrum; with fewer beams than that, the quietest band stands for the noise
QUARTILE = 0.674  # deviations from a normal distribution's mean to its quartiles
TOTAL, SLOW, NET, LOWEST, FIRST_BAND = range(5)  # columns of `_summaries`


class Echoes(NamedTuple):
    """One step's measurement after the wall filter, in units of the noise. It is read-only."""

    spectrum: np.ndarray  # (gate, angle, DFT bin); the noise has a power of 1 in each bin
    power: np.ndarray  # (gate, angle); about 1 where there is only noise
    excess: np.ndarray  # (gate, angle): the power above the noise, with the sequence's emphasis
    flow: np.ndarray  # (gate, angle): of that, what nears the probe less what recedes
    walls: np.ndarray  # (gate,): the cutoff in Hz that the clutter called for

    @property
    def iq(self) -> np.ndarray:
        """The filtered ensembles, (gate, angle, pulse)."""
        return fft.ifft(self.spectrum, norm="ortho")


def process(sequence: Sequence, beams: np.ndarray, noise_gain: np.ndarray | None = None) -> Echoes:
    """Filters the clutter out of `beams`, complex (gate, angle, pulse), and measures their power.

    `noise_gain` (gate, angle) is the beamformer's own, where that is known. Any scale will do.
    """
    shape = len(sequence.gates), len(sequence.angles), sequence.pulses
    if beams.shape != shape or not np.iscomplexobj(beams):
        raise InputError(f"beams must be complex, {shape}: (gate, angle, pulse), not {beams.shape}")
    spectrum = np.empty(shape, np.complex64)
    maps, walls = np.zeros((3, *shape[:2])), np.empty(shape[0])
    power, slow, flow = maps
    for gate, ensembles in enumerate(beams):  # one gate at a time stays in the processor's cache
        gain = 1.0 if noise_gain is None else np.maximum(noise_gain[gate], 1e-12)
        moving, sums, walls[gate] = _filter_gate(sequence, ensembles)
        level, by_beams = _noise_level(sums / np.reshape(gain, (-1, 1)), sequence.looks)
        noise = gain * level
        heard = (noise > 0) & (sums[:, TOTAL] > 0)  # a beam beyond the record holds only zeros
        scale = np.divide(1, noise, out=np.zeros(len(sums)), where=heard)
        np.multiply(moving, np.sqrt(scale).astype(np.float32)[:, None], out=spectrum[gate])
        maps[:, gate] = np.where(heard, sums[:, [TOTAL, SLOW, NET]].T * scale, [[1], [1], [0]])
        if by_beams:  # the noise need not be quite white
            slow[gate, heard] /= _quiet_mean(
                slow[gate, heard], sequence.noise * sequence.dwell**0.5
            )
    if (uneven := _gain_across_beams(power, sequence.looks)) is not None:
        maps /= uneven
        spectrum /= np.sqrt(uneven, dtype=np.float32)[:, None]
    for array in (echoes := Echoes(spectrum, power, slow - 1, flow, walls)):
        array.flags.writeable = False
    return echoes


def _filter_gate(sequence: Sequence, ensembles: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """One gate's spectra without clutter, their `_summaries`, and the cutoff that it took."""
    cutoffs = [step * sequence.wall for step in WALL_STEPS]
    cutoffs = [wall for wall in cutoffs if wall == sequence.wall or wall < sequence.rate / 6]
    with np.errstate(over="ignore", invalid="ignore"):
        spectrum = fft.fft(ensembles.astype(np.complex64, copy=False), norm="ortho")
        for wall in cutoffs:
            moving = without_clutter(spectrum, sequence.rate, wall)
            weights, lowest_bins = _summaries(sequence, wall)
            sums = (np.square(moving.view(np.float32)) @ weights).astype(float)
            if not np.isfinite(sums).all():
                raise InputError("the ensemble holds NaN, infinite or enormous values")
            if not _cluttered(sums, lowest_bins):
                break
    return moving, sums, wall


@lru_cache(16)
def _summaries(sequence: Sequence, wall: float) -> tuple[np.ndarray, int]:
    """Weights that turn a spectrum's squared real and imaginary parts into mean powers.

    The columns are the whole passband; the same with the sequence's emphasis; the positive half of
    that less its negative half; the lowest bins; and `BANDS` equal parts. White noise gives each
    but the third the same value. The number is how many bins count as the lowest.
    """
    pulses, rate = sequence.pulses, sequence.rate
    shift, kept = fft.fftfreq(pulses, 1 / rate), passband(pulses, rate, wall)
    passed = kept - (abs(clutter_leakage(pulses, rate, wall)) ** 2).sum(0)  # of white noise
    lowest = kept & (abs(shift) <= abs(shift[kept]).min() + wall / 4)
    bands = np.minimum((kept.cumsum() - 1) * BANDS // kept.sum(), BANDS - 1)
    slow, parts = kept * sequence.emphasis(), (kept & (bands == n) for n in range(BANDS))
    columns = np.stack([kept, slow, slow, lowest, *parts], 1)
    weights = columns / np.maximum(passed @ columns, 1e-9)
    weights[:, NET] *= np.sign(shift) * (abs(shift) < rate / 2)
    return weights.repeat(2, 0).astype(np.float32), max(1, round(passed @ lowest))


def _cluttered(sums: np.ndarray, lowest_bins: int) -> bool:
    """Whether many beams hold extra power just above the wall. A heart fills only a few."""
    if (beams := len(sums)) < FEWEST_BEAMS:
        return False
    lowest, total = np.sort(sums[:, [LOWEST, TOTAL]], 0).T
    many = lowest[3 * beams // 4]
    return bool(
        many > total[beams // 4] * (1 + 2.5 * lowest_bins**-0.5) and many > SIDELOBES * lowest[-1]
    )


def _noise_level(sums: np.ndarray, looks: int) -> tuple[float, bool]:
    """The noise power in one gate, and whether it is that of the beams that hold nothing else.

    Where there are few beams, or an echo so loud that its sidelobes fill them all, it is that of
    the quietest parts of their spectra.
    """
    total = sums[sums[:, TOTAL] > 0, TOTAL]
    if len(total) >= FEWEST_BEAMS and total.max() < LOUD * (
        quiet := _quiet_mean(total, looks**-0.5)
    ):
        return quiet, True
    if not len(bands := sums[:, FIRST_BAND:][sums[:, FIRST_BAND:] > 0]):
        return 0.0, False
    lowest = np.sort(bands)[len(bands) // 20]
    return float(bands[bands <= lowest * (1 + 4 * (BANDS / looks) ** 0.5)].mean()), False


def _quiet_mean(powers: np.ndarray, deviation: float) -> float:
    """The mean of those `powers` that noise explains, if its own has this relative `deviation`."""
    lower_quartile = np.sort(powers)[len(powers) // 4]
    return float(powers[powers <= lower_quartile * (1 + (QUARTILE + 2.6) * deviation)].mean())


def _gain_across_beams(power: np.ndarray, looks: int) -> np.ndarray | None:
    """The gain (angle,) that all gates share, if the beams' gains differ by more than chance."""
    if min(power.shape) < FEWEST_BEAMS:
        return None
    gain = np.median(power, 0)
    spread = np.median(abs(gain - np.median(gain))) / QUARTILE
    return gain if spread > 2.5 * (looks * len(power)) ** -0.5 * 1.25 else None
