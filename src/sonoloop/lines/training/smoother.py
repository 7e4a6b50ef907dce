"""How the smoother is trained: on the beliefs that a filter forms in the closed loop."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.lines.models.smoother import Smoother
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.smoother import SmootherNetwork
from sonoloop.lines.review import review
from sonoloop.lines.training.filter import closed_loop_losses, log_crps, log_error, spread_loss
from sonoloop.lines.training.rollouts import Rollout
from sonoloop.lines.training.validation import SHAPE, Validation, beliefs_of, scores
from sonoloop.training.fit import Job

FRAMES = 8  # that the backward pass runs over
LAGS = (1, 2, 4, 5, 6)  # the frames that are learned on, counted from the last
ALONE_CHANCE = 0.03  # that a frame has none before it, as the first of a loop
RATE = 4e-3


def smoother_loss(fixed: NeuralFilter, network: SmootherNetwork, rollout: Rollout) -> Tensor:
    live = rollout.estimate
    _, batch, depth, width = live.mean.shape
    state = fixed.start(live.mean[0])[0]
    backward: list[Any] = []
    for measured in reversed(rollout.measured):
        state, estimate = fixed(state, *measured)
        backward.insert(0, torch.stack(estimate[:2], 1)[..., :depth, :width])
    passes = torch.stack([torch.stack(live[:2], 2), torch.stack(backward)], 3)
    times, triples = [FRAMES - 1 - lag for lag in LAGS], []
    for time in times:
        alone = torch.rand(batch, 1, 1, 1, 1, device=passes.device) < ALONE_CHANCE
        before = torch.where(alone, passes[time], passes[max(time - 1, 0)])
        triples.append(torch.stack([before, passes[time], passes[time + 1]], 3))
    mean, std = network(*torch.cat(triples).unbind(1))
    target = [torch.cat([x[time] for time in times]) for x in (rollout.truth, rollout.weight)]
    spread = 0.4 * log_crps(mean, std, *target) + 0.1 * spread_loss(mean, std.square(), *target)
    return log_error(mean, *target) + spread


def smoother_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
    line_filter: Path | None,
) -> Job[SmootherNetwork]:
    """Trains behind the filter in the file `line_filter`, or the shipped one."""
    validation, model = Validation(held_out), NeuralModel(line_filter)
    stored = [
        [(b.lines, f[:, b.lines]) for b, f in zip(beliefs_of(model, loop), loop, strict=True)]
        for loop in validation.loops
    ]

    def losses(network: SmootherNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        fixed = NeuralFilter.load(line_filter, network.device)
        loss = partial(smoother_loss, fixed)
        return closed_loop_losses(network, loss, train, others, FRAMES, rng, fixed)

    def validate(network: SmootherNetwork) -> dict[str, float]:
        model.smoother = Smoother(validation.file_of(network))
        mean, std = np.hstack([review(measured, SHAPE, model=model) for measured in stored])
        return scores(mean, std, np.concatenate(validation.loops))

    return Job(SmootherNetwork.for_training(start), losses, validate, RATE / (3 if start else 1))
