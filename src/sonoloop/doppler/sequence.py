"""What the scanner fires in one step, and the Doppler measurement that it makes of the echoes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import Beamformer
from sonoloop.acoustics.flow import passband, power_doppler, wall_filter
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError

DEPTH_GATES = tuple(np.linspace(0.06, 0.1, 16).tolist())


@dataclass(frozen=True)
class Sequence:
    """One step is `pulses` transmits at one of `angles`, received at all angles and gates."""

    probe: Probe = Probe()  # noqa: RUF009 (it is frozen)
    angles: tuple[float, ...] = tuple(range(-30, 31))  # degrees, ascending
    gates: tuple[float, ...] = (0.08,)  # metres, ascending
    focus: float = 0.08
    pulses: int = 2000
    rate: float = 1500.0  # pulses a second
    wall: float = 50.0  # Hz
    gate_width: float = 2e-3  # deviation of an echo's amplitude over depth

    @property
    def seconds(self) -> float:
        return self.pulses / self.rate

    @property
    def looks(self) -> int:
        """Independent noise samples in a power estimate."""
        return int(passband(self.pulses, self.rate, self.wall).sum())

    @property
    def sampling(self) -> Sampling:
        """64 IQ samples that cover the gates from every element."""
        margin = 2 * self.gate_width
        first, last = (
            2 * d / self.probe.speed for d in (self.gates[0] - margin, self.gates[-1] + margin)
        )
        return Sampling(63 / (last - first), first, 64)

    def beamformer(self, sampling: Sampling | None = None, device: str = "cpu") -> Beamformer:
        """From channel data to beams (gate, angle, pulse)."""
        distance, angle = np.meshgrid(self.gates, np.radians(self.angles), indexing="ij")
        x, z, arrival = (
            distance * np.sin(angle),
            distance * np.cos(angle),
            distance / self.probe.speed,
        )
        return Beamformer(self.probe, sampling or self.sampling, x, z, arrival, device=device)


class Echoes(NamedTuple):
    """One step's measurement, after the wall filter."""

    iq: np.ndarray  # (gate, angle, pulse)
    power: np.ndarray  # (gate, angle), over that of the noise


def process(sequence: Sequence, beams: np.ndarray, noise: float | np.ndarray) -> Echoes:
    """Wall filter and power Doppler of `beams`, whose noise has power `noise` before the filter."""
    if beams.shape != (shape := (len(sequence.gates), len(sequence.angles), sequence.pulses)):
        raise InputError(f"beams must be {shape}, (gate, angle, pulse), not {beams.shape}")
    iq = wall_filter(beams, sequence.rate, sequence.wall)
    return Echoes(iq, power_doppler(iq) / (noise * sequence.looks / sequence.pulses))
