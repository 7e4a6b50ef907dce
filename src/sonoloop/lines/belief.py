"""What a line agent knows about this frame and expects of the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from zlib import crc32

import numpy as np

from sonoloop.errors import InputError

Draw = Callable[[int, np.random.Generator], np.ndarray]
"""(how many, a generator) -> frames (n, depth, line)."""


@dataclass(frozen=True)
class Forecast:
    """The next frame, before any of its lines is fired. This is all that a policy sees."""

    frame: int  # its number, from 0
    mean: np.ndarray  # (depth, line)
    variance: np.ndarray  # (depth, line)
    covariance: np.ndarray  # (line, line): how errors go together; larger for staler lines
    sample: Draw = field(repr=False)
    focus: np.ndarray | None = None  # (depth, line): the task's gradient
    value_std: float | None = None  # of the task's value
    overdue: tuple[int, ...] = ()  # lines left so long that a shipped policy must fire them now


@dataclass(frozen=True)
class LineBelief:
    """The posterior over one frame. Images are float32 (depth, line), in [0, 1].

    `lines` were measured: there `mean` is the measurement and `std` is 0. All else is inferred.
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

    @cached_property
    def _rng(self) -> np.random.Generator:
        """Seeded by the belief itself, so that sampling repeats and disturbs no other stream."""
        return np.random.default_rng([self.forecast.frame, crc32(self.mean.tobytes())])

    @property
    def measured(self) -> np.ndarray:
        """True at the pixels that were measured, False at the inferred ones."""
        mask = np.zeros(self.mean.shape, bool)
        mask[:, self.lines] = True
        return mask

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """`n` plausible frames, (n, depth, line), each equal to the measurement on `lines`.

        The same `seed` for successive frames keeps the speckle steady, so a video does not flicker.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of samples must be a whole number from 1, not {n!r}")
        drawn = self.draw(n, self._rng if seed is None else np.random.default_rng(seed))
        return np.where(self.measured, self.mean, drawn.clip(0, 1)).astype(np.float32)


def gaussian_draws(mean: np.ndarray, variance: np.ndarray, covariance: np.ndarray) -> Draw:
    """Samples whose rows are independent, with the correlation of `covariance` between lines."""

    def draw(n: int, rng: np.random.Generator) -> np.ndarray:
        power, axes = np.linalg.eigh(covariance)
        factor = (axes * np.sqrt(power.clip(0))) @ axes.T  # symmetric, so it changes smoothly
        factor /= np.linalg.norm(factor, axis=1, keepdims=True) + 1e-12
        noise = rng.standard_normal((n, *mean.shape), np.float32) @ factor.T
        return (mean + np.sqrt(variance) * noise).astype(np.float32)

    return draw
