"""What a line agent knows about this frame and expects of the next.

Images have the agent's shape: (depth, line), or (depth, azimuth, elevation).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self
from zlib import crc32

import numpy as np

from sonoloop.errors import InputError
from sonoloop.lines.actions import Actions
from sonoloop.lines.measurement import Measurement

Draw = Callable[[int, np.random.Generator], np.ndarray]
"""(how many, a generator) -> images (n, ...). To be pickled, it must not be a closure."""


@dataclass(frozen=True)
class Forecast:
    """The next frame, before any of its lines is fired. This is all that a policy sees.

    A model gives the first five fields. The agent adds the rest.
    """

    frame: int  # its number, from 0
    mean: np.ndarray  # an image in [0, 1]
    variance: np.ndarray  # an image
    covariance: np.ndarray  # (line, line): how errors go together; larger for staler lines
    sample: Draw = field(repr=False)
    focus: np.ndarray | None = None  # an image: the task's gradient
    value_std: float | None = None  # of the task's value
    overdue: tuple[int, ...] = ()  # lines left so long that a shipped policy must fire them now
    actions: Actions = field(default=Actions((), ()))  # what can be fired
    age: np.ndarray = field(default_factory=partial(np.zeros, 0, int))  # lines fired since each

    def __post_init__(self) -> None:
        if not self.actions.lateral:
            lateral = self.mean.shape[1:]
            object.__setattr__(self, "actions", Actions(lateral, (1,) * len(lateral)))

    def _arrays(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    def copy(self) -> Self:
        """The same forecast, in arrays of its own."""
        return replace(self, **{name: x.copy() for name, x in self._arrays().items()})

    def read_only(self) -> Self:
        """Locks the arrays, which a model's state may share, and returns this forecast."""
        for array in self._arrays().values():
            array.flags.writeable = False
        return self


@dataclass(frozen=True)
class LineBelief:
    """The posterior over one frame. Images are float32, in [0, 1].

    `lines` were measured, and all else is inferred. Without noise, `mean` is the measurement on
    them, and `std` is 0.
    """

    mean: np.ndarray
    std: np.ndarray
    lines: np.ndarray
    forecast: Forecast
    draw: Draw = field(repr=False)
    likeliest: np.ndarray | None = None  # of a model that keeps samples: the one it would show
    surprise: float = 1.0  # recent squared errors over their predicted variance
    value: float | None = None  # of the agent's task, at the mean
    value_std: float | None = None
    finding: Any = None  # what else the task reports, such as why it gives no value
    measurement: Measurement | None = field(default=None, repr=False)  # as the agent took it

    @cached_property
    def _rng(self) -> np.random.Generator:
        """Seeded by the belief itself, so that sampling repeats and disturbs no other stream."""
        return np.random.default_rng([self.forecast.frame, crc32(self.mean.tobytes())])

    @property
    def measured(self) -> np.ndarray:
        """An image that is True at the pixels that were measured, and False at inferred ones."""
        mask = np.zeros(self.mean.shape, bool)
        mask.reshape(len(mask), -1)[:, self.lines] = True
        return mask

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` plausible frames, (n, *shape) in [0, 1], each equal to `mean` where `std` is 0.

        The same `seed` for successive frames keeps the speckle steady, so a video does not flicker.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of samples must be a whole number from 1, not {n!r}")
        drawn = self.draw(n, self._rng if seed is None else np.random.default_rng(seed))
        return np.where(self.std == 0, self.mean, drawn.clip(0, 1)).astype(np.float32)

    def widened(self, variance: np.ndarray) -> Self:
        """With a further error of this `variance` (an image), in `std` and in the samples alike."""
        error = gaussian_draws(np.zeros_like(variance), variance, self.forecast.covariance)
        std = np.sqrt(np.square(self.std) + variance)
        return replace(self, std=std, draw=partial(_draw_sum, self.draw, error))


def _draw_sum(one: Draw, other: Draw, n: int, rng: np.random.Generator) -> np.ndarray:
    return one(n, rng) + other(n, rng)


def gaussian_draws(mean: np.ndarray, variance: np.ndarray, covariance: np.ndarray) -> Draw:
    """Samples whose rows are independent, with the correlation of `covariance` between lines."""
    return partial(_draw_gaussian, mean, variance, covariance)


def _draw_gaussian(
    mean: np.ndarray, variance: np.ndarray, covariance: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    power, axes = np.linalg.eigh(covariance)
    factor = (axes * np.sqrt(power.clip(0))) @ axes.T  # symmetric, so it changes smoothly
    factor /= np.linalg.norm(factor, axis=1, keepdims=True) + 1e-12
    noise = rng.standard_normal((n, *mean.shape), np.float32) @ factor.T
    return (mean + np.sqrt(variance) * noise).astype(np.float32)
