"""Blood vessels: sources whose flow goes one way, where a heart's walls go to and fro."""

from typing import NamedTuple

import numpy as np

from sonoloop.doppler.sequence import Sequence

CLEAR = 5.5  # deviations of the noise that a flow must reach; noise does so once in 10^7 beams
ONE_WAY = 0.55  # net flow over power. A heart has 0 over whole beats, and 1/3 over one and a half
SURELY_ONE_WAY = 0.8  # which no heart reaches in a dwell
NEAR_DEGREES, NEAR_GATE_WIDTHS = 2.5, 2.0  # within which two echoes are of one vessel
SIDELOBES = 0.1  # of a vessel's power: a weaker echo may be only its sidelobe, which has 0.05
MEMORY = 60.0  # seconds for which a vessel that goes unheard is kept
MOST_VESSELS = 6


class Vessel(NamedTuple):
    """An artery or a vein, at `angle` degrees and `depth` metres."""

    angle: float
    depth: float
    flow: float  # its strongest net power towards the probe so far, over the noise's
    confirmed: bool  # it has been heard twice, or was unmistakable
    backflow: bool = (
        False  # some of its blood flows back, so no one dwell shows that it is a vessel
    )
    unheard: float = 0.0  # seconds

    def gates(self, sequence: Sequence) -> np.ndarray:
        """Which of the gates (gate,) hear it."""
        return abs(np.array(sequence.gates) - self.depth) <= NEAR_GATE_WIDTHS * sequence.gate_width

    def cells(self, sequence: Sequence) -> np.ndarray:
        """Which beams (gate, angle) point at it."""
        near = abs(np.array(sequence.angles) - self.angle) <= NEAR_DEGREES
        return self.gates(sequence)[:, None] & near


def update(
    vessels: tuple[Vessel, ...],
    sequence: Sequence,
    excess: np.ndarray,
    flow: np.ndarray,
    noise: float,
) -> tuple[Vessel, ...]:
    """The vessels after one more dwell, strongest first.

    `excess` and `flow` are (gate, angle), and `noise` is the deviation of either's error.
    """
    seconds = sequence.dwell * sequence.seconds
    one_way = abs(flow) * ((abs(flow) > CLEAR * noise) & (abs(flow) > ONE_WAY * excess))
    one_way *= one_way > SIDELOBES * one_way.max()
    kept = []
    for vessel in vessels:
        cells = vessel.cells(sequence)
        if (own := one_way * cells * (flow * vessel.flow > 0)).any():
            one_way[cells] = 0
            heard = _loudest_echo(sequence, own, excess, flow)
            best = max(heard, vessel, key=lambda found: abs(found.flow))
            kept.append(best._replace(confirmed=True, backflow=vessel.backflow, unheard=0.0))
            continue
        beats_both_ways = excess[cells].max() > max(2 * CLEAR * noise, abs(vessel.flow) / 4)
        if vessel.unheard < MEMORY and (vessel.backflow or not beats_both_ways):
            kept.append(vessel._replace(unheard=vessel.unheard + seconds))
    if one_way.any():
        kept.append(_loudest_echo(sequence, one_way, excess, flow))
    return add(tuple(kept))


def add(vessels: tuple[Vessel, ...], *more: Vessel) -> tuple[Vessel, ...]:
    """All of them, strongest first, as far as there is room."""
    return tuple(sorted(vessels + more, key=lambda vessel: -abs(vessel.flow))[:MOST_VESSELS])


def _loudest_echo(
    sequence: Sequence, one_way: np.ndarray, excess: np.ndarray, flow: np.ndarray
) -> Vessel:
    cell = gate, beam = np.unravel_index(one_way.argmax(), one_way.shape)
    sure = bool(one_way[cell] > SURELY_ONE_WAY * excess[cell])
    return Vessel(float(sequence.angles[beam]), sequence.gates[gate], float(flow[cell]), sure)


def to_and_fro(
    vessels: tuple[Vessel, ...],
    sequence: Sequence,
    excess: np.ndarray,
    flow: np.ndarray,
    noise: float,
) -> np.ndarray:
    """What is left of `excess` (gate, angle) without the flow that goes one way."""
    # A net flow that noise could explain is left in, so that a faint heart loses nothing.
    one_way = abs(flow) * np.clip(abs(flow) / noise / 2 - 1, 0, 1)
    for vessel in vessels:
        if vessel.confirmed:
            along = np.sign(vessel.flow) * flow
            one_way = np.where(vessel.cells(sequence), np.maximum(along, one_way), one_way)
            # Backflow and aliasing make a part of a loud vessel's echo look like a heart's.
            its_own = vessel.gates(sequence)[:, None] & (along > ONE_WAY * excess + 2 * noise)
            one_way = np.where(its_own, excess, one_way)
        if vessel.backflow:
            cells = vessel.cells(sequence)
            sidelobes = vessel.gates(sequence)[:, None] & (excess < SIDELOBES * excess[cells].max())
            one_way = np.where(cells | sidelobes, excess, one_way)
    return excess - one_way


def blood(
    vessels: tuple[Vessel, ...], sequence: Sequence, excess: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """The blood's power (gate, angle) at the strongest confirmed vessel, and 0 elsewhere."""
    if (vessel := strongest(vessels)) is None:
        return np.zeros_like(flow)
    return (excess if vessel.backflow else np.sign(vessel.flow) * flow).clip(0) * vessel.cells(
        sequence
    )


def strongest(vessels: tuple[Vessel, ...]) -> Vessel | None:
    return next((vessel for vessel in vessels if vessel.confirmed), None)
