"""What each transmit of a catalogue gives: where to beamform, and how strong and true that is.

All of it is worked out once, from the beam patterns at a few depths, so that any choice of
transmits is then only a look-up. Tables are (..., line, row), with depth last.
"""

from collections import defaultdict
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sonoloop.acoustics import beams
from sonoloop.acoustics.beams import TONE_SHARES, band_power, phasors
from sonoloop.transmits.catalogue import Catalogue
from sonoloop.transmits.setup import Setup

DEPTHS = 24  # at which the patterns are worked out
MARGIN = 4  # lines beyond each edge of the field that echoes still come from
MOST_PULL = 0.5  # of a line's distance from the axis; steering further out only meets side lobes
FAINTEST = 1e-4  # of the usual sensitivity at a depth: no pixel is amplified more
MAIN_LOBE = 1.5  # beam widths to each side; what a line hears from beyond them is clutter
ELEMENT_ERROR = 2e-3  # of its signal's power: what interpolation costs at two IQ samples a cycle


class Response(NamedTuple):
    """How some lines answer to uniform tissue and to noise, each (..., line, row)."""

    scale: np.ndarray  # what brings uniform tissue to one power everywhere
    noise: np.ndarray  # the power, after `scale`, of unit noise in the channels
    mismatch: np.ndarray  # the share of the speckle that the full picture does not have

    def usual(self) -> "Response":
        """The median over the lines, (row,)."""
        return Response(*(np.median(a.reshape(-1, a.shape[-1]), 0) for a in self))


class Focused(NamedTuple):
    """The lines of every focused transmit. The first axis is the transmit."""

    lines: np.ndarray  # (transmit, group)
    x: np.ndarray  # (transmit, group, row x looks), steered outwards against the beam's pull
    z: np.ndarray
    arrival: np.ndarray
    response: Response

    def pixels(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, z and arrival of the transmits `which`."""
        return self.x[which], self.z[which], self.arrival[which]


class Compound(NamedTuple):
    """The whole field, from a set of wide waves that are summed coherently."""

    arrival: np.ndarray  # (wave, line, row x looks)
    weights: np.ndarray  # (wave, line, row): how well each wave lights each pixel
    response: Response
    clutter: np.ndarray  # (band of rows, line, line): the power that a line hears from each other

    def clutter_of(self, power: np.ndarray) -> np.ndarray:
        """What each line hears from beyond its own beam, in a scene of `power` (line, row)."""
        band = np.rint(np.linspace(0, DEPTHS - 1, power.shape[1]))
        power = ndimage.uniform_filter1d(power, 3)  # a side lobe is spread over depth too
        parts = np.split(power, np.searchsorted(band, np.arange(1, DEPTHS)), 1)
        return np.hstack([leak @ part for leak, part in zip(self.clutter, parts, strict=True)])


class Profiles:
    def __init__(self, setup: Setup, catalogue: Catalogue) -> None:
        self.setup, self.catalogue, self.field = setup, catalogue, setup.field
        self._receiver = setup.receiver()
        rows, width = self.field.shape
        self._fineness = ceil(1.5 * setup.fineness_needed(self.field))
        self._places = np.arange(-MARGIN, width - 1 + MARGIN + 1e-6, 1 / self._fineness)
        self._on_lines = (np.arange(width) + MARGIN) * self._fineness
        first = np.floor(catalogue.axes - setup.group / 2 + 1).clip(0, width - setup.group)
        self._lines = first.astype(int)[:, None] + np.arange(setup.group)
        apart = abs(np.arange(width) - catalogue.axes[:, None])
        self._nearest = apart.argmin(0) if len(first) else None  # each line's focused transmit

        coarse = np.linspace(0, rows - 1, DEPTHS)
        tables = defaultdict(list)
        for row in coarse:
            for name, values in self._at_depth(row).items():
                tables[name].append(values)
        self._tables = {name: np.stack(values, -1) for name, values in tables.items()}
        self._sub_rows = self.field.sub_rows(setup.looks)
        self._to_rows, self._to_sub_rows = (
            np.array([np.interp(at, coarse, one) for one in np.eye(DEPTHS)], np.float32)
            for at in (np.arange(rows), self._sub_rows)
        )
        #: The pixels (line, row x looks) of the whole field.
        self.x, self.z = np.array(self.field.points(self._sub_rows, np.arange(width)[:, None]), "f")
        #: The power (line, row) of unit channel noise in one transmit's line, before any scale.
        self.listening = self._tables["listening"] @ self._to_rows
        self.focused = self._focused() if len(first) else None
        self.compounds = {count: self._compound(count) for count in catalogue.compounds}
        del self._tables

    @property
    def everything(self) -> tuple[np.ndarray, np.ndarray]:
        """The wide waves and the focused transmits of a conventional frame; one set is empty."""
        if self._nearest is None:
            return self.catalogue.compounds[max(self.compounds)], np.empty(0, int)
        return np.empty(0, int), np.unique(self._nearest)

    @property
    def offsets_of_everything(self) -> np.ndarray:
        """How far each line that `everything` gives lies from its beam's axis, in lines."""
        if self._nearest is None:
            return np.zeros(self.field.shape[1])
        return abs(self._lines - self.catalogue.axes[:, None])[self.everything[1]].ravel()

    def _arrivals(self, numbers: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Of each transmit at (x, z), whose first axis is the transmit's, or of length 1."""
        catalogue, shape = self.catalogue, (len(numbers), *x.shape[1:])
        pixels = zip(numbers, np.broadcast_to(x, shape), np.broadcast_to(z, shape), strict=True)
        probe = self.setup.probe
        times = [catalogue.fronts[n].arrival(probe, catalogue.delays[n], *at) for n, *at in pixels]
        return np.array(times, np.float32)

    def _at_depth(self, row: float) -> dict[str, np.ndarray]:
        probe, catalogue = self.setup.probe, self.catalogue
        x, z = self.field.points(row, self._places)
        tones, weights = beams.tones(probe), self._receiver.weights(x, z)
        transmitter = beams.Transmitter(probe, x, z, self.setup.harmonic)
        sent = transmitter.field(transmitter.drive(catalogue.delays, catalogue.gains))
        back = beams.transfer(probe, x, z, tones) if self.setup.harmonic else transmitter.transfer
        # (tone, where the line is steered, where the scatterer is)
        heard = weights * phasors(tones, probe.distances(x, z) / probe.speed) @ back.mT
        heard *= cell_size(self.setup, row, self._fineness)
        tables = {"listening": np.square(weights[self._on_lines]).sum(1) + 1e-12}
        if self._nearest is not None:
            tables |= self._steering(sent[:, catalogue.focused], heard)
        if catalogue.compounds:
            lines = self._on_lines
            # Errors in each element's signal add up at random, from wherever those elements hear.
            stray = ELEMENT_ERROR * weights[lines] @ weights.T
            stray /= np.square(weights[lines].sum(1, keepdims=True)) + 1e-12
            tables |= self._compounding(sent, heard[:, lines], stray, x[lines], z[lines])
        return tables

    def _steering(self, sent: np.ndarray, heard: np.ndarray) -> dict[str, np.ndarray]:
        """A line beside a beam hears most from nearer its axis, so it is steered further out."""
        lit, hearing = band_power(sent)[:, None], band_power(heard)
        two_way = lit * hearing[self._on_lines[self._lines]]
        peaked = np.square(two_way / (two_way.max(-1, keepdims=True) + 1e-38)) + 1e-20
        error = self._lines - peaked @ self._places / peaked.sum(-1)
        offset = self._lines - self.catalogue.axes[:, None]
        pull = (error * offset / (offset**2 + 0.01)).clip(0, MOST_PULL)
        steering = self._lines + offset * pull / (1 - pull)
        powers = np.tensordot(TONE_SHARES, abs(sent) ** 2 @ (abs(heard) ** 2).mT, 1)
        gain = [np.interp(at, self._places, row) for at, row in zip(steering, powers, strict=True)]
        steered = np.rint((steering + MARGIN) * self._fineness).clip(0, len(self._places) - 1)
        own = sent[:, :, None] * heard[:, steered.astype(int)]
        best = (sent[:, self._nearest] * heard[:, self._on_lines])[:, self._lines]
        return {"steering": steering, "gain": np.array(gain), "mismatch": _mismatch(own, best)}

    def _compounding(
        self, sent: np.ndarray, heard: np.ndarray, stray: np.ndarray, x: np.ndarray, z: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Sets each compound's two-way pattern (tone, line, scatterer) beside the full one's."""
        catalogue, tones, tables, patterns = self.catalogue, beams.tones(self.setup.probe), {}, {}
        for count, numbers in catalogue.compounds.items():
            strength = np.sqrt(band_power(sent[:, numbers][..., self._on_lines]))
            weights = tables[f"weights {count}"] = strength / (strength.max(0) + 1e-30)
            aligned = weights * phasors(tones, self._arrivals(numbers, x[None], z[None]))
            patterns[count] = aligned.mT @ sent[:, numbers] * heard
        if self._nearest is None:
            full = patterns[max(patterns)]
        else:
            full = sent[:, catalogue.focused[self._nearest]] * heard
        full_power = band_power(full)
        full_gain = full_power.sum(1) + 1e-38
        beam = full_gain / (full_power.max(1) + 1e-38) / self._fineness  # its width, in lines
        beyond = abs(self._places - np.arange(len(x))[:, None]) > MAIN_LOBE * beam[:, None]
        usual = full_power * beyond / full_gain[:, None]
        for count, pattern in patterns.items():
            power = band_power(pattern)
            gain = tables[f"gain {count}"] = (power * ~beyond).sum(1) + 1e-38
            tables[f"mismatch {count}"] = _mismatch(pattern * ~beyond, full)
            extra = (power * beyond / gain[:, None] - usual).clip(0)
            extra += stray / (count * self._fineness * beam[:, None] + 1e-12)
            tables[f"clutter {count}"] = np.add.reduceat(extra, np.r_[0, self._on_lines[1:]], 1)
        return tables

    def _scale(self, gain: np.ndarray) -> np.ndarray:
        usual = np.median(gain.reshape(-1, DEPTHS), 0)
        return np.exp(
            -np.log(np.maximum(gain, FAINTEST * usual + 1e-30)) @ self._to_rows, dtype="f"
        )

    def _focused(self) -> Focused:
        x, z = self.field.points(self._sub_rows, self._tables["steering"] @ self._to_sub_rows)
        scale = self._scale(self._tables["gain"])
        mismatch = self._tables["mismatch"] @ self._to_rows
        response = Response(scale, scale * self.listening[self._lines], mismatch)
        # The echoes come from the lines themselves, wherever the receiver is steered.
        arrival = self._arrivals(self.catalogue.focused, self.x[self._lines], self.z[self._lines])
        return Focused(self._lines, x.astype(np.float32), z.astype(np.float32), arrival, response)

    def _compound(self, count: int) -> Compound:
        tables, scale = self._tables, self._scale(self._tables[f"gain {count}"])
        weights = tables[f"weights {count}"] @ self._to_rows
        noise = scale * self.listening * np.square(weights).sum(0)
        response = Response(scale, noise, tables[f"mismatch {count}"] @ self._to_rows)
        arrival = self._arrivals(self.catalogue.compounds[count], self.x[None], self.z[None])
        clutter = np.ascontiguousarray(np.moveaxis(tables[f"clutter {count}"], -1, 0), np.float32)
        return Compound(arrival, weights, response, clutter)


def _mismatch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The share of speckle that two-way patterns (tone, ..., scatterer) do not have in common."""
    a, b = (x / (abs(x).max((0, -1), keepdims=True) + 1e-30) for x in (a, b))
    shared, own, other = (
        np.tensordot(TONE_SHARES, abs(np.vecdot(*pair)), 1) for pair in ((a, b), (a, a), (b, b))
    )
    return (1 - shared**2 / (own * other + 1e-30)).clip(0, 1)


def cell_size(setup: Setup, row: np.ndarray | float, fineness: int) -> np.ndarray:
    """The amplitude of the scatterer that stands for `1 / fineness` of a line of unit tissue."""
    width = setup.field.line_spacing(row) / fineness / setup.probe.wavelength
    return np.sqrt(width + 1e-6, dtype=np.float32)
