"""What the scanner fires in one step, and the Doppler measurement that it makes of the echoes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import Beamformer
from sonoloop.acoustics.flow import passband, power_doppler, wall_filter
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.settings import read_settings

MOST_BEAMS = 128  # angles, and gates
LIMITS = {  # of a sequence file's settings, in SI units and degrees
    "elements": (2, 1024), "pitch": (1e-5, 1e-2), "frequency": (1e5, 1e8), "speed": (1000, 2000),
    "angles": (-60, 60), "gates": (0.005, 0.4), "focus": (0.005, 0.4), "pulses": (8, 65535),
    "rate": (200, 1e5), "wall": (0, 1e4), "gate_width": (1e-4, 0.02),
    "sample_rate": (1e4, 1e9), "first_sample": (0, 1e-3), "samples": (2, 8192),
}  # fmt: skip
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


def read_sequence(path: Path | None, channels: bool) -> tuple[Sequence, Sampling]:
    """A scanner's own probe and timing. By default, beams have one gate and channels sixteen."""
    probe_keys, sampling_keys = list(vars(Probe())), ["sample_rate", "first_sample", "samples"]
    keys = ["angles", "gates", "focus", "pulses", "rate", "wall", "gate_width"]
    given = read_settings(path, probe_keys + keys + sampling_keys) if path else {}
    for name, value in given.items():
        values = np.array(value if isinstance(value, list) else [value], object)
        kinds = (int,) if name in ("elements", "pulses", "samples") else (int, float)
        low, high = LIMITS[name]
        if (
            isinstance(value, list) != (name in ("angles", "gates"))
            or not 0 < len(values) <= MOST_BEAMS
            or not all(type(x) in kinds and low <= x <= high for x in values)
            or (np.diff(values) <= 0).any()
        ):
            form = (
                f"an ascending list of up to {MOST_BEAMS}"
                if name in ("angles", "gates")
                else "a number"
            )
            raise InputError(f"{path}: {name} must be {form}, from {low} to {high}")
    chosen: dict[str, Any] = {"gates": DEPTH_GATES} if channels else {}
    chosen |= {k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if k in keys}
    sequence = Sequence(Probe(**{k: v for k, v in given.items() if k in probe_keys}), **chosen)
    if 2 * sequence.wall >= sequence.rate or sequence.looks < 2:
        raise InputError(f"{path}: the wall filter would leave nothing")
    usual = zip(sampling_keys, vars(sequence.sampling).values(), strict=True)
    return sequence, Sampling(*(given.get(key, value) for key, value in usual))
