"""Rules that choose which lines to fire."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonoloop.information.entropy import (
    Entropy,
    gaussian_entropy,
    information_gain,
    pixelwise_entropy,
    pixelwise_mixture_entropy,
)
from sonoloop.information.greedy import reduce_variance
from sonoloop.lines.belief import Forecast
from sonoloop.lines.choosing import Policy
from sonoloop.lines.choosing.coverage import overdue as overdue

TEMPERING, PATIENCE = 0.7, 0.7  # exponents of a line's variance and of its staleness
REACH = 0.05  # share of the width over which one line is trusted to explain another
ELSEWHERE = 0.003  # the weight of lines that a task ignores, relative to the mean
GOLDEN_STEP = (3 - 5**0.5) / 2


@lru_cache(8)
def _nearness(width: int) -> np.ndarray:
    position = np.linspace(0, 1, width, dtype=np.float32)
    return np.exp(-0.5 * ((position[:, None] - position) / REACH).clip(-5, 5) ** 2)


def _task_weight(effect: np.ndarray, staleness: np.ndarray) -> np.ndarray:
    """(line, line), from what a typical error at each pixel does to the task.

    Signs count: where neighbouring lines pull the value the same way, their errors add up, and
    where they pull against each other, what they share cancels.
    """
    depth, width = effect.shape
    effect = gaussian_filter1d(effect / (abs(effect).max() + 1e-30), depth / 112, 0)
    weight = np.einsum("di,dj->ij", effect, effect) * _nearness(width)
    weight += np.eye(width) * (ELSEWHERE * weight.diagonal().mean() + 1e-6)
    level = gaussian_filter1d(weight.diagonal(), width / 56)
    scale = np.sqrt(level ** (TEMPERING - 1) * staleness**PATIENCE)
    return np.asarray(weight * scale * scale[:, None])


def information(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """The lines that remove most of the next frame's variance, each given the earlier picks.

    Plain variance reduction is short-sighted: it returns to busy lines, whose speckle is new
    again a frame later. So the variance is tempered, and lines long unvisited count for more,
    since what they teach lasts. With a task, the variance is that of the task's value.
    """
    staleness = forecast.covariance.diagonal() / (forecast.covariance.diagonal().max() + 1e-20)
    if forecast.focus is None:
        weight = forecast.variance.sum(0) ** TEMPERING * staleness**PATIENCE
    else:
        weight = _task_weight(forecast.focus * np.sqrt(forecast.variance), staleness)
    return reduce_variance(
        forecast.covariance * _nearness(len(weight)), weight, budget, forecast.overdue
    )


def random(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform, without replacement."""
    return rng.choice(forecast.mean.shape[1], budget, replace=False)


def equispaced(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """An even comb that rolls by one line a frame."""
    width = forecast.mean.shape[1]
    return (np.arange(budget) * width // budget + forecast.frame) % width


def golden(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """An even comb whose offset advances by 0.382 of its spacing a frame."""
    width = forecast.mean.shape[1]
    offset = int((0.5 + forecast.frame * GOLDEN_STEP) % 1 * width)
    return (np.arange(budget) * width + offset) // budget


def sweep(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """A conventional scanner's order: from edge to edge, going on where the last frame ended."""
    width, group = forecast.mean.shape[1], forecast.actions.lines_each
    aims = np.minimum(np.arange(0, width, group) + group // 2, width - 1)
    age = forecast.age[aims]
    newest = age == age.min()
    ends = np.flatnonzero(newest & ~np.roll(newest, -1))
    return np.roll(aims, -1 - ends[0] if len(ends) else 0)[:budget]


@dataclass(frozen=True)
class MaxEntropy:
    """The paper's rule: the lines whose sampled futures differ most, by an entropy model.

    After each pick, what that line would explain is regressed out of the samples; otherwise the
    picks would all be neighbours. `noise` is a variance, or one for each line.
    """

    entropy: Entropy
    noise: float | np.ndarray = 0.05**2
    samples: int = 16

    def __call__(self, forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
        drawn = forecast.sample(self.samples, rng)
        left = np.ascontiguousarray((drawn - drawn.mean(0)).transpose(2, 0, 1))
        picks: list[int] = []
        for _ in range(budget):
            gain = information_gain(self.entropy, left, self.noise)
            gain[list(forecast.overdue)] = np.inf
            gain[picks] = -np.inf
            picks.append(line := int(gain.argmax()))
            shared = np.einsum("lnd,nd->l", left, left[line])
            left -= (shared / (shared[line] + 1e-12))[:, None, None] * left[line]
        return np.array(picks)


def reweighting(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """zea's rule, as a baseline: the most uncertain line, then damp the five lines around it."""
    worth = np.log1p(forecast.variance / 0.05**2).sum(0)
    picks: list[int] = []
    for n in range(budget):
        picks.append(line := (*forecast.overdue[n:], int(worth.argmax()))[0])
        distance = np.arange(len(worth)) - line
        worth *= np.where(abs(distance) <= 2, 1 - np.exp(-0.5 * distance**2), 1)
        worth[picks] = -1
    return np.array(picks)


POLICIES: dict[str, Policy] = {
    "information": information,
    "random": random,
    "equispaced": equispaced,
    "golden": golden,
    "sweep": sweep,
    "logdet": MaxEntropy(gaussian_entropy),
    "pixelwise": MaxEntropy(pixelwise_entropy),
    "mixture": MaxEntropy(pixelwise_mixture_entropy),
    "reweighting": reweighting,
}
