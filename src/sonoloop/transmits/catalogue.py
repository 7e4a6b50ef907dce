"""Everything that an agent may fire: focused transmits, and sets of wide waves to compound.

A wide wave is a diverging or a plane one, which lights the whole field at once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.acoustics.geometry import Sector
from sonoloop.acoustics.probe import Probe
from sonoloop.acoustics.wavefronts import Wavefront, fit_wavefront
from sonoloop.errors import InputError
from sonoloop.transmits.setup import Setup

# A group's outer lines lie this far from the axis at most, in wavelengths x f-number. Under a
# cosine window they are then 3.5 dB weaker than the axis.
GROUP_REACH = 0.65
LEAST_ELEMENTS = 6  # of a focused transmit
SOURCE_DEPTH = 0.3  # behind a phased array, in apertures over the tangent of the widest angle
SOFT_EDGE = 0.15  # of the array at each end, over which a wide wave's gain rises
WAVE_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32)  # that may be compounded
MOST_WAVES, MOST_RECORDED = 128, 1024


class Transmits(NamedTuple):
    """What to fire in one frame, in this order. Wide waves come first, so that they are close."""

    delays: np.ndarray  # (transmit, element): seconds after time 0; 0 where the gain is 0
    gains: np.ndarray  # (transmit, element), from 0 to 1; 0 is an element that does not fire
    numbers: np.ndarray  # (transmit,): the place of each in the agent's catalogue
    kinds: tuple[str, ...]  # "focused", "diverging" or "plane"


@dataclass(frozen=True)
class Catalogue:
    delays: np.ndarray  # (transmit, element), NaN where an element does not fire
    gains: np.ndarray
    fronts: tuple[Wavefront, ...]
    kinds: tuple[str, ...]
    focused: np.ndarray  # the numbers of the focused transmits
    axes: np.ndarray  # (focused,): the line, with its fraction, through each one's focus
    compounds: dict[int, np.ndarray]  # for each count of wide waves, their numbers

    def numbers(self, wide: np.ndarray, focused: np.ndarray) -> np.ndarray:
        """Of a frame's transmits: `wide` are numbers, and `focused` count among the focused."""
        return np.concatenate([wide, self.focused[focused]]).astype(int)

    def transmits(self, numbers: np.ndarray) -> Transmits:
        kinds = tuple(self.kinds[n] for n in numbers)
        return Transmits(np.nan_to_num(self.delays[numbers]), self.gains[numbers], numbers, kinds)


def design(setup: Setup, most_waves: int) -> Catalogue:
    """A focused transmit for every run of `group` lines, and compounds of up to `most_waves`."""
    axes = np.arange(setup.field.shape[1] - setup.group + 1) + (setup.group - 1) / 2
    shots, compounds = focused_on(setup, axes), {}
    for count in _counts(most_waves):
        compounds[count] = len(shots) + np.arange(count)
        shots += _wide_waves(setup, count)
    delays, gains = delays_and_gains(setup.probe, shots)
    fronts = tuple(
        front._replace(time=front.time + float(np.nanmax(own - front.delays(setup.probe))))
        for (front, _), own in zip(shots, delays, strict=True)
    )
    wide = "diverging" if isinstance(setup.layout, Sector) else "plane"
    kinds = ("focused",) * len(axes) + (wide,) * (len(shots) - len(axes))
    return Catalogue(delays, gains, fronts, kinds, np.arange(len(axes)), axes, compounds)


def delays_and_gains(
    probe: Probe, shots: Iterable[tuple[Wavefront, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """(transmit, element) of fronts with their gains. Each one's first element fires at time 0."""
    fronts, rows = zip(*shots, strict=True)
    gains = np.stack(rows)
    delays = np.where(gains > 0, [front.delays(probe) for front in fronts], np.nan)
    return delays - np.nanmin(delays, 1, keepdims=True), gains


def focused_on(setup: Setup, lines: np.ndarray) -> list[tuple[Wavefront, np.ndarray]]:
    """The front and the gains of a transmit along each of `lines`, under a cosine window."""
    probe, field, width = setup.probe, setup.field, _focused_aperture(setup)
    starts = np.transpose(field.points(field.row_at(0), lines))
    foci = np.transpose(field.points(field.row_at(setup.focal_depth), lines))
    shots = []
    for (x, z), (across, down) in zip(starts, foci - starts, strict=True):
        distance = probe.distances(x, z)
        distance -= max(distance.min() - probe.pitch, 0)  # for a line beyond the array's end
        gains = np.where(distance < width / 2, np.cos(np.pi * distance / width), 0)
        angle = np.arctan2(across, down)
        shots.append((Wavefront(x, z, 0, angle, 1 / setup.focal_depth, width), gains))
    return shots


def _focused_aperture(setup: Setup) -> float:
    """As wide as it can be while its beam still covers a group of lines."""
    field, depth = setup.field, setup.focal_depth
    reach = max(setup.group - 1, 0.1) / 2 * float(field.line_spacing(field.row_at(depth)))
    wavelength = setup.probe.wavelength * (2**0.5 if setup.harmonic else 1)  # twice, then squared
    width = min(setup.widest_aperture, GROUP_REACH * wavelength * depth / reach)
    return max(width, LEAST_ELEMENTS * setup.probe.pitch)


def _wide_waves(setup: Setup, count: int) -> list[tuple[Wavefront, np.ndarray]]:
    """Waves that reach the focal depth from the directions that make up a focused transmit."""
    probe, layout, length = setup.probe, setup.layout, setup.probe.elements * setup.probe.pitch
    quantiles = np.arcsin((2 * np.arange(count) + 1) / count - 1) / np.pi  # of the cosine window
    tilts = quantiles * _focused_aperture(setup) / setup.focal_depth
    edge = 0.5 - abs(np.arange(probe.elements) + 0.5 - probe.elements / 2) / probe.elements
    gains = np.sin(np.pi / 2 * np.minimum(edge / SOFT_EDGE, 1))
    if not isinstance(layout, Sector):
        return [(Wavefront(0, 0, 0, tilt, 0, length), gains) for tilt in tilts]
    widest = np.radians(max(-layout.left, layout.right, 10))
    behind = probe.radius if probe.convex else SOURCE_DEPTH * length / np.tan(widest)
    return [
        (Wavefront(0, 0, 0, np.arctan2(shift, behind), -1 / np.hypot(shift, behind), length), gains)
        for shift in tilts * (setup.focal_depth + behind)
    ]


def recorded(setup: Setup, delays: ArrayLike, gains: ArrayLike, most_waves: int) -> Catalogue:
    """The catalogue of transmits that someone else designed, known by their delays alone."""
    delays, gains = (np.asarray(a, float) for a in (delays, gains))
    if delays.shape[1:] != (setup.probe.elements,) or gains.shape != delays.shape or not gains.size:
        raise InputError(
            f"transmits must be delays and gains of (transmit, {setup.probe.elements})"
        )
    if len(delays) > MOST_RECORDED:
        raise InputError(f"{len(delays):,} transmits are past the limit of {MOST_RECORDED:,}")
    delays = np.where(np.nan_to_num(gains) == 0, np.nan, delays)
    gains = np.where(np.isnan(delays), 0, gains)
    fronts = fronts_of(setup.probe, delays)
    kinds = tuple(front.kind(setup.probe) for front in fronts)
    focused = np.flatnonzero(np.array(kinds) == "focused")
    axes = np.array([float(setup.field.line_at(*fronts[n].focus)) for n in focused])
    # Each wide wave comes from some direction, as seen from the middle of the field.
    x, z = setup.field.points(*(np.subtract(setup.field.shape, 1) / 2))
    wide = np.flatnonzero(np.array(kinds) != "focused")
    wide = wide[np.argsort([fronts[n].direction(x, z) for n in wide], kind="stable")]
    counts = _counts(min(most_waves, len(wide)))
    if len(wide) and not len(focused):  # all of them together are then the full picture
        counts = sorted({*counts, min(len(wide), MOST_WAVES)})
    compounds = {n: wide[((np.arange(n) + 0.5) * len(wide) / n).astype(int)] for n in counts}
    return Catalogue(delays, gains, fronts, kinds, focused, axes, compounds)


def fronts_of(probe: Probe, delays: np.ndarray) -> tuple[Wavefront, ...]:
    """The front of each row of `delays`, in which NaN is an element that does not fire."""
    fronts = []
    for number, row in enumerate(delays, 1):
        if np.isnan(row).all() or (front := fit_wavefront(probe, row)) is None:
            raise InputError(
                f"the delays of transmit {number} make no single focused, plane or diverging wave"
            )
        fronts.append(front)
    return tuple(fronts)


def _counts(most: int) -> list[int]:
    most = min(most, MOST_WAVES)
    return [count for count in WAVE_COUNTS if count < most] + [most] * (most > 0)
