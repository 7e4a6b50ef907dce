"""What the scanner fires in one step: its probe, beams, gates and timing."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from sonoloop.acoustics.flow import passband
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.settings import read_settings
from sonoloop.settings import checked

if TYPE_CHECKING:
    from sonoloop.acoustics.beamforming import Beamformer

DEPTH_GATES = tuple(np.linspace(0.06, 0.1, 16).tolist())
SHORTEST_DWELL = 0.85  # seconds: one beat at 70 bpm, in which a heart moves both to and fro
TISSUE_SPEED = 0.105  # m/s at which a shift counts half. Tuned: heart walls move at about 0.1
BEAM_COUNT = Meta(min_length=1, max_length=128)
Depth = Annotated[float, Meta(ge=0.005, le=0.4)]


@dataclass(frozen=True)
class Sequence:
    """One step is `pulses` transmits at one of `angles`, received at all angles and gates.

    `angles` are in degrees, and `gates`, `focus` and `gate_width` in metres. A gate is a depth
    that is listened to, and `gate_width` is the deviation of an echo's amplitude over depth.
    `rate` is in pulses a second. Echoes shifted by less than `wall` Hz are clutter. `pause` is
    the time in seconds between the end of one step's pulses and the start of the next's.
    """

    probe: Probe = Probe()  # noqa: RUF009 (it is frozen)
    angles: Annotated[tuple[Annotated[float, Meta(ge=-60, le=60)], ...], BEAM_COUNT] = tuple(
        range(-30, 31)
    )
    gates: Annotated[tuple[Depth, ...], BEAM_COUNT] = (0.08,)
    focus: Depth = 0.08
    pulses: Annotated[int, Meta(ge=8, le=65535)] = 2000
    rate: Annotated[float, Meta(ge=200, le=1e5)] = 1500.0
    wall: Annotated[float, Meta(ge=0, le=1e4)] = 50.0
    gate_width: Annotated[float, Meta(ge=1e-4, le=0.02)] = 2e-3
    pause: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def __post_init__(self) -> None:
        for name in ("angles", "gates"):
            object.__setattr__(self, name, values := tuple(getattr(self, name)))
            if not values or any(first >= second for first, second in pairwise(values)):
                raise InputError(f"{name} must be a list that ascends")
        if self.looks < 4:
            raise InputError("the wall filter would leave nothing: lower wall, or raise pulses")

    @property
    def seconds(self) -> float:
        """From the start of one step to the start of the next."""
        return self.pulses / self.rate + self.pause

    @property
    def dwell(self) -> int:
        """How many steps the agent keeps one transmit angle for, so as to hear a whole beat."""
        return ceil(SHORTEST_DWELL * self.rate / self.pulses)

    @cached_property
    def looks(self) -> int:
        """Independent noise samples in one step's power estimate."""
        return int(passband(self.pulses, self.rate, self.wall).sum())

    def emphasis(self) -> np.ndarray:
        """The weight of each DFT bin in the search for a heart. Fast shifts add mostly noise."""
        speed = np.fft.fftfreq(self.pulses, 1 / self.rate) * self.probe.wavelength / 2
        limit = max(TISSUE_SPEED, 2 * self.wall * self.probe.wavelength)
        return passband(self.pulses, self.rate, self.wall) / (1 + (speed / limit) ** 4)

    @cached_property
    def noise(self) -> float:
        """The deviation of a dwell's emphasised power, as a share of the noise's own."""
        weights = self.emphasis()
        return float(np.linalg.norm(weights) / weights.sum() / self.dwell**0.5)

    @property
    def sampling(self) -> Sampling:
        """64 IQ samples that cover the gates from every element."""
        margin = 2 * self.gate_width
        first, last = (
            2 * d / self.probe.speed for d in (self.gates[0] - margin, self.gates[-1] + margin)
        )
        return Sampling(63 / (last - first), first, 64)

    def beamformer(self, sampling: Sampling | None = None, device: str = "cpu") -> "Beamformer":
        """From channel data (sample, element, pulse) to beams (gate, angle, pulse)."""
        from sonoloop.acoustics.beamforming import Beamformer  # its compiler is slow to import

        distance, angle = np.meshgrid(self.gates, np.radians(self.angles), indexing="ij")
        x, z = distance * np.sin(angle), distance * np.cos(angle)
        arrival = distance / self.probe.speed
        return Beamformer(self.probe, sampling or self.sampling, x, z, arrival, device=device)


class _Hardware(Struct):
    """The settings of a sequence file that describe the probe and the channels' sampling."""

    elements: Annotated[int, Meta(ge=2, le=1024)] = Probe.elements
    pitch: Annotated[float, Meta(ge=1e-5, le=1e-2)] = Probe.pitch
    frequency: Annotated[float, Meta(ge=1e5, le=1e8)] = Probe.frequency
    speed: Annotated[float, Meta(ge=1000, le=2000)] = Probe.speed
    sample_rate: Annotated[float, Meta(ge=1e4, le=1e9)] | None = None
    first_sample: Annotated[float, Meta(ge=0, le=1e-3)] | None = None
    samples: Annotated[int, Meta(ge=2, le=8192)] | None = None


def read_sequence(path: Path | None, channels: bool) -> tuple[Sequence, Sampling]:
    """A scanner's own probe and timing. By default, beams have one gate and channels sixteen."""
    given: dict[str, Any] = {"gates": DEPTH_GATES} if channels else {}
    if path is None:
        return (sequence := Sequence(**given)), sequence.sampling
    timing = [field.name for field in fields(Sequence) if field.name != "probe"]
    given |= read_settings(path, [*timing, *(field.name for field in structs.fields(_Hardware))])
    with blaming(path, "a sequence"):
        hardware = checked(_Hardware, given)
        probe = Probe(hardware.elements, hardware.pitch, hardware.frequency, hardware.speed)
        sequence = replace(checked(Sequence, given), probe=probe)
    usual = sequence.sampling
    start = usual.start if hardware.first_sample is None else hardware.first_sample
    return sequence, Sampling(
        hardware.sample_rate or usual.rate, start, hardware.samples or usual.count
    )
