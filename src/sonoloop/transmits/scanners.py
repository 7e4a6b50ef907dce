"""Recorded channel data as scanners. Make each one's agent with `TransmitAgent(**its.settings)`."""

from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from sonoloop.acoustics.beams import phasors
from sonoloop.acoustics.channel_data import ChannelData
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.wavefronts import Wavefront
from sonoloop.errors import InputError
from sonoloop.transmits.catalogue import Transmits, fronts_of
from sonoloop.transmits.setup import USUAL_LINES, Setup, setup_of

# In beam widths (wavelength x f-number): between lines, and from a beam's axis to its outer line.
SWEEP_LINE_PITCH, SWEEP_REACH = 0.35, 0.55
MOST_SIDE_LINES = 2  # to each side of a beam's axis, unless more are needed to leave no gap
WIDEST_SECTOR = 45.0  # degrees to each side, that diverging waves are trusted to light


class SweepScanner:
    """Answers with those transmits of a recorded sweep that the agent picks.

    Args:
        data: The recording. The direction and focus of each transmit are found from its delays.
        frames: How many to play; by default each recorded frame once. More start over.
        shape: (depth, line) of the picture, which spans the swept angles.
    """

    def __init__(
        self, data: ChannelData, frames: int | None = None, shape: tuple[int, int] | None = None
    ) -> None:
        self.data, self.frames = data, frames or data.echoes.shape[3]
        self._played = 0
        #: The arguments of a `TransmitAgent` for this recording.
        self.settings = _settings_of_sweep(data, shape)
        self.settings["transmits"] = data.delays, data.gains

    @classmethod
    def from_file(
        cls, path: str | Path, frames: int | None = None, shape: tuple[int, int] | None = None
    ) -> Self:
        """A MATLAB file in MUST's layout, or a zea file with `raw_data`."""
        from sonoloop.files.blame import blaming
        from sonoloop.files.channels import read_channel_data

        data = read_channel_data(Path(path))
        with blaming(Path(path), "a sweep"):
            return cls(data, frames, shape)

    def acquire(self, action: Transmits) -> np.ndarray | None:
        """The next frame's channel data (sample, element, transmit), or None after the last."""
        if self._played == self.frames:
            return None
        echoes = self.echoes(action, self._played)
        self._played += 1
        return echoes

    def echoes(self, action: Transmits, frame: int) -> np.ndarray:
        """The channel data of `action` in any `frame`."""
        data, numbers = self.data, action.numbers
        if numbers.max() >= len(data.delays) or not np.array_equal(
            np.nan_to_num(data.delays[numbers]), action.delays
        ):
            raise InputError("these transmits were not recorded: give the agent scanner.settings")
        return data.echoes[:, :, :, frame % data.echoes.shape[3]].T[numbers].T


class MatrixScanner:
    """Makes any transmit from a full-matrix capture, in which each element fired alone.

    The scene is still. The capture's noise is summed with its echoes, which a real transmit's is
    not, and it is the same in every frame.

    Args:
        capture: Real RF (sample, receiving element, firing element).
        probe: The array that made it.
        sampling: When its samples were taken.
    """

    def __init__(self, capture: ArrayLike, probe: Probe, sampling: Sampling) -> None:
        rf, shape = np.asarray(capture), (sampling.count, probe.elements, probe.elements)
        if rf.shape != shape or rf.dtype.kind not in "iuf" or not np.isfinite(rf).all():
            raise InputError(f"a capture must be finite, real RF of shape {shape}, not {rf.shape}")
        #: The arguments of a `TransmitAgent` for this capture.
        self.settings: dict[str, Any] = {"probe": probe, "sampling": sampling}
        longest_delay = probe.elements * probe.pitch / probe.speed * sampling.rate
        self._count, self._length = len(rf), fft.next_fast_len(len(rf) + ceil(longest_delay), True)
        self._spectra = fft.rfft(np.float32(rf - rf.mean(0)), self._length, axis=0)
        self._frequencies = fft.rfftfreq(self._length, 1 / sampling.rate)
        if sampling.rate < (2 + probe.bandwidth) * probe.frequency:
            raise InputError("a capture must be sampled at over twice its highest frequency")

    def acquire(self, action: Transmits) -> np.ndarray:
        """RF (sample, element, transmit)."""
        drive = np.float32(action.gains.T) * phasors(self._frequencies, -action.delays.T)
        return fft.irfft(self._spectra @ drive, self._length, axis=0)[: self._count]


def _settings_of_sweep(data: ChannelData, shape: tuple[int, int] | None) -> dict[str, Any]:
    probe, fronts = data.probe, fronts_of(data.probe, data.delays)
    settings: dict[str, Any] = {
        "probe": probe,
        "sampling": data.sampling,
        "harmonic": data.harmonic,
    }
    near, far = setup_of(**settings).span
    late = max(max(front.time for front in fronts), 0) * probe.speed / 2
    settings["depths"] = 1e3 * near, 1e3 * max(far - late, (near + far) / 2)
    if not (focused := [front for front in fronts if front.kind(probe) == "focused"]):
        return settings | _field_of_waves(setup_of(**settings), fronts) | {"shape": shape}
    settings |= _field_of_foci(probe, focused)
    settings["focus"] = min(1e3 * float(np.median([1 / front.curvature for front in focused])), 1e3)
    field = setup_of(**settings).field
    axes = np.unique([field.line_at(*front.focus).round(1) for front in focused])
    gaps = len(axes) - 1
    beam = probe.wavelength / np.median([front.curvature * front.width for front in focused])
    line = field.line_spacing(field.row_at(settings["focus"] / 1e3)) * (field.shape[1] - 1) / gaps
    each: float = max(round(float(line / beam) / SWEEP_LINE_PITCH), ceil(15 / gaps))
    shape = shape or (field.shape[0], gaps * max(min(int(each), (USUAL_LINES - 1) // gaps), 1) + 1)
    each = (shape[1] - 1) / gaps
    side = max(min(int(SWEEP_REACH * each * beam / line), MOST_SIDE_LINES), ceil(each / 2))
    return settings | {"shape": shape, "group": 2 * side + 1}


def _field_of_foci(probe: Probe, fronts: list[Wavefront]) -> dict[str, tuple[float, float]]:
    """Beams that all start at one place make a sector, and those that do not are parallel."""
    x, z = np.transpose([front.focus for front in fronts])
    if np.ptp(x) < probe.wavelength:
        raise InputError("its focused transmits all aim the same way, so they sweep no picture")
    if probe.convex or np.ptp([front.x for front in fronts]) < np.ptp(x) / 4:
        angles = np.degrees(np.arctan2(x, z + (probe.radius if probe.convex else 0)))
        return {"angles": (angles.min(), angles.max())}
    return {"across": (1e3 * x.min(), 1e3 * x.max())}


def _field_of_waves(setup: Setup, fronts: tuple[Wavefront, ...]) -> dict[str, Any]:
    """Plane waves light what lies before the array, and diverging ones a sector."""
    probe = setup.probe
    if probe.convex or fronts[0].width < 3 * probe.pitch:  # single elements light everything
        return {}
    if not setup.phased or all(front.kind(probe) == "plane" for front in fronts):
        return {"across": tuple(1e3 * probe.positions[[0, -1]])}
    ends = [[front.direction(x, 0 * x) for x in probe.positions[[0, -1]]] for front in fronts]
    return {"angles": tuple(np.degrees(np.median(ends, 0)).clip(-WIDEST_SECTOR, WIDEST_SECTOR))}
