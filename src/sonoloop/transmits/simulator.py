"""A scanner that turns a cine loop into channel data, fast enough for studies.

Each cell of a fine grid holds one scatterer. A transmit reaches it as one pulse, with the
amplitude and phase of the transmit's beam pattern, and each element hears it after its own delay.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain
from math import ceil
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from scipy import fft, ndimage

from sonoloop.acoustics import beams
from sonoloop.acoustics.beamforming import Receiver, threads
from sonoloop.acoustics.compression import log_compress, log_expand
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import complex_noise
from sonoloop.errors import InputError
from sonoloop.networks.threads import one_blas_thread
from sonoloop.settings import checked
from sonoloop.transmits import tissue
from sonoloop.transmits.catalogue import Transmits, delays_and_gains, focused_on, fronts_of
from sonoloop.transmits.display import Attenuation, DynamicRange, attenuation_loss
from sonoloop.transmits.profiles import MARGIN, cell_size
from sonoloop.transmits.setup import Setup, setup_of

CARDIAC_PROBE = Probe(64, 0.3e-3, 2.72e6)  # a P4-2v
USUAL_DEPTHS = 6.0, 132.0  # millimetres, which at 112 rows is two wavelengths a row
BLOCK = 8  # cells in depth that share one beam pattern
UNHEARD = 1e-5  # of the strongest power at its depth: a scatterer lit less than this is left out
OVERSAMPLING = 2  # of the clock on which echoes are placed, over the one that is delivered
KEPT_TRANSMITS = 512


class Conditions(Struct, frozen=True, kw_only=True):
    snr: Annotated[float, Meta(ge=-50, le=300)]
    attenuation: Attenuation
    correlation: Annotated[float, Meta(ge=0, le=1)]
    dynamic_range: DynamicRange


class SimulatedScanner:
    """Plays a cine loop as channel data. Make its agent with `TransmitAgent(**scanner.settings)`.

    Args:
        frames: Pictures (depth, line) in [0, 1], whose brightness sets the scatterers' strength.
        probe: By default a cardiac phased array: 64 elements at 2.72 MHz.
        snr: Decibels by which white tissue stands above the noise, in a focused line at its focus.
        attenuation: In dB a centimetre and megahertz, each way.
        correlation: Of the moving speckle from one frame to the next; 1 never renews it.
        dynamic_range: Decibels from the loop's white to its black.
        seed: The same seed gives the same speckle and noise.
        beams: `depths`, `angles`, `across`, `focus`, `group`, `harmonic` and `taper`, as for
            `TransmitAgent`.
    """

    def __init__(
        self,
        frames: Iterable[np.ndarray],
        probe: Probe = CARDIAC_PROBE,
        *,
        snr: float = 60.0,
        attenuation: float = 0.5,
        correlation: float = 0.9,
        dynamic_range: float = 60.0,
        seed: int | None = 0,
        **beams: Any,
    ) -> None:
        given = {"snr": snr, "attenuation": attenuation, "correlation": correlation}
        self.conditions = checked(Conditions, given | {"dynamic_range": dynamic_range})
        frames = iter(frames)
        if (first := next(frames, None)) is None or np.ndim(first) != 2:
            raise InputError("the simulator needs at least one frame of (depth, line)")
        self._frames = chain([first], frames)
        beams = {"depths": USUAL_DEPTHS} | {k: v for k, v in beams.items() if v is not None}
        probe.check()
        reach = 2e-3 * beams["depths"][1] + probe.elements * probe.pitch
        sampling = Sampling(2 * probe.frequency, 0.0, ceil(2 * reach / probe.wavelength))
        beams |= {"probe": probe, "sampling": sampling, "shape": np.shape(first)}
        self.medium = _medium(setup_of(**beams))
        #: The arguments of a `TransmitAgent` for this scanner, with the gain that suits it.
        self.settings = beams | {"gain": 0.0, "attenuation": attenuation}
        self.settings["dynamic_range"] = dynamic_range
        self._tissue_rng, self._noise_rng = np.random.default_rng(seed).spawn(2)
        self._speckle = complex_noise(self.medium.x.shape, self._tissue_rng)
        self._loss = attenuation_loss(self.medium.setup, self.medium.depths, attenuation)
        at_focus = attenuation_loss(self.medium.setup, self.medium.setup.focal_depth, attenuation)
        #: The power of the noise in one channel.
        self.noise = float(self.medium.focal_snr * at_focus * 10 ** (-snr / 10))
        self.frame: np.ndarray | None = None  #: The loop's picture that was scanned last.

    @one_blas_thread()
    def acquire(self, action: Transmits) -> np.ndarray | None:
        """IQ (sample, element, transmit) of the loop's next frame, or None after its last."""
        if (frame := next(self._frames, None)) is None:
            return None
        frame, medium = np.asarray(frame, np.float32), self.medium
        if frame.shape != medium.field.shape or not ((frame >= 0) & (frame <= 1)).all():
            raise InputError(f"every frame must have shape {medium.field.shape}, and lie in [0, 1]")
        if self.frame is not None:
            shift = medium.to_cells(tissue.motion(self.frame, frame)).mT * medium.cells_a_pixel
            correlation = self.conditions.correlation
            self._speckle = tissue.moved(
                self._speckle, shift.mT[::-1], correlation, self._tissue_rng
            )
        self.frame = frame
        strength = log_expand(medium.to_cells(frame), self.conditions.dynamic_range)
        self._scatterers = self._speckle * np.sqrt(strength)
        weakened = self._scatterers * np.sqrt(self._loss)
        return medium.echoes(weakened, action.delays, action.gains, self.noise, self._noise_rng)

    @property
    def truth(self) -> np.ndarray:
        """The frame scanned last, as a focused transmit on every line shows it without noise."""
        return log_compress(
            self.medium.full_scan(self._scatterers).T, self.conditions.dynamic_range
        )


class Medium:
    """The acoustics of one set-up. Grids are (lateral cell, depth cell)."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.field, probe = setup, setup.field, setup.probe
        (rows, width), self.looks = self.field.shape, setup.looks
        self.fineness = ceil(setup.fineness_needed(self.field) - 0.1)
        self.rows = self.field.sub_rows(self.looks)
        self.places = np.arange(-MARGIN, width - 1 + MARGIN + 1e-6, 1 / self.fineness)
        self.x, self.z = np.array(self.field.points(self.rows, self.places[:, None]), "f")
        self.depths = self.field.depth(self.rows)
        self.cells_a_pixel = np.array([self.looks, self.fineness], np.float32)[:, None, None]
        self._down, self._across = (
            np.array([np.interp(at, np.arange(n), one) for one in np.eye(n)], np.float32)
            for at, n in ((self.rows, rows), (self.places, width))
        )
        self._middles = np.minimum(
            np.arange(0, len(self.rows), BLOCK) + BLOCK // 2, len(self.rows) - 1
        )
        x, z = self.x[:, self._middles], self.z[:, self._middles]
        self._transmitter = beams.Transmitter(probe, x.ravel(), z.ravel(), setup.harmonic)
        # A phased array's elements hear a point alike. In others, the taper is their directivity.
        back = abs(beams.transfer(probe, x, z, np.array([probe.frequency]))[0])
        self._hearing = back.mean(-1) if setup.phased else back.max(-1)
        self._hearing *= cell_size(setup, self.rows[self._middles], self.fineness)
        self._length = fft.next_fast_len(setup.sampling.count + 32)
        clock = Sampling(OVERSAMPLING * setup.sampling.rate, 0, OVERSAMPLING * self._length)
        f_number = 0 if setup.phased else 0.35 * max(probe.pitch / probe.wavelength, 1)
        self._array = Receiver(probe, clock, f_number, 1.0, probe.elements)
        self._lit = lru_cache(KEPT_TRANSMITS)(self._light)

    def __reduce__(self) -> tuple[Any, ...]:
        return _medium, (self.setup,)

    def to_cells(self, picture: np.ndarray) -> np.ndarray:
        """From (..., row, line) to the grid."""
        return self._across.T @ picture.mT @ self._down

    def _by_cell(self, by_block: np.ndarray) -> np.ndarray:
        return by_block.repeat(BLOCK, -1)[..., : len(self.rows)]

    def _pattern(self, delays: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """(transmit, lateral cell, block): the whole band's strength, with its centre's phase."""
        field = self._transmitter.field(self._transmitter.drive(delays, gains))
        return _one_tone(field).reshape(len(delays), *self._hearing.shape)

    def _light(self, shot: bytes) -> tuple[np.ndarray, ...]:
        """For one transmit: the cells that it lights, their echoes' factors, x, z and arrival."""
        probe, (delays, gains) = self.setup.probe, np.frombuffer(shot).reshape(2, 1, -1)
        delays = np.where(gains == 0, np.nan, delays)
        arrival = fronts_of(probe, delays)[0].arrival(probe, delays[0], self.x, self.z)
        pattern = self._pattern(delays, gains)[0]
        power = abs(pattern) ** 2
        cells = np.flatnonzero(self._by_cell(power > UNHEARD * power.max(0))).astype(np.int32)
        pattern *= beams.phasors(np.array(probe.frequency), arrival[:, self._middles])
        grids = self._by_cell(pattern * self._hearing), self.x, self.z, arrival.astype(np.float32)
        return cells, *(grid.take(cells) for grid in grids)

    @cached_property
    def _spectrum(self) -> np.ndarray:
        """The pulse, scaled so that unit scatterers, one to a cell, give unit power."""
        probe, sampling = self.setup.probe, self.setup.sampling
        offsets = fft.fftfreq(self._length, 1 / sampling.rate)
        spectrum = np.exp(-0.5 * (offsets / beams.band_deviation(probe)) ** 2)
        # The beamformer's and the simulator's own interpolation each dull it a little.
        kept = (
            np.sinc(offsets / sampling.rate) * np.sinc(offsets / self._array.sampling.rate)
        ) ** 2
        cells_a_sample = probe.speed / 2 / sampling.rate / (self.field.row_spacing / self.looks)
        return (spectrum / np.sqrt(np.mean((spectrum * kept) ** 2) * cells_a_sample)).astype("f")

    def echoes(
        self,
        scatterers: np.ndarray,
        delays: np.ndarray,
        gains: np.ndarray,
        noise: float = 0.0,
        rng: np.random.Generator | None = None,
    ) -> np.ndarray:
        """IQ (sample, element, transmit). The noise, of power `noise`, has the pulse's band."""
        lit = [self._lit(shot.tobytes()) for shot in np.stack([delays, gains], 1).astype(float)]
        spikes = self._array.spread([(scatterers.take(n) * f, *where) for n, f, *where in lit]).T
        fine, half = fft.fft(spikes, overwrite_x=True, workers=threads()), self._length // 2
        spectra = np.concatenate([fine[..., : self._length - half], fine[..., -half:]], -1)
        if rng is not None:
            cells = self.setup.probe.speed / 2 / self.setup.sampling.rate * self.looks
            size = (noise * self._length * cells / self.field.row_spacing) ** 0.5
            spectra += size * complex_noise(spectra.shape, rng)
        spectra *= self._spectrum
        iq = fft.ifft(spectra, overwrite_x=True, workers=threads())
        return np.ascontiguousarray(iq[..., : self.setup.sampling.count]).T

    @cached_property
    def _spread(self) -> tuple[np.ndarray, float]:
        """The full scan's two-way patterns (block, line, lateral cell), and its focal SNR."""
        setup, probe, lines = self.setup, self.setup.probe, np.arange(self.field.shape[1])
        sent = self._pattern(*delays_and_gains(probe, focused_on(setup, lines)))
        receiver, tones, patterns, snrs = setup.receiver(), beams.tones(probe), [], []
        for block, middle in enumerate(self._middles):
            x, z = self.field.points(self.rows[middle], lines)
            weights = receiver.weights(x, z)
            steering = weights * beams.phasors(tones, probe.distances(x, z) / probe.speed)
            back = beams.transfer(probe, self.x[:, middle], self.z[:, middle], tones)
            pattern = sent[..., block] * _one_tone(steering @ back.mT)
            gain = np.linalg.norm(pattern, axis=1, keepdims=True) + 1e-30
            # Each block's phase is taken from its own line, so that it is smooth in depth.
            own = pattern[lines, (lines + MARGIN) * self.fineness][:, None]
            patterns.append(pattern / gain * np.exp(-1j * np.angle(own)))
            size = cell_size(setup, self.rows[middle], self.fineness)
            snrs.append(((gain[:, 0] * size) ** 2 / np.square(weights).sum(1))[len(lines) // 2])
        return np.stack(patterns), float(
            np.interp(setup.focal_depth, self.depths[self._middles], snrs)
        )

    @property
    def focal_snr(self) -> float:
        """Of unit tissue over unit channel noise, in the middle line at its focus."""
        return self._spread[1]

    @one_blas_thread()
    def full_scan(self, scatterers: np.ndarray) -> np.ndarray:
        """The power (line, row) from a focused transmit on every line, worked out on beams."""
        probe, cells = self.setup.probe, len(self.rows)
        turned = scatterers * beams.phasors(
            np.array(probe.frequency), -2 * self.depths / probe.speed
        )
        blocks = np.pad(turned, ((0, 0), (0, -cells % BLOCK))).reshape(len(turned), -1, BLOCK)
        lines = (self._spread[0] @ blocks.swapaxes(0, 1)).swapaxes(0, 1)
        cell_seconds = 2 * self.field.row_spacing / self.looks / probe.speed
        width = 1 / (2 * np.pi * beams.band_deviation(probe) * cell_seconds)
        pulse = np.exp(-0.5 * (np.arange(-ceil(4 * width), ceil(4 * width) + 1) / width) ** 2)
        lines = lines.reshape(len(lines), -1)[:, :cells]
        lines = ndimage.convolve1d(lines, pulse / np.linalg.norm(pulse), mode="constant")
        return (abs(lines) ** 2).reshape(len(lines), -1, self.looks).mean(-1)


def _one_tone(pattern: np.ndarray) -> np.ndarray:
    """One complex number for a `pattern` (tone, ...): the band's strength, its centre's phase."""
    centre = pattern[beams.CENTRE_TONE]
    return centre / (abs(centre) + 1e-30) * np.sqrt(beams.band_power(pattern))


@lru_cache(2)
def _medium(setup: Setup) -> Medium:
    return Medium(setup)
