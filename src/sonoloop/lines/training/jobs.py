"""How each line model is trained and validated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.quality import gaussian_crps, lateral_octaves, sample_crps
from sonoloop.lines.evaluation.replay import averages, errors, replay
from sonoloop.lines.models import LineModel
from sonoloop.lines.models.recurrent import Recurrent
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.kalman import NOISE, KalmanFilter, paste
from sonoloop.lines.networks.sampler import Sampler, sampler_loss
from sonoloop.lines.training.clips import clip
from sonoloop.lines.training.rollouts import Frame, rollouts
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.training.fit import Job
from sonoloop.training.priors import prior_loss, steady

F = TypeVar("F", KalmanFilter, NeuralFilter)

SHAPE = (112, 112)
PRIOR_DEPTH = 48
VALIDATION_FRAMES = 60
EASY = 1e-4  # squared error (40 dB) below which a frame has little more to teach


def _log_error(image: Tensor, truth: Tensor) -> Tensor:
    """PSNR, up to sign and scale."""
    return ((image - truth).square().mean((1, 2)) + EASY).log().mean()


def _surprise(mean: Tensor, variance: Tensor, truth: Tensor) -> Tensor:
    """The Gaussian negative log-likelihood, which trains the variance alone."""
    variance = variance + NOISE
    return (variance.log() + (mean.detach() - truth).square() / variance).mean()


def _frame_loss(frame: Frame) -> Tensor:
    truth, _, before, after, _ = frame
    return (
        _log_error(after.mean, truth)
        + 0.2 * _log_error(before.next_mean, truth)
        + 0.1 * _surprise(after.mean, after.variance, truth)
        + 0.1 * _surprise(before.next_mean, before.next_variance, truth)
    )


def closed_loop_errors(model: LineModel, loops: Sequence[np.ndarray]) -> dict[str, float]:
    steps = (pair for loop in loops for pair in replay(LineAgent(SHAPE, model=model), loop))
    return averages(errors(step.belief.mean, truth) for step, truth in steps)


def filter_job(network: F, train: Sequence[Recording], held_out: Sequence[Recording]) -> Job[F]:
    """Trains the Kalman filter's 19 numbers, or the neural filter, in the closed loop."""
    unroll, rate = (4, 1.5e-3) if isinstance(network, NeuralFilter) else (20, 0.06)
    loops = [recording.lines(SHAPE, VALIDATION_FRAMES) for recording in held_out]

    def losses(network: F, rng: np.random.Generator) -> Iterator[Tensor]:
        for frames in rollouts(network, train, unroll, rng):
            yield sum(map(_frame_loss, frames[1:]), _frame_loss(frames[0])) / unroll

    return Job(network, losses, lambda trained: closed_loop_errors(Recurrent(trained), loops), rate)


def sampler_job(
    network: Sampler, train: Sequence[Recording], held_out: Sequence[Recording]
) -> Job[Sampler]:
    """Trains on the beliefs that the shipped filter forms in the closed loop."""
    loops = [recording.lines(SHAPE, 20) for recording in held_out]
    steps = [pair for loop in loops for pair in islice(replay(LineAgent(SHAPE), loop), 3, None, 8)]

    def losses(network: Sampler, rng: np.random.Generator) -> Iterator[Tensor]:
        for frames in rollouts(NeuralFilter.load(device=network.device), train, 2, rng):
            truth, lines, _, after, _ = frames[rng.integers(2)]
            std = paste(
                after.variance.sqrt(), lines, torch.zeros_like(truth[..., : lines.shape[1]])
            )
            yield sampler_loss(network, after.mean, std, truth)

    def validate(network: Sampler) -> dict[str, float]:
        rng = np.random.default_rng(0)
        truth = np.stack([frame for _, frame in steps])
        mean, std = (np.stack([getattr(s.belief, x) for s, _ in steps]) for x in ("mean", "std"))
        drawn = np.stack([network.draw(m, s, 4, rng) for m, s in zip(mean, std, strict=True)], 1)
        return {
            "crps": float(sample_crps(drawn, truth).mean()),
            "gaussian_crps": float(gaussian_crps(mean - truth, std).mean()),
            "spectrum_db": float(abs(lateral_octaves(drawn) - lateral_octaves(truth)).max()),
        }

    return Job(network, losses, validate, 3e-3)


def diffusion_job(
    network: DenoiserNet, train: Sequence[Recording], held_out: Sequence[Recording]
) -> Job[DenoiserNet]:
    """Trains the prior on runs of consecutive frames, cropped in depth."""
    length = network.settings["channels"]

    def runs(recordings: Sequence[Recording], count: int, rng: np.random.Generator) -> Tensor:
        patches = []
        for top in rng.integers(-16, SHAPE[0] - PRIOR_DEPTH + 16, count).clip(
            0, SHAPE[0] - PRIOR_DEPTH
        ):
            frames = islice(clip(recordings, SHAPE, rng, anywhere=True), length)
            patches.append(torch.stack(list(frames))[:, top : top + PRIOR_DEPTH])
        return torch.stack(patches)

    unseen = runs(held_out, 48, np.random.default_rng(0))

    def losses(network: DenoiserNet, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            yield prior_loss(network, runs(train, 8, rng))

    return Job(network, losses, lambda trained: steady(trained, unseen), 3e-3)


def line_job(
    kind: str,
    start: str | None,
    train: Sequence[Recording],
    held_out: Sequence[Recording],
    frames: int = 4,
) -> Job[Any]:
    """The job for `kind`, new or from the weights `start`. A new prior spans `frames`."""
    if kind == "diffusion":
        prior = DenoiserNet.for_training(start) if start else DenoiserNet(frames)
        return diffusion_job(prior, train, held_out)
    if kind == "sampler":
        return sampler_job(Sampler.for_training(start), train, held_out)
    if kind == "kalman":
        return filter_job(KalmanFilter.for_training(start), train, held_out)
    network = NeuralFilter.for_training(start)
    if start is None:
        network.kalman = KalmanFilter.load()
    network.kalman.requires_grad_(False)
    job = filter_job(network, train, held_out)
    return job if start is None else replace(job, rate=job.rate / 3)  # or it forgets too much
