"""Rules that choose which lines to fire."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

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
from sonoloop.lines.choosing.spacing import TEMPERING, best_places, gaps_for, line_worth

PATIENCE = 0.7  # the exponent of a line's staleness, when scanning for a task
REACH = 0.05  # share of the width over which one line is trusted to explain another
ELSEWHERE = 0.003  # the weight of lines that a task ignores, relative to the mean
GOLDEN_STEP = (3 - 5**0.5) / 2
MODEL_NOISE = 0.05**2  # a variance that the entropy policies allow even an exact measurement


@lru_cache(8)
def _nearness(width: int) -> np.ndarray:
    position = np.linspace(0, 1, width, dtype=np.float32)
    return np.exp(-0.5 * ((position[:, None] - position) / REACH).clip(-5, 5) ** 2)


def _task_weight(effect: np.ndarray, staleness: np.ndarray) -> np.ndarray:
    """(line, line), from what a typical error at each pixel does to the task.

    Signs count: where neighbouring lines pull the value the same way, their errors add up, and
    where they pull against each other, what they share cancels.
    """
    from scipy.ndimage import gaussian_filter1d  # slow to import, and only a task needs it

    depth, width = effect.shape
    effect = gaussian_filter1d(effect / (abs(effect).max() + 1e-30), depth / 112, 0)
    weight = np.einsum("di,dj->ij", effect, effect) * _nearness(width)
    weight += np.eye(width) * (ELSEWHERE * weight.diagonal().mean() + 1e-6)
    level = gaussian_filter1d(weight.diagonal(), width / 56)
    scale = np.sqrt(level ** (TEMPERING - 1) * staleness**PATIENCE)
    return np.asarray(weight * scale * scale[:, None])


def information(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """The transmits that together leave least of the next frame's variance.

    With a task, the variance is that of the task's value.
    """
    actions, width = forecast.actions, forecast.mean.shape[1]
    group = actions.lines_each
    if budget * group == width:
        return np.arange(0, width, group) + group // 2
    # Many overdue lines may lie far apart, and leave no transmit for the gap between them.
    gaps = gaps_for(width, group, budget if 2 * len(forecast.overdue) <= budget + 1 else 1)
    if forecast.focus is None:
        noise = np.float32(actions.noise**2) if actions.noise else None
        age = forecast.age.astype(np.float32) if len(forecast.age) else np.zeros(width, np.float32)
        worth = line_worth(forecast.variance[None], noise, age[None], gaps)
    else:
        staleness = forecast.covariance.diagonal() / (forecast.covariance.diagonal().max() + 1e-20)
        weight = _task_weight(forecast.focus * np.sqrt(forecast.variance), staleness)
        if group == 1:
            covariance = forecast.covariance * _nearness(width)
            return reduce_variance(covariance, weight, budget, forecast.overdue)
        worth = (weight.diagonal() * staleness).astype(np.float32)[None] + 1e-20
    forced = np.zeros((1, width), np.float32)
    for line in forecast.overdue:
        forced[0, line] = 1
    return np.asarray(best_places(worth, forced, budget, gaps)[0] + group // 2)


def random(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform, without replacement."""
    return rng.choice(forecast.mean.shape[1], budget, replace=False)


def equispaced(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """An even comb that rolls by one line, or one group, a frame."""
    width, group = forecast.mean.shape[1], forecast.actions.lines_each
    return (np.arange(budget) * width // budget + forecast.frame * group + group // 2) % width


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


def _best_free(worth: np.ndarray, picks: list[int], forecast: Forecast) -> int:
    """The next aim: at an overdue line, or else at the free group whose lines are `worth` most."""
    blocks, fired = forecast.actions.blocks, np.zeros(len(worth), bool)
    fired[blocks[picks]] = True
    if due := [line for line in forecast.overdue if not fired[line]]:
        return due[0]
    free = ~fired[blocks].any(1)
    if not free.any():  # the gaps left are too narrow, so the agent will pack the groups
        return next(line for line in range(len(worth)) if line not in picks)
    return int(np.where(free, worth[blocks].sum(1), -np.inf).argmax())


@dataclass(frozen=True)
class MaxEntropy:
    """The paper's rule: the lines whose sampled futures differ most, by an entropy model.

    After each pick, what its lines would explain is regressed out of the samples; otherwise the
    picks would all be neighbours. `noise` is a variance, or one for each line, and the agent's
    own noise adds to it.
    """

    entropy: Entropy
    noise: float | np.ndarray = MODEL_NOISE
    samples: int = 16

    def __call__(self, forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
        drawn, actions = forecast.sample(self.samples, rng), forecast.actions
        left = np.ascontiguousarray((drawn - drawn.mean(0)).transpose(2, 0, 1))
        blur = actions.noise**2 * left[0].size + 1e-12
        picks: list[int] = []
        for _ in range(budget):
            gain = information_gain(self.entropy, left, self.noise + actions.noise**2)
            picks.append(_best_free(gain, picks, forecast))
            for line in actions.blocks[picks[-1]]:
                shared = np.einsum("lnd,nd->l", left, left[line])
                left -= (shared / (shared[line] + blur))[:, None, None] * left[line]
        return np.array(picks)


def reweighting(forecast: Forecast, budget: int, rng: np.random.Generator) -> np.ndarray:
    """zea's rule, as a baseline: the most uncertain line, then damp the five lines around it."""
    worth = np.log1p(forecast.variance / (MODEL_NOISE + forecast.actions.noise**2)).sum(0)
    picks: list[int] = []
    for _ in range(budget):
        picks.append(_best_free(worth, picks, forecast))
        for line in forecast.actions.blocks[picks[-1]]:
            distance = np.arange(len(worth)) - line
            worth *= np.where(abs(distance) <= 2, 1 - np.exp(-0.5 * distance**2), 1)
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
