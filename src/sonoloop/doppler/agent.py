"""The agent that keeps a Doppler beam on a moving heart."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sonoloop.doppler import listening, vessels
from sonoloop.doppler.listening import Window
from sonoloop.doppler.model import AMPLITUDE, ANGLE, DEPTHS, HeartModel, Observation
from sonoloop.doppler.policies import POLICIES, SEARCHING, Aim, Outlook, Policy
from sonoloop.doppler.processing import Echoes
from sonoloop.doppler.rhythm import Reading
from sonoloop.doppler.sequence import Sequence
from sonoloop.doppler.sounds import Sound, direction, dwells
from sonoloop.doppler.vessels import Vessel
from sonoloop.errors import InputError, TurnError, lookup
from sonoloop.inference import particles as filtering

MAX_PARTICLES = 1_000_000
RESAMPLING_EXPONENT = 0.5  # keeps unlikely places alive until the beam has tested them
GATES_HEARD = 3  # a beating heart crosses about this many gates


@dataclass(frozen=True)
class HeartBelief:
    """What is known of the fetal heart, and of the blood vessels near it.

    `mean`, `std` and `sample` give the heart's angle in degrees, its depth in metres, the size of
    its Doppler shift in Hz, and its power in dB over the noise. The rates are worked out when
    first asked for, so they never delay the beam.
    """

    particles: filtering.Particles = field(repr=False)
    depths: np.ndarray = field(repr=False)  # metres, of the particles' depth grid
    receive: float = 0.0  # the angle listened to, in degrees
    vessels: tuple[Vessel, ...] = ()  # strongest first
    windows: tuple[Window, ...] = field(default=(Window(),), repr=False)  # oldest first
    vessel_sounds: tuple[Sound, ...] = field(default=(), repr=False)

    @property
    def angle(self) -> float:
        """Degrees. It is the median, which an unlikely second place does not drag aside."""
        angles, weights = self.particles.states[:, ANGLE], self.particles.weights
        return float(np.quantile(angles, 0.5, weights=weights, method="inverted_cdf"))

    @property
    def depth(self) -> float:
        """Metres."""
        return float(self.particles.mean[DEPTHS] @ self.depths)

    @property
    def found(self) -> bool:
        """Whether a heart was heard in the last four seconds. If not, its place is a guess."""
        return any(sound.audible for sound in self.windows[-1].sounds)

    @property
    def mean(self) -> np.ndarray:
        angle, amplitude = self.particles.mean[[ANGLE, AMPLITUDE]]
        return np.array([angle, self.depth, self.windows[-1].shift[0], amplitude])

    @property
    def std(self) -> np.ndarray:
        angle, amplitude = self.particles.std[[ANGLE, AMPLITUDE]]
        depth = np.sqrt(self.particles.mean[DEPTHS] @ (self.depths - self.depth) ** 2)
        return np.array([angle, depth, self.windows[-1].shift[1], amplitude])

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` plausible hearts, (n, 4)."""
        rng = np.random.default_rng(seed)
        states = rng.choice(self.particles.states, n, p=self.particles.weights)
        depth = self.depths[(states[:, DEPTHS].cumsum(1)[:, :-1] < rng.random((n, 1))).sum(1)]
        shift = abs(rng.normal(*self.windows[-1].shift, n))
        return np.column_stack([states[:, ANGLE], depth, shift, states[:, AMPLITUDE]])

    @cached_property
    def reading(self) -> Reading:
        """The fetal heart rate over the last four seconds."""
        return listening.fetal_rate(self.windows)

    @cached_property
    def maternal(self) -> Reading:
        """The mother's pulse, if an artery was heard in the last twelve seconds."""
        return listening.maternal_rate(self.vessel_sounds, self.reading)


class DopplerAgent:
    """`act` gives a transmit angle in degrees, and `perceive` takes the `Echoes` from it.

    `sequence` describes the scanner. `policy` is a name in `POLICIES`, or a function like those.
    Where a step is shorter than a heartbeat, the agent keeps its angle for `sequence.dwell` steps,
    and its belief changes at the last of them.
    """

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
        self.reset()

    def reset(self) -> None:
        """Starts a new exam."""
        self._rng = np.random.default_rng(self.seed)
        particles = filtering.start(self.model, self.count, self._rng)
        self._belief = HeartBelief(particles, self.model.depths)
        self._outlook = Outlook(self.model, particles, 0, None)
        self._dwell: list[Echoes] = []
        self._aim: Aim | None = None
        self._asked = False

    def act(self) -> float:
        """The angle to transmit to, in degrees."""
        if self._aim is None:
            chosen = self.policy(self._outlook, self._rng)
            self._aim = chosen if isinstance(chosen, Aim) else Aim(chosen)
        self._asked = True
        return float(self.sequence.angles[self._aim.transmit])

    def perceive(self, echoes: Echoes) -> HeartBelief:
        """The belief after `echoes`, which `processing.process` makes of a scanner's beams."""
        if self._aim is None or not self._asked:
            raise TurnError("perceive() is out of turn: call act() first, once for each step")
        shape = len(self.sequence.gates), len(self.sequence.angles)
        if echoes.power.shape != shape or not np.isfinite(echoes.power).all():
            raise InputError(f"the echoes' power must be finite, of shape {shape}, (gate, angle)")
        if echoes.spectrum.shape[-1] != self.sequence.pulses:
            raise InputError(f"the echoes must be of {self.sequence.pulses} pulses")
        self._asked = False
        self._dwell.append(echoes)
        if len(self._dwell) == self.sequence.dwell:
            self._update(self._aim)
            self._dwell, self._aim = [], None
        return self._belief

    def _update(self, aim: Aim) -> None:
        model, sequence, before = self.model, self.sequence, self._belief
        power, excess, flow = np.mean([(e.power, e.excess, e.flow) for e in self._dwell], 0)
        known = vessels.update(before.vessels, sequence, excess, flow, model.noise)
        beating = vessels.to_and_fro(known, sequence, excess, flow, model.noise)
        particles = model.update(self._outlook.particles, Observation(aim.transmit, beating))

        expected = model.expected_echo(particles, aim.transmit, self._rng)
        if aim.receive is not None:
            expected = np.maximum(expected, 3 * model.noise)
        # A loud echo is as strong as was measured, and a faint one as was expected.
        gain = expected**2 / (expected**2 + model.noise**2)
        strength = (expected + gain * (beating - expected)).clip(0)
        receive = int((strength**2).sum(0).argmax()) if aim.receive is None else aim.receive
        heart = self._sound(strength, receive)
        windows = (*before.windows, before.windows[-1].extended(heart))
        if heart.audible and listening.hears_a_vessel(windows):
            way, gate = direction(windows[-1].sounds)[0], int(strength[:, receive].argmax())
            place = float(sequence.angles[receive]), sequence.gates[gate]
            known = vessels.add(known, Vessel(*place, np.sign(way) * heart.strength, True, True))

        blood = vessels.blood(known, sequence, excess, flow)
        sounds = (*before.vessel_sounds, self._sound(blood, int(blood.max(0).argmax())))
        self._belief = replace(
            before,
            particles=particles,
            receive=float(sequence.angles[receive]),
            vessels=known,
            windows=windows[-1 - dwells(sequence, listening.RECENT) :],
            vessel_sounds=sounds[-dwells(sequence, listening.MATERNAL_SECONDS) :],
        )
        predicted = filtering.predict(model, particles, self._rng, RESAMPLING_EXPONENT)
        step = self._outlook.step + sequence.dwell
        unheard = 0.0 if heart.audible else self._outlook.unheard + model.seconds
        heard = (self._outlook.heard + heart.audible) * (unheard < SEARCHING)
        self._outlook = Outlook(model, predicted, step, power, known, unheard, heard)

    def _sound(self, strength: np.ndarray, angle: int) -> Sound:
        """The dwell's echoes at one angle, in the gates where `strength` (gate, angle) is high."""
        gates = np.argsort(-strength[:, angle])[:GATES_HEARD]
        steps = [e.spectrum[gates, angle] * e.scale[gates, angle, None] for e in self._dwell]
        wall = max(echoes.walls[gates].max() for echoes in self._dwell)
        return Sound(self.sequence, np.stack(steps, 1), strength[gates, angle], float(wall))
