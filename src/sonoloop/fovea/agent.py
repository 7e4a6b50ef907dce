"""The agent that recognises an image in a few glances."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sonoloop.errors import InputError, TurnError, lookup
from sonoloop.fovea.decode import undecided
from sonoloop.fovea.gaussian import FaultyGaussian, GatedGaussian
from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.fovea.networks import HierarchicalCNN, Learned
from sonoloop.fovea.policies import POLICIES, Policy, choose
from sonoloop.networks.storage import read_model

MODELS: dict[str, type[FovealModel]] = {
    "learned": Learned,
    "cnn": HierarchicalCNN,
    "gaussian": GatedGaussian,
    "faulty": FaultyGaussian,
}


def load_model(source: str | Path, device: str = "cpu") -> FovealModel:
    """A shipped model by name, or one that `sonoloop train fovea` wrote, by its path."""
    path: Path | None = Path(source)
    if str(source) in MODELS or not Path(source).suffix:
        kind, path = lookup("model", str(source), MODELS), None
    else:
        name = read_model(source).kind.removeprefix("fovea-")
        kind = lookup("foveal model", name, MODELS)
    return kind.load(path, "cpu" if issubclass(kind, GatedGaussian) else device)


@dataclass(frozen=True)
class ClassBelief:
    """`mean` is each class's probability."""

    mean: np.ndarray
    label: str
    compression: float
    model: FovealModel = field(repr=False)
    known: Knowledge = field(repr=False)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.mean * (1 - self.mean))

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """One-hot classes, (n, class)."""
        return np.random.default_rng(seed).multinomial(1, self.mean, n)

    @property
    def seen(self) -> np.ndarray:
        """The image that the read coefficients alone give, in [0, 1]."""
        return (self.model.pyramid.inverse(self.known.values)[0] / 255).clamp(0, 1).numpy()


class FovealAgent:
    """`act` gives a fixation (row, column), or None once the entropy is below `threshold` nats.

    `policy` and `threshold` default to what suits the model.
    """

    def __init__(
        self,
        model: str | Path | FovealModel = "learned",
        policy: str | Policy | None = None,
        threshold: float | None = None,
        seed: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.model = model if isinstance(model, FovealModel) else load_model(model, device)
        policy = policy or self.model.policy
        self.policy = lookup("policy", policy, POLICIES) if isinstance(policy, str) else policy
        self.threshold = self.model.threshold if threshold is None else threshold
        if not 0 <= self.threshold < np.inf:
            raise InputError(f"the threshold is an entropy, from 0 up, not {threshold}")
        self.seed = seed
        self.reset()

    def reset(self) -> None:
        """Starts on a new image."""
        self._known, self._rng = self.model.ignorance(1), np.random.default_rng(self.seed)
        self._asked: Tensor | None = None

    @torch.no_grad()
    def act(self) -> tuple[int, int] | None:
        if self._asked is None:
            if self._known.visited.any() and not undecided(self.model, self._known, self.threshold):
                return None
            self._asked = choose(self.policy, self.model, self._known, self._rng)
        return divmod(int(self._asked), self.model.pyramid.side)

    @torch.no_grad()
    def perceive(self, triplets: ArrayLike) -> ClassBelief:
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each fixation")
        values, pyramid = np.array(triplets, np.float32), self.model.pyramid
        if values.shape != (pyramid.levels + 1, 3) or not np.isfinite(values).all():
            raise InputError(f"the model needs the finite triplets of an image of {pyramid.shape}")
        known = self._known = self.model.look(
            self._known, self._asked, torch.from_numpy(values)[None]
        )
        self._asked = None
        chances = known.logits[0].double().softmax(0).numpy()
        saved = pyramid.compression(int(known.read.sum()))
        return ClassBelief(chances, self.model.classes[chances.argmax()], saved, self.model, known)
