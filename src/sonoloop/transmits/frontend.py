"""From a frame's channel data to the echo power of lines, with the noise in it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from sonoloop.acoustics.beamforming import demodulate, mirror_distance
from sonoloop.transmits.health import Health, examine
from sonoloop.transmits.profiles import Profiles, Response

NOISE_BANDS = 12  # of depth, each with its own noise, since a scanner's gain rises with time
CLIPPING_REACH = 15  # samples, over which a steered line's elements hear one row
KEPT_BAND = 0.3, 1.25  # of RF, in the probe's bandwidths: the least that is usable, and the most
SCATTER = 1.3  # by which a band's estimate may exceed a deeper one's by chance
QUIETEST = 0.25  # share of a wide wave's lines in which the null beam is taken to point outside
GAP_CLUTTER = 0.7  # of the power by which the two apertures of `_around` differ; by simulation
MOST_FILL = 2.5  # times its own weight, that an element may carry for faulty neighbours

Beamform = Callable[..., tuple[np.ndarray, ...]]


class Lines(NamedTuple):
    """Beamformed lines of one kind of transmit, in runs of neighbours: (run, line, row)."""

    lines: np.ndarray  # (run, line)
    power: np.ndarray  # corrected for the beams' profile, but not for attenuation
    response: Response
    clutter: np.ndarray | float  # of a compound: the power heard from other directions
    noise: np.ndarray  # (band,): the channels' noise power, or for a compound, a bound on it


class FrontEnd:
    """Checks, demodulates and beamforms. It keeps nothing from one frame to the next."""

    def __init__(self, profiles: Profiles, device: str = "cpu") -> None:
        self.profiles, self.setup = profiles, profiles.setup
        self.receiver = self.setup.receiver(device)
        rows, probe, sampling = profiles.field.shape[0], self.setup.probe, self.setup.sampling
        self._looks = self.setup.looks
        #: When each row is heard, in samples, for a transmit whose middle fires at the usual time.
        fired = np.median([front.time for front in profiles.catalogue.fronts])
        times = fired + 2 * profiles.field.depth(np.arange(rows)) / probe.speed
        self.samples = ((times - sampling.start) * sampling.rate).clip(0, sampling.count - 1)
        self._window = slice(int(self.samples[0]), int(self.samples[-1]) + 1)
        band = np.arange(rows) * min(NOISE_BANDS, rows) // rows
        bands = (band[:, None] == np.unique(band)).astype(np.float32)
        self._to_bands = bands / bands.sum(0)
        self._band_rows = np.arange(rows) @ self._to_bands
        # The kernel is loaded, or compiled, now: the first frame should not wait for it.
        nothing = np.zeros((1, probe.elements, sampling.count), np.complex64).T
        self.receiver.each(nothing, *np.zeros((3, 1, 1)))

    def iq(self, echoes: ArrayLike, numbers: np.ndarray) -> tuple[np.ndarray, Health]:
        """Sound IQ (sample, element, transmit), from the RF or IQ of the transmits `numbers`."""
        probe, sampling = self.setup.probe, self.setup.sampling
        fired = self.profiles.catalogue.gains[numbers].any(0)
        shape = sampling.count, probe.elements, len(numbers)
        signals, health = examine(echoes, shape, fired, self._window)
        if not np.iscomplexobj(signals):
            band = probe.bandwidth * probe.frequency
            kept = np.clip(
                mirror_distance(sampling, probe.frequency), *np.multiply(KEPT_BAND, band)
            )
            signals = demodulate(signals, sampling, probe.frequency, float(kept))
        return signals, health

    def __call__(
        self, echoes: ArrayLike, wide: np.ndarray, focused: np.ndarray
    ) -> tuple[list[Lines], Health]:
        """`wide` are numbers in the catalogue, and `focused` counts among its focused transmits."""
        iq, health = self.iq(echoes, self.profiles.catalogue.numbers(wide, focused))
        beamform = (
            partial(self._around, health.faulty) if len(health.faulty) else self.receiver.each
        )
        parts = [self._compound(beamform, iq[..., : len(wide)])] if len(wide) else []
        if len(focused):
            parts.append(self._focused(beamform, iq[..., len(wide) :], focused))
        return parts, health

    def _around(self, faulty: np.ndarray, *arguments: np.ndarray) -> tuple[np.ndarray, ...]:
        """`Receiver.each` without the `faulty` elements.

        Their weight goes to their neighbours, which keeps the side lobes down. The null beam loses
        a neighbour too, so that as many elements are added as are taken away. A third result, the
        difference between the two apertures, shows how much clutter the gaps let in.
        """
        elements = np.arange(self.setup.probe.elements)
        gains, sound = (
            np.broadcast_to(self.receiver.gains, len(elements)),
            np.delete(elements, faulty),
        )
        place = np.interp(elements, sound, np.arange(len(sound)))
        shares = (1 - abs(place[:, None] - np.arange(len(sound)))).clip(0)
        filled = np.zeros(len(elements))
        filled[sound] = np.minimum(gains @ shares, MOST_FILL * gains[sound])
        paired = gains * ~np.isin(elements // 2, faulty // 2)
        beams, nulls = (replace(self.receiver, gains=g).each(*arguments) for g in (filled, paired))
        return beams[0], nulls[1], beams[0] - nulls[0]

    def _focused(self, beamform: Beamform, iq: np.ndarray, which: np.ndarray) -> Lines:
        table = self.profiles.focused
        assert table is not None
        lines, response = table.lines[which], Response(*(a[which] for a in table.response))
        power, null = map(self._power, beamform(iq, *table.pixels(which))[:2])
        noise = (null / self.profiles.listening[lines]).reshape(lines.size, -1) @ self._to_bands
        return Lines(lines, power * response.scale, response, 0, _of_quiet_lines(noise, 1))

    def _compound(self, beamform: Beamform, iq: np.ndarray) -> Lines:
        """The coherent sum of the catalogue's set of as many wide waves as `iq` has."""
        profiles = self.profiles
        table = profiles.compounds[iq.shape[2]]
        waves, nulls, *gaps = beamform(iq, profiles.x, profiles.z, table.arrival)
        weights = table.weights.repeat(self._looks, 2)
        power, *leaked = (
            self._power((each * weights).sum(0)) * table.response.scale for each in (waves, *gaps)
        )
        leaked = [GAP_CLUTTER * ndimage.uniform_filter(each, (9, 3)) for each in leaked]
        clutter = table.clutter_of(power) + sum(leaked)
        null = self._power(nulls).mean(0) / profiles.listening @ self._to_bands
        noise = _of_quiet_lines(null)
        lines, response = np.arange(len(power)), Response(*(a[None] for a in table.response))
        return Lines(lines[None], power[None], response, clutter[None], noise)

    def by_row(self, by_sample: np.ndarray) -> np.ndarray:
        """The mean of `by_sample` around the time at which each row is heard."""
        around = ndimage.uniform_filter1d(by_sample, CLIPPING_REACH, output=np.float32)
        return around[self.samples.astype(int)]

    def noise_by_row(self, bands: np.ndarray) -> np.ndarray:
        """A scanner's gain never falls with depth, so louder bands above a quiet one hold echo."""
        rising = np.minimum.accumulate(bands[::-1])[::-1]
        rising = np.where(bands < SCATTER * rising, bands, SCATTER**0.5 * rising)
        return np.interp(np.arange(len(self.samples)), self._band_rows, rising).astype(np.float32)

    def _power(self, pixels: np.ndarray) -> np.ndarray:
        """Averaged over each row's looks."""
        parts = pixels.view(np.float32).reshape(*pixels.shape[:-1], -1, 2 * self._looks)
        return np.square(parts) @ np.full(2 * self._looks, 1 / self._looks, np.float32)


def _of_quiet_lines(null: np.ndarray, share: float = QUIETEST) -> np.ndarray:
    """The median (band,) of `null` (line, band), over the `share` of lines that is quietest."""
    count = max(round(share * len(null)), 1)
    quiet = np.sort(null[np.log(null + 1e-38).sum(1).argsort()[:count]], 0)
    return (quiet[count // 2] + quiet[(count - 1) // 2]) / 2
