"""From channel RF to IQ, and from IQ to pixels."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from scipy import fft

from sonoloop.acoustics import kernels
from sonoloop.acoustics.beams import bearings
from sonoloop.acoustics.blocks import BLOCK
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError, require_torch

FILTER_ORDER = 5  # of the Butterworth low-pass, which acts twice so that it delays nothing
SETTLING = 6  # periods of the cut-off in which that filter dies out
WORK_A_THREAD = 1_000_000  # pixels times elements, or 1 ms: for less, a thread may wake too late


def demodulate(
    rf: np.ndarray, sampling: Sampling, frequency: float, bandwidth: float | None = None
) -> np.ndarray:
    """IQ of `rf` (sample, ...), as complex64. `bandwidth` is in Hz.

    Band-pass sampling, below twice `frequency`, works so long as the band's mirror image does
    not fold onto the band itself. By default all is kept up to half-way to that image.
    """
    image = mirror_distance(sampling, frequency)
    if image < 0.9 * (bandwidth or 0.05 * frequency):
        raise InputError(
            "the sampling rate folds the band onto itself, so it cannot be demodulated"
        )
    cutoff = min(bandwidth or image, image) / 2
    length = fft.next_fast_len(len(rf) + int(SETTLING * sampling.rate / cutoff))
    warped = np.tan(np.pi * fft.fftfreq(length)) / np.tan(np.pi * cutoff / sampling.rate)
    mixed = np.zeros((*rf.shape[:0:-1], length), np.complex64)
    carrier = 2 * np.exp(-2j * np.pi * frequency * sampling.times).astype(np.complex64)
    np.multiply(rf.T, carrier, out=mixed[..., : len(rf)], casting="same_kind")
    spectrum = fft.fft(mixed, overwrite_x=True, workers=threads())
    spectrum *= (1 / (1 + abs(warped).clip(max=100) ** (2 * FILTER_ORDER))).astype(np.float32)
    return fft.ifft(spectrum, overwrite_x=True, workers=threads())[..., : len(rf)].T


def mirror_distance(sampling: Sampling, frequency: float) -> float:
    """In Hz, from the band's centre to its sampled mirror image: the widest band that fits."""
    return abs((2 * frequency + sampling.rate / 2) % sampling.rate - sampling.rate / 2)


def first_arrival(probe: Probe, delays: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """When the wavefront of a plane or diverging transmit reaches each pixel, in seconds.

    An element whose delay is NaN does not fire.
    """
    sources = np.stack([probe.positions, probe.depths, delays * probe.speed], 1)
    paths = kernels.shortest_path(_floats(sources[~np.isnan(delays)]), *_flat(x, z))
    return paths.reshape(np.shape(x)) / probe.speed


@dataclass(frozen=True, eq=False)
class Receiver:
    """Delay-and-sum for one probe. Pixels (x, z) and when the transmit reaches them come later.

    An element hears a pixel within the aperture that `f_number` allows; 0 keeps all. Its weight is
    its entry in `gains`, and falls by the share `taper` towards the edge of that aperture.
    """

    probe: Probe
    sampling: Sampling
    f_number: float = 0.0
    taper: float = 0.0
    gains: np.ndarray | float = 1.0
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.sampling.count < 2:
            raise InputError("channel data needs at least two samples")
        if self.device != "cpu":
            require_torch(f"beamforming on {self.device}")

    @cached_property
    def aperture(self) -> kernels.Aperture:
        probe, sampling = self.probe, self.sampling
        gains = np.broadcast_to(self.gains, probe.elements) / probe.elements
        rows = probe.positions, probe.depths, np.sin(probe.normals), np.cos(probe.normals), gains
        numbers = [
            sampling.rate / probe.speed,
            1 / probe.wavelength,
            sampling.start * sampling.rate,
        ]
        numbers += [sampling.count - 1, 2 * self.f_number, self.taper]
        return kernels.Aperture._make([*map(_floats, rows), *_floats(numbers)])

    def each(
        self, iq: np.ndarray, x: np.ndarray, z: np.ndarray, arrival: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Beamforms each transmit of `iq` (sample, element, transmit) onto pixels of its own.

        `arrival` is (transmit, ...), and `x` and `z` broadcast to it. Returns the pixels, and the
        same sum with every other element negated, which holds the noise but not a focused echo.
        """
        self._check(iq, len(arrival))
        traces = np.ascontiguousarray(iq.T, np.complex64).view()
        traces.flags.writeable = False  # as it may be already: so one compiled kernel serves all
        pixels = [a.reshape(len(arrival), -1) for a in self._pixels(x, z, arrival)]
        if self.device != "cpu":
            from sonoloop.acoustics import kernels_torch

            even, odd = kernels_torch.sum_each(self.aperture, traces, pixels, self.device)
        else:
            sums = np.zeros((len(arrival), 2, 2, pixels[0].shape[1]), np.float32)
            jobs = list(zip(traces, *pixels, sums, strict=True))
            self._run(kernels.sum_once, jobs, arrival.size)
            even, odd = halves = np.empty((2, *pixels[0].shape), np.complex64)
            halves.real, halves.imag = sums.transpose(2, 1, 0, 3)
        return (even + odd).reshape(arrival.shape), (even - odd).reshape(arrival.shape)

    def ensemble(
        self, iq: np.ndarray, x: np.ndarray, z: np.ndarray, arrival: np.ndarray
    ) -> np.ndarray:
        """Pixels (..., pulse) from `iq` (sample, element, pulse) of one transmit, fired again."""
        self._check(iq, pulses := iq.shape[-1])
        if (missing := BLOCK // 2 - pulses) > 0:
            iq = np.pad(iq, ((0, 0), (0, 0), (0, missing)))
        floats = np.ascontiguousarray(iq, np.complex64).view(np.float32)
        pixels = self._pixels(x, z, arrival)
        if self.device != "cpu":
            from sonoloop.acoustics import kernels_torch

            sums = kernels_torch.sum_ensemble(self.aperture, floats, pixels, self.device)
        else:
            sums = np.empty((arrival.size, iq.shape[2]), np.complex64)
            parts = (np.array_split(a, threads()) for a in (*pixels, sums.view(np.float32)))
            jobs = [(floats, *part) for part in zip(*parts, strict=True)]
            self._run(kernels.sum_ensemble, jobs, sums.size)
        return sums[:, :pulses].reshape(*arrival.shape, pulses)

    def spread(self, echoes: Sequence[tuple[np.ndarray, ...]]) -> np.ndarray:
        """The transpose of `each`: IQ (sample, element, transmit) in which each echo is a spike.

        `echoes` has, for each transmit, its scatterers' complex amplitudes, x, z and arrival.
        """
        iq = np.zeros((len(echoes), self.probe.elements, self.sampling.count), np.complex64)
        jobs = [
            (np.ascontiguousarray(amplitude, np.complex64).ravel(), *self._pixels(*where), traces)
            for (amplitude, *where), traces in zip(echoes, iq, strict=True)
        ]
        self._run(kernels.spread_once, jobs, sum(len(job[0]) for job in jobs))
        return iq.T

    def weights(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """With which each element counts at each pixel, (..., element)."""
        angle = abs(bearings(self.probe, x, z)).clip(max=np.pi / 2)
        aside = 2 * self.f_number * np.tan(angle)
        return _floats(self.aperture.gain * (1 - self.taper * aside**2) * (aside <= 1))

    def noise_gain(self, x: np.ndarray, z: np.ndarray, arrival: np.ndarray) -> np.ndarray:
        """The noise power at each pixel, for white noise of unit power in the channels."""
        pixels = self._pixels(x, z, arrival)
        return kernels.noise_gain(self.aperture, *pixels).reshape(arrival.shape)

    def _pixels(self, x: np.ndarray, z: np.ndarray, arrival: np.ndarray) -> list[np.ndarray]:
        x, z = (
            a if a.shape == arrival.shape else np.broadcast_to(a, arrival.shape) for a in (x, z)
        )
        return _flat(x, z, arrival * self.probe.speed)

    def _check(self, iq: np.ndarray, pulses: int) -> None:
        if iq.shape != (shape := (self.sampling.count, self.probe.elements, pulses)):
            raise InputError(f"channel data must have shape {shape}, not {iq.shape}")

    def _run(self, kernel: Callable[..., None], jobs: list[tuple[Any, ...]], pixels: int) -> None:
        """Shares `jobs` among threads. None outlives the call, so a process may fork at will."""
        waiting = iter(jobs)

        def work() -> None:
            for job in waiting:
                kernel(self.aperture, *job)

        helpers = min(threads(), len(jobs), pixels * self.probe.elements // WORK_A_THREAD) - 1
        with ThreadPoolExecutor(max(helpers, 1)) as pool:
            started = [pool.submit(work) for _ in range(helpers)]
            work()
            for helper in started:
                helper.result()


class Beamformer:
    """Delay-and-sum of ensembles onto fixed pixels (x, z), which a transmit reaches at `arrival`.

    Elements beyond the aperture that `f_number` allows are left out; 0 keeps all.
    """

    def __init__(
        self,
        probe: Probe,
        sampling: Sampling,
        x: np.ndarray,
        z: np.ndarray,
        arrival: np.ndarray,
        f_number: float = 0.0,
        device: str = "cpu",
    ) -> None:
        self.shape, self.channels = x.shape, (sampling.count, probe.elements)
        self._receiver = Receiver(probe, sampling, f_number, device=str(device))
        self._pixels = x, z, np.reshape(arrival, x.shape)

    @cached_property
    def noise_gain(self) -> np.ndarray:
        """The noise power at each pixel, for white noise of unit power in the channels."""
        return self._receiver.noise_gain(*self._pixels)

    def __call__(self, iq: np.ndarray) -> np.ndarray:
        """Pixels (..., pulse) from `iq` (sample, element, pulse)."""
        return self._receiver.ensemble(iq, *self._pixels)


def threads() -> int:
    """One for each core, or as many as NUMBA_NUM_THREADS says."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _floats(values: Any) -> np.ndarray:
    return np.require(values, np.float32, ["C", "W"])


def _flat(*arrays: np.ndarray) -> list[np.ndarray]:
    return [_floats(array).ravel() for array in arrays]
