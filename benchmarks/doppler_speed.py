"""The particle filter beside `particles`, and the time that a steering step takes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import median_ms, peer, show

from sonoloop.doppler.episode import episode, score
from sonoloop.doppler.model import HeartModel
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.inference import particles

rng = np.random.default_rng(0)
heart = HeartModel(Sequence())
gains = (10 ** (np.arange(-16, 46, 2) / 10)).astype(np.float32)
TABLE = heart.stabilise(
    heart.table[13, :, 30, None] * gains[:, None]
)  # (angle, amplitude, receive)
SEEN = TABLE[122, 10] + rng.standard_normal((300, 61), np.float32)
WAVE = np.sin(np.arange(300) / 5)


class Walk:
    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=count)

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return 0.9 * states + 0.5 * rng.standard_normal(len(states))

    def log_likelihood(self, states: np.ndarray, y: float) -> np.ndarray:
        return (y - states) ** 2 * (-0.5 / 0.6**2)


class Steering:
    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform([-25, -16], [25, 44], (count, 2))

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return states + np.array([0.6, 0.3]) * rng.standard_normal(states.shape)

    def log_likelihood(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        angle = ((x[:, 0] + 30) * 4).astype(int).clip(0, 240)
        error = TABLE[angle, ((x[:, 1] + 16) / 2).astype(int).clip(0, 30)] - y
        return -0.5 * np.einsum("na,na->n", error, error)


def filter_all(model: Walk | Steering, observations: np.ndarray) -> None:
    cloud = particles.start(model, 2000, rng)
    for y in observations:
        cloud = particles.predict(model, particles.update(model, cloud, y), rng)


def filters() -> None:
    scalar = median_ms(lambda: filter_all(Walk(), WAVE)) / len(WAVE)
    show(
        "our filter, ms",
        scalar=scalar,
        steering=median_ms(lambda: filter_all(Steering(), SEEN)) / len(SEEN),
    )
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "model.npz"), table=TABLE, seen=SEEN, wave=WAVE)
        show("particles, ms", **peer("particles", ["particles==0.4"], path))


def steps() -> None:
    deep = Sequence(gates=DEPTH_GATES)
    for label, sequence, options in (
        ("one gate", Sequence(), {}),
        ("20,000 particles", Sequence(), {"particles": 20_000}),
        ("16 gates, from channel data", deep, {"channels": True}),
    ):
        figures = score(episode(Scenario(steps=30), sequence, "balanced", [0], **options))
        show(label, ms_per_step=figures["ms_per_step"], ms_processing=figures["ms_processing"])


if __name__ == "__main__":
    filters()
    steps()
