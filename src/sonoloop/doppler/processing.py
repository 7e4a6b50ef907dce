"""From beams to Doppler power: the one chain that simulators and real scanners both go through.

It is told nothing about the noise or the clutter, and measures both from the beams.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from sonoloop.acoustics.flow import clutter_leakage, passband, remove_clutter
from sonoloop.doppler.sequence import Sequence
from sonoloop.errors import InputError

WALL_STEPS = (1.5, 2.25, 3.4)  # times the sequence's wall, tried in turn until no clutter passes
STEEP = 4.0  # power just above the wall, over that a little higher, that only clutter reaches
SIDELOBES = 0.02  # of a point's power: what three quarters of the beams stay well below
FEWEST_BEAMS = 5  # among which the quiet ones can stand for the noise
LOUD = 300.0  # times the quiet beams' power, from which an echo's sidelobes swell them by a tenth
BANDS = 8  # of the spectrum; with fewer beams than that, the quietest band stands for the noise
QUARTILE = 0.674  # deviations from a normal distribution's mean to its quartiles
TOTAL, SLOW, NET, LOWEST, ABOVE, FIRST_BAND = range(6)  # columns of `_summaries`


class Echoes(NamedTuple):
    """One step's measurement after the wall filter. Powers are in units of the noise's."""

    spectrum: np.ndarray  # (gate, angle, DFT bin), in the scanner's units
    scale: np.ndarray  # (gate, angle): the factor that gives the spectrum's noise a power of 1
    power: np.ndarray  # (gate, angle); about 1 where there is only noise
    excess: np.ndarray  # (gate, angle): the power above the noise, with the sequence's emphasis
    flow: np.ndarray  # (gate, angle): of that, what nears the probe less what recedes
    walls: np.ndarray  # (gate,): the cutoff in Hz that the clutter called for

    @property
    def iq(self) -> np.ndarray:
        """The filtered ensembles, (gate, angle, pulse)."""
        return fft.ifft(self.spectrum * self.scale[..., None], norm="ortho")


def process(
    sequence: Sequence,
    beams: np.ndarray,
    noise_gain: np.ndarray | None = None,
    overwrite: bool = False,
) -> Echoes:
    """Filters the clutter out of `beams`, complex (gate, angle, pulse), and measures their power.

    `noise_gain` (gate, angle) is the beamformer's own, where that is known. Any scale will do.
    With `overwrite`, the result may take over the memory of `beams`, which is faster. The arrays
    of the result are read-only.
    """
    shape = len(sequence.gates), len(sequence.angles), sequence.pulses
    if beams.shape != shape or not np.iscomplexobj(beams):
        raise InputError(f"beams must be complex, {shape}: (gate, angle, pulse), not {beams.shape}")
    reuse = overwrite and beams.dtype == np.complex64 and beams.flags.writeable
    spectrum = beams.view() if reuse else np.empty(shape, np.complex64)
    sums, walls = np.empty((*shape[:2], FIRST_BAND + BANDS)), np.empty(shape[0])
    for gate, ensembles in enumerate(beams):  # one gate at a time stays in the processor's cache
        spectrum[gate], sums[gate], walls[gate] = _filtered(sequence, ensembles)
    gain = np.ones(shape[:2]) if noise_gain is None else np.maximum(noise_gain, 1e-12)
    sums /= gain[..., None]
    noise, slow_noise = np.transpose([_noise_levels(sequence, gate) for gate in sums])[..., None]
    if (uneven := _gain_across_beams(sums[..., TOTAL] / noise, sequence.looks)) is not None:
        noise, slow_noise = noise * uneven, slow_noise * uneven
    heard = sums[..., TOTAL] > 0  # a beam beyond the end of the record holds only zeros
    echoes = Echoes(
        spectrum,
        (heard / np.sqrt(noise * gain)).astype(np.float32),
        np.where(heard, sums[..., TOTAL] / noise, 1),
        np.where(heard, sums[..., SLOW] / slow_noise - 1, 0),
        sums[..., NET] / slow_noise,
        walls,
    )
    for array in echoes:
        array.flags.writeable = False
    return echoes


def _filtered(sequence: Sequence, beams: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """One gate's spectra (angle, DFT bin) without clutter, their `_summaries`, and the cutoff."""
    raised = [step * sequence.wall for step in WALL_STEPS]
    for wall in (sequence.wall, *(wall for wall in raised if 0 < wall < sequence.rate / 6)):
        with np.errstate(over="ignore", invalid="ignore"):
            spectra = fft.fft(np.ascontiguousarray(beams, np.complex64), norm="ortho")
            remove_clutter(spectra, sequence.rate, wall)
            weights, lowest_bins = _summaries(sequence, wall)
            sums = (np.square(spectra.view(np.float32)) @ weights).astype(float)
        if not np.isfinite(sums).all():
            raise InputError("the ensemble holds NaN, infinite or enormous values")
        if not _cluttered(sums, lowest_bins):
            break
    return spectra, sums, wall


@lru_cache(16)
def _summaries(sequence: Sequence, wall: float) -> tuple[np.ndarray, int]:
    """Weights that turn a spectrum's squared real and imaginary parts into mean powers.

    The columns are the whole passband; the same with the sequence's emphasis; the positive half of
    that less its negative half; the lowest bins; those just above them; and `BANDS` equal parts.
    White noise gives each but the third the same value. The number counts the lowest bins.
    """
    pulses, rate = sequence.pulses, sequence.rate
    shift, kept = fft.fftfreq(pulses, 1 / rate), passband(pulses, rate, wall)
    passed = kept - (abs(clutter_leakage(pulses, rate, wall)) ** 2).sum(0)  # of white noise
    height = abs(shift) - abs(shift[kept]).min()
    lowest = kept & (height <= wall / 4)
    above = kept & ~lowest & (height <= max(1.5 * wall, 1.5 * rate / pulses))
    bands = np.minimum((kept.cumsum() - 1) * BANDS // kept.sum(), BANDS - 1)
    slow, parts = kept * sequence.emphasis(), (kept & (bands == n) for n in range(BANDS))
    columns = np.stack([kept, slow, slow, lowest, above, *parts], 1)
    weights = columns / np.maximum(passed @ columns, 1e-9)
    weights[:, NET] *= np.sign(shift) * (abs(shift) < rate / 2)
    return weights.repeat(2, 0).astype(np.float32), max(1, round(passed @ lowest))


def _cluttered(sums: np.ndarray, lowest_bins: int) -> bool:
    """Whether power piles up just above the wall: steeply in one beam, or at all in many.

    A heart's echo does neither. It sweeps over the shifts, and fills only a few beams.
    """
    beams, deviation = len(sums), lowest_bins**-0.5
    noise = np.sort(sums[:, TOTAL])[beams // 4]
    lowest, above = sums[:, LOWEST] - noise, sums[:, ABOVE] - noise
    steep = lowest > noise * (4 * deviation + 6 * deviation**2) + STEEP * np.maximum(above, 0)
    many, most = np.sort(lowest)[[3 * beams // 4, -1]]
    wide = beams >= FEWEST_BEAMS and many > max(2.5 * deviation * noise, SIDELOBES * most)
    return bool(wide or steep.any())


def _noise_levels(sequence: Sequence, sums: np.ndarray) -> tuple[float, float]:
    """The noise power in one gate, over the whole passband and with the sequence's emphasis.

    It is that of the beams that hold nothing else. Where there are few beams, or an echo so loud
    that its sidelobes fill them all, it is that of the quietest parts of their spectra.
    """
    sums, deviation = sums[sums[:, TOTAL] > 0], sequence.looks**-0.5
    if len(sums) >= FEWEST_BEAMS:
        quiet = _quiet_mean(sums[:, TOTAL], deviation)
        if sums[:, TOTAL].max() < LOUD * quiet:
            return quiet, _quiet_mean(sums[:, SLOW], sequence.noise * sequence.dwell**0.5)
    if not len(bands := sums[:, FIRST_BAND:][sums[:, FIRST_BAND:] > 0]):
        return 1.0, 1.0
    lowest = np.sort(bands)[len(bands) // 20]
    return (float(bands[bands <= lowest * (1 + 4 * BANDS**0.5 * deviation)].mean()),) * 2


def _quiet_mean(powers: np.ndarray, deviation: float) -> float:
    """The mean of those `powers` that noise explains, if its own has this relative `deviation`."""
    lower_quartile = np.sort(powers)[len(powers) // 4]
    return float(powers[powers <= lower_quartile * (1 + (QUARTILE + 2.6) * deviation)].mean())


def _gain_across_beams(power: np.ndarray, looks: int) -> np.ndarray | None:
    """The gain (angle,) that all gates share, if the beams' gains differ by more than chance."""
    if min(power.shape) < FEWEST_BEAMS:
        return None
    gain = np.median(power[power.any(1)], 0) if power.any() else np.zeros(power.shape[1])
    gain[gain == 0] = 1
    spread = np.median(abs(gain - np.median(gain))) / QUARTILE
    by_chance = 1.25 * (looks * len(power)) ** -0.5  # the standard error of a median
    return gain if spread > 2.5 * by_chance else None
