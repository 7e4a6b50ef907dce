"""Closed-loop training episodes: the filter's own forecasts choose the lines that it learns on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.choosing import policies
from sonoloop.lines.models.recurrent import forecast_of
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.kalman import Estimate, KalmanFilter
from sonoloop.lines.training.clips import clip

BATCH = 3
LANES = 12  # batches of episodes that take turns, so that successive steps see different hearts
SHAPES = {(112, 112): 0.85, (80, 64): 0.05, (64, 224): 0.07, (176, 80): 0.03}
SHARES = {
    1 / 16: 0.52,
    1 / 56: 0.05,
    1 / 28: 0.22,
    1 / 11: 0.07,
    1 / 8: 0.08,
    1 / 4: 0.04,
    0.6: 0.02,
}
MIXTURE = {
    policies.information: 0.65,
    policies.golden: 0.18,
    policies.random: 0.13,
    policies.equispaced: 0.04,
}
FOCUS_CHANCE = 0.2  # of an episode whose information policy serves a task, in two bands of lines
LONG_CHANCE = 0.04  # of an episode that outlasts its clips, which then play backwards
CUT_CHANCE = 0.004  # a frame, of a jump to another recording


class Frame(NamedTuple):
    truth: Tensor  # (batch, depth, line)
    lines: Tensor  # (batch, k)
    before: Estimate  # the previous frame's estimate, which predicted this one
    after: Estimate
    state: Any


def _pick(chances: dict[Any, float], rng: np.random.Generator) -> Any:
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def _detach(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else type(value)(*map(_detach, value))


def _focus(width: int, rng: np.random.Generator) -> np.ndarray | None:
    if rng.random() > FOCUS_CHANCE:
        return None
    centres, spreads = rng.uniform(0.2, 0.85, (2, 1)), rng.uniform(0.04, 0.15, (2, 1))
    bands = np.exp(-0.5 * ((np.linspace(0, 1, width) - centres) / spreads) ** 2)
    return np.sqrt(0.01 + bands.sum(0))[None].astype(np.float32)


def _lane(
    network: KalmanFilter | NeuralFilter,
    recordings: Sequence[Recording],
    unroll: int,
    rng: np.random.Generator,
) -> Iterator[list[Frame]]:
    while True:
        shape = _pick(SHAPES, rng)
        usual = max(1, round(shape[1] * _pick(SHARES, rng)))
        wander = 0.4 * (rng.random() < 0.15)  # in some episodes the budget changes every frame
        clips = [clip(recordings, shape, rng) for _ in range(BATCH)]
        rules = [(_pick(MIXTURE, rng), _focus(shape[1], rng)) for _ in range(BATCH)]
        state: Any
        state, estimate = network.start(BATCH, shape)
        frames = []
        length = rng.integers(16, 56 if rng.random() > LONG_CHANCE else 240)
        for time in range(unroll * -(-length // unroll)):
            clips = [
                c if rng.random() > CUT_CHANCE else clip(recordings, shape, rng) for c in clips
            ]
            truth = torch.stack([next(c) for c in clips]).to(network.device)
            budget = int(np.clip(round(usual * rng.lognormal(0, wander)), 1, shape[1]))
            chosen = [
                rule(replace(forecast_of(estimate, time, i), focus=focus), budget, rng)
                for i, (rule, focus) in enumerate(rules)
            ]
            lines = torch.from_numpy(np.stack(chosen)).to(network.device)
            columns = truth.gather(2, lines[:, None].expand(-1, shape[0], -1))
            before = estimate
            state, estimate = network(state, lines, columns)
            frames.append(Frame(truth, lines, before, estimate, state))
            if len(frames) == unroll:
                state, estimate = _detach(state), _detach(estimate)
                yield frames
                frames = []


def rollouts(
    network: KalmanFilter | NeuralFilter,
    recordings: Sequence[Recording],
    unroll: int,
    rng: np.random.Generator,
) -> Iterator[list[Frame]]:
    """Yields `unroll` frames at a time. Gradients stop between yields; the state carries on."""
    for lane in cycle([_lane(network, recordings, unroll, rng) for _ in range(LANES)]):
        yield next(lane)
