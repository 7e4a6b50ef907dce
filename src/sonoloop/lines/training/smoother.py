"""How the smoother is trained: on the beliefs that a filter forms in the closed loop."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.lines.models.smoother import Smoother
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.smoother import SmootherNetwork
from sonoloop.lines.training.filter import closed_loop_losses, log_error, spread_loss
from sonoloop.lines.training.rollouts import Rollout
from sonoloop.lines.training.validation import Validation, beliefs_of, scores
from sonoloop.training.fit import Job

FRAMES = 9  # that it runs back over, so it learns every lag up to 8
RATE = 4e-3


def smoother_loss(network: SmootherNetwork, rollout: Rollout) -> Tensor:
    live = rollout.estimate
    depth, width = live.mean.shape[2:]
    state, smoothed = network.start(live.mean[0])[0], []
    for time in reversed(range(len(live.mean))):
        state, images = network(state, live.mean[time], live.std[time])
        smoothed.append(images)
    mean, std = (torch.stack(x[:0:-1])[..., :depth, :width] for x in zip(*smoothed, strict=True))
    target = rollout.truth[:-2], rollout.weight[:-2]
    return log_error(mean, *target) + 0.1 * spread_loss(mean, std.square(), *target)


def smoother_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
    line_filter: Path | None,
) -> Job[SmootherNetwork]:
    """Trains behind the filter in the file `line_filter`, or the shipped one."""
    validation, model = Validation(held_out), NeuralModel(line_filter)
    live = [[(b.mean, b.std) for b in beliefs_of(model, loop)] for loop in validation.loops]

    def losses(network: SmootherNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        fixed = NeuralFilter.load(line_filter, network.device)
        return closed_loop_losses(network, smoother_loss, train, others, FRAMES, rng, fixed)

    def validate(network: SmootherNetwork) -> dict[str, float]:
        smoother = Smoother(validation.file_of(network))
        mean, std = np.concatenate([smoother(frames) for frames in live]).swapaxes(0, 1)
        return scores(mean, std, np.concatenate(validation.loops))

    return Job(SmootherNetwork.for_training(start), losses, validate, RATE / (6 if start else 1))
