"""The agent that recognises an image in a few glances."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError, TurnError, lookup
from sonoloop.fovea.decode import undecided
from sonoloop.fovea.gaussian import FaultyGaussian, GatedGaussian
from sonoloop.fovea.model import NONE, FovealModel, Knowledge
from sonoloop.fovea.networks import HierarchicalCNN, Learned
from sonoloop.fovea.policies import POLICIES, Policy, choose
from sonoloop.information.objectives import normalise
from sonoloop.networks.storage import read_model

MODELS: dict[str, type[FovealModel]] = {
    "learned": Learned,
    "cnn": HierarchicalCNN,
    "gaussian": GatedGaussian,
    "faulty": FaultyGaussian,
}


def load_model(source: str | Path, device: str = "cpu") -> FovealModel:
    """A shipped model by name, or one that `sonoloop train fovea` wrote, by its path."""
    if str(source) in MODELS or not Path(source).suffix:
        kind = lookup("model", str(source), MODELS)
        file = read_model(None, kind.kind)
    else:
        file = read_model(source)
        kind = lookup("foveal model", file.kind.removeprefix("fovea-"), MODELS)
    try:  # one fixation on a black image tries every weight, and the device
        model = kind(file, device)
        black = np.zeros((1, model.pyramid.levels + 1, 3), np.float32)
        model.look(model.ignorance(1), model.routes[len(model.classes), :1], black)
    except InputError:
        raise
    except (LookupError, ValueError, TypeError) as error:
        raise InputError(f"the weights in {source} do not fit a {kind.kind} model") from error
    return model


@dataclass(frozen=True)
class ClassBelief:
    """What the agent believes of an image.

    Attributes:
        mean: (class,), the probability of each of `model.classes`.
        label: The likeliest class. It is "none of these" for an image unlike every class.
        compression: 1 - Haar coefficients read / pixels in the image.
    """

    mean: np.ndarray
    label: str
    compression: float
    model: FovealModel = field(repr=False)
    known: Knowledge = field(repr=False)

    @property
    def declined(self) -> bool:
        """Whether the answer is "none of these"."""
        return self.label == NONE

    @property
    def std(self) -> np.ndarray:
        """(class,): the deviation of a one-hot class."""
        return np.sqrt(self.mean * (1 - self.mean))

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """One-hot classes, (n, class)."""
        return np.random.default_rng(seed).multinomial(1, self.mean, n)

    @property
    def seen(self) -> np.ndarray:
        """The image (row, column) that the read coefficients alone give, in [0, 1]."""
        return (self.model.pyramid.inverse(self.known.values)[0] / 255).clip(0, 1)


class FovealAgent:
    """Names an image's class from a few fixations, which it chooses.

    Args:
        model: "learned", "cnn", "gaussian", "faulty", or the path of a trained one.
        policy: A name or a `Policy`; by default, the model's own.
        threshold: It stops below this entropy, in nats; by default, the model's own.
        seed: The same seed gives the same random policy.
        device: "cpu", or a PyTorch device such as "cuda".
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
        self._asked: np.ndarray | None = None

    def act(self) -> tuple[int, int] | None:
        """The next fixation (row, column) on the grid of 2x2 cells, or None once it is sure."""
        if self._asked is None:
            if self._known.visited.any() and not undecided(self.model, self._known, self.threshold):
                return None
            self._asked = choose(self.policy, self.model, self._known, self._rng)
        return divmod(int(self._asked[0]), self.model.pyramid.side)

    def perceive(self, triplets: ArrayLike) -> ClassBelief:
        """Takes the fixation's Haar coefficients (levels + 1, 3), in 8-bit grey levels."""
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each fixation")
        values, pyramid = np.array(triplets, np.float32), self.model.pyramid
        if values.shape != (pyramid.levels + 1, 3) or not np.isfinite(values).all():
            raise InputError(f"the model needs the finite triplets of an image of {pyramid.shape}")
        known = self._known = self.model.look(self._known, self._asked, values[None])
        self._asked = None
        chances = np.exp(normalise(known.logits[0].astype(float)))
        saved = pyramid.compression(int(known.read.sum()))
        label, own = self.model.classes[chances.argmax()], known.select(np.array([0]))
        return ClassBelief(chances, label, saved, self.model, own)
