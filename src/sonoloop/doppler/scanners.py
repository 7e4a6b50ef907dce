"""Two simulated scanners. Each takes a transmit angle in degrees, and returns `Echoes`."""

from abc import ABC, abstractmethod
from time import perf_counter

import numpy as np

from sonoloop.acoustics.simulation import Scatterers, complex_noise, simulate
from sonoloop.doppler.scenario import Heart, Pose
from sonoloop.doppler.sequence import Echoes, process

CLUTTER = 100.0  # amplitude of still echoes over the heart's, or the noise's: 40 dB
CLUTTER_SCATTERERS = 36


class Simulated(ABC):
    """`seconds` is how long the last step's processing took, without the simulation."""

    def __init__(self, heart: Heart, rng: np.random.Generator) -> None:
        self.heart, self.sequence, self.rng = heart, heart.sequence, rng
        self.step, self.seconds = 0, 0.0
        self._clutter = CLUTTER * max(1.0, 10 ** (heart.scenario.snr / 20))

    def acquire(self, action: float) -> Echoes | None:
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
        """What the hardware would deliver, with clutter and noise."""

    @abstractmethod
    def measure(self, received: np.ndarray) -> Echoes: ...


class NarrowBand(Simulated):
    """Forms beams directly from far-field array factors, for long studies.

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
        lit = pose.amplitude * probe.array_factor(pose.angles, angle, speed)
        heard = probe.array_factor(pose.angles, self._angles[:, None, None], speed)
        layers = self.heart.carrier(pose.displacement)[None]
        if len(gates) > 1:
            apparent = (pose.depth + pose.displacement) * probe.speed / speed
            off = ((gates[:, None, None] - apparent) / sequence.gate_width).astype(np.float32)
            layers = layers * np.exp(-0.5 * off.clip(-8, 8) ** 2)
        noise = complex_noise((len(gates), self._mixing.shape[1], sequence.pulses), self.rng)
        beams = (self._mixing @ noise.view(np.float32)).view(np.complex64)
        beams += (heard * lit).sum(-1).astype(np.complex64) @ layers
        beams += self._clutter * complex_noise((*beams.shape[:2], 1), self.rng)
        return beams

    def measure(self, received: np.ndarray) -> Echoes:
        return process(self.sequence, received, 1.0)


class FullChain(Simulated):
    """Simulates every channel, then beamforms: the path that recorded data take."""

    def __init__(self, heart: Heart, rng: np.random.Generator, device: str = "cpu") -> None:
        super().__init__(heart, rng)
        self.beamform = self.sequence.beamformer(device=device)
        self._noise = 1 / float(self.beamform.noise_gain.mean())  # so that a beam's is about 1
        shape = CLUTTER_SCATTERERS // 9, 9
        self._still = (
            rng.uniform(-0.5, 0.5, shape),
            rng.uniform(self.sequence.gates[0], self.sequence.gates[-1], shape),
            self._clutter * complex_noise(shape, rng),
            np.zeros((shape[0], self.sequence.pulses)),
        )

    def receive(self, pose: Pose, angle: float) -> np.ndarray:
        sequence, probe = self.sequence, self.sequence.probe
        moving = (
            pose.angles,
            np.full(pose.angles.shape, pose.depth),
            pose.amplitude,
            pose.displacement,
        )
        bearing, distance, *rest = map(np.concatenate, zip(moving, self._still, strict=True))
        scatterers = Scatterers(distance * np.sin(bearing), distance * np.cos(bearing), *rest)
        pulse = 2 * sequence.gate_width / probe.speed
        delays = probe.focus(angle, sequence.focus)
        iq = simulate(
            probe, delays, scatterers, sequence.sampling, pulse, self.heart.scenario.speed
        )
        iq += self._noise**0.5 * complex_noise(iq.shape, self.rng)
        return iq

    def measure(self, received: np.ndarray) -> Echoes:
        return process(
            self.sequence, self.beamform(received), self._noise * self.beamform.noise_gain
        )
