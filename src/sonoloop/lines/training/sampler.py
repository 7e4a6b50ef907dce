"""How the sampler is trained: on the beliefs that a filter forms in the closed loop."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.files.collection import Recording
from sonoloop.lines.models.neural import NeuralModel
from sonoloop.lines.models.sampler import NOISES, Sampler
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.networks.sampler import SamplerNetwork, border_normal
from sonoloop.lines.training.filter import closed_loop_losses
from sonoloop.lines.training.rollouts import Rollout
from sonoloop.lines.training.validation import Validation, beliefs_of
from sonoloop.training.fit import Job

COLOUR = 0.03  # the loss for each dB of error in the spectrum
FRAMES = 2  # of each episode in a step
RATE = 3e-3


def sample_crps(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score, unbiased, of two or more `samples` (n, ...)."""
    n = len(samples)
    rank = (2 * np.arange(n) - n + 1) / (n * (n - 1))
    return np.asarray(abs(samples - truth).mean(0) - np.tensordot(rank, np.sort(samples, 0), 1))


def lateral_octaves(frames: np.ndarray | Tensor) -> Tensor:
    """Mean power across the lines, in dB, at 1, 2-3, 4-7, ... cycles a width."""
    x = torch.as_tensor(frames)
    width = x.shape[-1]
    tapered = (x - x.mean(-1, keepdim=True)) * torch.hann_window(width, False, device=x.device)
    power = torch.view_as_real(torch.fft.rfft(tapered)).square().sum(-1).flatten(0, -2).mean(0)
    octaves = [power[2**n : 2 ** (n + 1)].sum() for n in range((width // 2).bit_length())]
    return 10 * (torch.stack(octaves) + 1e-12).log10()


def _views(image: Tensor, normal: Tensor) -> list[Tensor]:
    """The pixels, and differences and averages that reveal their joint structure.

    `normal` points across the mean's borders. A sample that changes along them looks ragged.
    """
    across, down = image.diff(dim=-1), image.diff(dim=-2)
    coarse = F.avg_pool2d(image, (2, 3))
    fine = [across.diff(dim=-1), across.diff(dim=-2), down.diff(dim=-2)]
    along = []
    for step in (1, 2):
        inside, ahead, behind = slice(step, -step), slice(2 * step, None), slice(-2 * step)
        deeper = image[..., ahead, inside] - image[..., behind, inside]
        further = image[..., inside, ahead] - image[..., inside, behind]
        along.append(
            normal[:, :1, inside, inside] * further - normal[:, 1:, inside, inside] * deeper
        )
    wide = [coarse.diff(dim=-1), coarse.diff(dim=-2), coarse, F.avg_pool2d(coarse, 3)]
    return [image, across, down, *fine, *along, *wide]


def sampler_loss(sampler: SamplerNetwork, rollout: Rollout) -> Tensor:
    """The unbiased two-sample CRPS of each view, relative to the mean's own error in that view."""
    mean, std, truth = (x.flatten(0, 1) for x in (*rollout.estimate[:2], rollout.truth[:-1]))
    noise = torch.randn(2 * len(mean), NOISES, *mean.shape[1:], device=mean.device)
    first, second = sampler(mean.repeat(2, 1, 1), std.repeat(2, 1, 1), noise).chunk(2)
    errors = torch.stack([first - truth, second - truth, first - second, mean - truth], 1)
    scores = []
    for view in _views(errors, border_normal(mean)):
        one, other, apart, plain = view.abs().mean((2, 3)).T
        scores.append(((one + other - apart) / (2 * plain.detach() + 2e-3)).mean())
    # The finest octave holds too little power for those scores to notice an excess in it.
    colour = F.smooth_l1_loss(lateral_octaves(first), lateral_octaves(truth))
    return 0.25 * scores[0] + 0.75 * torch.stack(scores).mean() + COLOUR * colour


def sampler_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
    line_filter: Path | None,
) -> Job[SamplerNetwork]:
    """Trains behind the filter in the file `line_filter`, or the shipped one."""
    validation, model = Validation(held_out), NeuralModel(line_filter)
    loops = [loop[:20] for loop in validation.loops]
    beliefs = [belief for loop in loops for belief in beliefs_of(model, loop)[::-4]]
    truth = np.concatenate([loop[::-4] for loop in loops])

    def losses(network: SamplerNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        fixed = NeuralFilter.load(line_filter, network.device)
        return closed_loop_losses(network, sampler_loss, train, others, FRAMES, rng, fixed)

    def validate(network: SamplerNetwork) -> dict[str, float]:
        sampler, rng = Sampler(validation.file_of(network)), np.random.default_rng(0)
        drawn = np.stack([sampler.draw(b.mean, b.std, 4, rng) for b in beliefs], 1)
        spectrum = abs(lateral_octaves(drawn) - lateral_octaves(truth)).max()
        return {"crps": float(sample_crps(drawn, truth).mean()), "spectrum_db": float(spectrum)}

    def merit(figures: dict[str, float]) -> float:
        return -float(np.log(figures["crps"] + 1e-9)) - COLOUR * figures["spectrum_db"]

    return Job(
        SamplerNetwork.for_training(start), losses, validate, RATE / (2 if start else 1), merit
    )
