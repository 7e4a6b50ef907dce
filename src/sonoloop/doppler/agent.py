"""The agent that keeps a Doppler beam on a moving heart."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sonoloop.doppler.model import AMPLITUDE, ANGLE, DEPTH, HeartModel, Observation
from sonoloop.doppler.policies import POLICIES, Oracle, Outlook, Policy
from sonoloop.doppler.rate import Reading, heart_rate
from sonoloop.doppler.sequence import Echoes, Sequence
from sonoloop.errors import InputError, TurnError, lookup
from sonoloop.inference import particles as filtering

LISTENING = 3  # steps that a heart-rate reading spans
CLEAR = 6.0  # standard deviations of the noise that make an echo clear
RECEIVE_HYPOTHESES = 64
MAX_PARTICLES = 1_000_000


@dataclass(frozen=True)
class HeartBelief:
    """`mean`, `std` and `sample` give (angle in degrees, depth in m, Doppler Hz, amplitude dB)."""

    particles: filtering.Particles = field(repr=False)
    receive: float  # the angle listened to
    signal: tuple[np.ndarray, ...] = field(repr=False)  # IQ of the last steps, oldest first
    rate: float

    @property
    def mean(self) -> np.ndarray:
        return self.particles.mean[: AMPLITUDE + 1]

    @property
    def std(self) -> np.ndarray:
        return self.particles.std[: AMPLITUDE + 1]

    @property
    def angle(self) -> float:
        """The median, which a second, unlikely mode does not drag aside as it does the mean."""
        angles, weights = self.particles.states[:, ANGLE], self.particles.weights
        return float(np.quantile(angles, 0.5, weights=weights, method="inverted_cdf"))

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        states = self.particles.states[:, : AMPLITUDE + 1]
        return np.random.default_rng(seed).choice(states, n, p=self.particles.weights)

    @cached_property
    def reading(self) -> Reading:
        """The heart rate. It is worked out when first asked for, so it never delays the beam."""
        return heart_rate(np.concatenate(self.signal), self.rate)


class DopplerAgent:
    """`act` gives a transmit angle in degrees; `perceive` takes the `Echoes` from it."""

    def __init__(
        self,
        sequence: Sequence | None = None,
        *,
        model: HeartModel | None = None,
        policy: str | Policy = "balanced",
        particles: int = 2000,
        seed: int | None = 0,
    ) -> None:
        if not 1 <= particles <= MAX_PARTICLES:
            raise InputError(f"particles must be from 1 to {MAX_PARTICLES}, not {particles}")
        self.policy = lookup("policy", policy, POLICIES) if isinstance(policy, str) else policy
        self.model = model or HeartModel(sequence or Sequence())
        self.sequence, self.count, self.seed = self.model.sequence, particles, seed
        self._noise = self.sequence.looks**-0.5
        self.reset()

    def reset(self) -> None:
        """Starts a new exam."""
        self._rng = np.random.default_rng(self.seed)
        self._outlook = Outlook(
            self.model, filtering.start(self.model, self.count, self._rng), 0, None
        )
        self._signal: tuple[np.ndarray, ...] = ()
        self._asked: int | None = None

    def act(self) -> float:
        if self._asked is None:
            self._asked = self.policy(self._outlook, self._rng)
        return float(self.sequence.angles[self._asked])

    def perceive(self, echoes: Echoes) -> HeartBelief:
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each step")
        sequence = self.sequence
        shape = len(sequence.gates), len(sequence.angles)
        if echoes.power.shape != shape or not np.isfinite(echoes.power).all():
            raise InputError(f"the echoes' power must be finite, of shape {shape}, (gate, angle)")
        excess = (echoes.power - 1).astype(np.float32).clip(-1, 1e7)
        seen = Observation(self._asked, excess, self._frequency(echoes))
        belief = filtering.update(self.model, self._outlook.particles, seen)

        likely = belief.states[filtering.systematic(belief.weights, RECEIVE_HYPOTHESES, self._rng)]
        receive = int(self.model.expected(likely, self._asked).sum(0).argmax())
        if isinstance(self.policy, Oracle):
            receive = self._asked
        gate = abs(np.array(sequence.gates) - np.median(likely[:, DEPTH])).argmin()
        self._signal = (*self._signal[1 - LISTENING :], echoes.iq[gate, receive].copy())

        predicted = filtering.predict(self.model, belief, self._rng)
        self._outlook = Outlook(self.model, predicted, self._outlook.step + 1, echoes.power)
        self._asked = None
        return HeartBelief(belief, sequence.angles[receive], self._signal, sequence.rate)

    def _frequency(self, echoes: Echoes) -> float | None:
        """The strongest echo's typical shift. A heart's has both signs, so its mean would be 0."""
        cell = np.unravel_index(echoes.power.argmax(), echoes.power.shape)
        if (power := float(echoes.power[cell])) - 1 < CLEAR * self._noise:
            return None
        iq = echoes.iq[cell]
        lagged = power * np.vdot(iq[:-1], iq[1:]).real / np.vdot(iq, iq).real
        lagged += self.sequence.pulses * self._noise**2 - 1  # the filtered noise's own correlation
        return float(
            np.arccos(np.clip(lagged / (power - 1), -1, 1)) * self.sequence.rate / (2 * np.pi)
        )
