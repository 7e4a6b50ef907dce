"""How the diffusion prior over consecutive frames is trained."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.training.clips import Footage
from sonoloop.lines.training.validation import SHAPE
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.training.fit import Job
from sonoloop.training.priors import prior_loss, steady

DEPTH = 48  # rows of a training patch
RUNS = {"cpu": 8, "cuda": 64}  # in a batch
RATE = 3e-3


def _runs(footage: Footage, count: int, length: int) -> Tensor:
    """Runs of consecutive frames (count, length, DEPTH, line), cropped in depth."""
    frames = footage.fresh(count, length, SHAPE).transpose(0, 1)
    spare = SHAPE[0] - DEPTH
    top = torch.randint(-16, spare + 16, (count, 1, 1, 1), device=frames.device).clamp(0, spare)
    return frames.take_along_dim(top + torch.arange(DEPTH, device=frames.device)[:, None], 2)


def diffusion_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
    frames: int,
) -> Job[DenoiserNet]:
    """A new prior spans `frames`."""
    prior = DenoiserNet.for_training(start) if start else DenoiserNet(frames)
    length = prior.settings["channels"]
    unseen = _runs(Footage(held_out, [], torch.device("cpu")), 48, length)

    def losses(network: DenoiserNet, rng: np.random.Generator) -> Iterator[Tensor]:
        footage = Footage(train, others, network.device)
        while True:
            yield prior_loss(network, _runs(footage, RUNS.get(network.device.type, 8), length))

    return Job(prior, losses, lambda trained: steady(trained, unseen), RATE)
