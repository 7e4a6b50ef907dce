"""Two simulated scanners. Each takes a transmit angle in degrees, and returns `Echoes`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from sonoloop.acoustics.simulation import Scatterers, complex_noise, simulate
from sonoloop.doppler.motion import breathing
from sonoloop.doppler.processing import Echoes, process
from sonoloop.doppler.scenario import Heart, Pose, carrier

CLUTTER = 100.0  # amplitude of the tissue's echoes over the heart's, or the noise's: 40 dB
TISSUE = np.array([0.4, 0.6, 0.8, 1.0])  # how much of the breathing each layer of tissue follows
TISSUE_SCATTERERS = 9  # in a layer


class Simulated(ABC):
    """`seconds` is how long the last step's processing took, without the simulation."""

    def __init__(self, heart: Heart, rng: np.random.Generator) -> None:
        self.heart, self.sequence, self.rng = heart, heart.sequence, rng
        self.step, self.seconds = 0, 0.0
        self._clutter = CLUTTER * max(1.0, 10 ** (heart.scenario.snr / 20))

    def acquire(self, action: float) -> Echoes | None:
        """One step's echoes with the beam at `action` degrees, or None when the episode is over."""
        if self.step >= self.heart.scenario.steps:
            return None
        received = self.receive(self.heart.pose(self.step, self.rng), float(np.radians(action)))
        self.step += 1
        start = perf_counter()
        echoes = self.measure(received)
        self.seconds = perf_counter() - start
        return echoes

    @abstractmethod
    def receive(self, pose: Pose, angle: float) -> np.ndarray:
        """What the hardware would deliver for a transmit at `angle` radians, with the noise."""

    @abstractmethod
    def measure(self, received: np.ndarray) -> Echoes:
        """What the processing chain makes of that."""

    def _pieces(self, heart: Pose) -> Iterator[tuple[Pose, np.ndarray, slice]]:
        """Each source, with its scatterers' angles during each run of pulses."""
        artery = self.heart.artery
        for pose in [heart, *([artery.pose(heart.time, self.rng)] if artery else [])]:
            edges = np.linspace(0, len(pose.time), len(pose.angles) + 1).astype(int)
            for angles, first, last in zip(pose.angles, edges, edges[1:], strict=False):
                yield pose, angles, slice(first, last)

    def _tissue_motion(self, time: np.ndarray) -> np.ndarray:
        return np.outer(TISSUE * self.heart.scenario.breathing, breathing(time))

    def _amplify(self, received: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Applies the scenario's gain to `received`, whose first axis lies at `depths`."""
        if gain := self.heart.scenario.gain:
            gates = self.sequence.gates
            decibels = np.interp(depths, [gates[0], gates[-1]], [0, gain])
            received *= (10 ** (decibels / 20)).astype(np.float32)[:, None, None]
        return received


class NarrowBand(Simulated):
    """Forms beams (gate, angle, pulse) directly from far-field array factors, for long studies.

    A lone gate holds the heart's whole motion; among several, the echoes move between gates.
    """

    def __init__(self, heart: Heart, rng: np.random.Generator) -> None:
        super().__init__(heart, rng)
        self._angles = np.radians(self.sequence.angles)
        # Noise that is white over the elements is correlated between overlapping beams.
        overlap = self.sequence.probe.array_factor(self._angles[:, None], self._angles)
        power, axes = np.linalg.eigh(overlap)
        self._mixing = (axes * np.sqrt(power.clip(0)))[:, power > 1e-4].astype(np.float32)

    def receive(self, pose: Pose, angle: float) -> np.ndarray:
        sequence, speed = self.sequence, self.heart.scenario.speed
        probe, gates = sequence.probe, np.array(sequence.gates)
        noise = complex_noise((len(gates), self._mixing.shape[1], sequence.pulses), self.rng)
        beams = (self._mixing @ noise.view(np.float32)).view(np.complex64)
        for source, angles, pulses in self._pieces(pose):
            lit = source.amplitude * probe.array_factor(angles, angle, speed)
            heard = probe.array_factor(angles, self._angles[:, None, None], speed)
            layers = carrier(moved := source.displacement[:, pulses], sequence, speed)[None]
            if len(gates) > 1:
                apparent = ((source.depth + moved) * probe.speed / speed).astype(np.float32)
                off = (gates.astype(np.float32)[:, None, None] - apparent) / sequence.gate_width
                layers = layers * np.exp(-0.5 * off.clip(-8, 8) ** 2)
            beams[..., pulses] += (heard * lit).sum(-1).astype(np.complex64) @ layers
        if self.heart.scenario.breathing:
            tissue = carrier(self._tissue_motion(pose.time), sequence, speed) / len(TISSUE) ** 0.5
            beams += (
                self._clutter * complex_noise((*beams.shape[:2], len(TISSUE)), self.rng) @ tissue
            )
        else:
            beams += self._clutter * complex_noise((*beams.shape[:2], 1), self.rng)
        return self._amplify(beams, gates)

    def measure(self, received: np.ndarray) -> Echoes:
        return process(self.sequence, received)


class FullChain(Simulated):
    """Simulates channels (sample, element, pulse), then beamforms, as for recorded data."""

    def __init__(self, heart: Heart, rng: np.random.Generator, device: str = "cpu") -> None:
        super().__init__(heart, rng)
        self.beamform = self.sequence.beamformer(device=device)
        self._noise = 1 / float(self.beamform.noise_gain.mean())  # so that a beam's is about 1
        shape, gates = (len(TISSUE), TISSUE_SCATTERERS), self.sequence.gates
        bearing, distance = rng.uniform(-0.5, 0.5, shape), rng.uniform(gates[0], gates[-1], shape)
        self._tissue = bearing, distance, self._clutter * complex_noise(shape, rng)

    def receive(self, pose: Pose, angle: float) -> np.ndarray:
        sequence, probe = self.sequence, self.sequence.probe
        delays, length = probe.focus(angle, sequence.focus), 2 * sequence.gate_width / probe.speed
        iq = complex_noise((*self.beamform.channels, sequence.pulses), self.rng)
        iq *= self._noise**0.5
        parts: list[tuple[np.ndarray, np.ndarray | float, np.ndarray, np.ndarray, slice]] = [
            (angles, source.depth, source.amplitude, source.displacement[:, pulses], pulses)
            for source, angles, pulses in self._pieces(pose)
        ]
        parts.append((*self._tissue, self._tissue_motion(pose.time), slice(None)))
        for bearing, distance, amplitude, moved, pulses in parts:
            x, z = distance * np.sin(bearing), distance * np.cos(bearing)
            scatterers = Scatterers(x, z, amplitude, moved)
            speed = self.heart.scenario.speed
            iq[..., pulses] += simulate(probe, delays, scatterers, sequence.sampling, length, speed)
        return self._amplify(iq, sequence.sampling.times * probe.speed / 2)

    def measure(self, received: np.ndarray) -> Echoes:
        return process(self.sequence, self.beamform(received), self.beamform.noise_gain, True)
