"""How the neural filter is trained and validated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from sonoloop.files.collection import Recording
from sonoloop.lines.networks.filter import NeuralFilter
from sonoloop.lines.training.clips import Footage
from sonoloop.lines.training.lanes import Lane, lane_losses
from sonoloop.lines.training.rollouts import ClosedLoop, Rollout, Scanner
from sonoloop.lines.training.validation import Validation
from sonoloop.networks.weights import Stored
from sonoloop.training.fit import Job

N = TypeVar("N", bound=Stored)

SCANNERS = {  # and the share of steps that each takes part in, at 3 scanners a step
    Scanner(): 1.0,
    Scanner(noisy=0.3): 0.55,
    Scanner(budgets=(4,)): 0.25,
    Scanner(group=4, noisy=0.25): 0.45,
    Scanner(budgets=(12, 5, 2, 9)): 0.22,
    Scanner(budgets=(14, 14, 14, 28)): 0.1,
    Scanner(budgets=(0, 7, 0, 0), group=4, noisy=1.0): 0.15,
    Scanner(budgets=(14,), shape=(64, 224)): 0.08,
    Scanner(budgets=(2, 3, 4), group=2, shape=(90, 56)): 0.1,
    Scanner(budgets=(8,), shape=(256, 128), noisy=0.5): 0.1,
}
# A filter that has learned to keep a mass needs few reminders, so fine-tuning shows it fewer, and
# more of the usual budget, with and without noise.
FINE_TUNING_SCANNERS = {
    replace(scanner, masses=0.06): 0.6 * share for scanner, share in SCANNERS.items()
} | {Scanner(noisy=0.5, masses=0.06): 1.2, Scanner(noisy=0.6, masses=0.06): 1.2}
UNROLL = 4  # frames that a gradient flows back through
BATCH = {"cpu": (1, 8), "cuda": (3, 16)}  # scanners in a step, and episodes on each
RATE = 6e-3  # for a GPU's batch
FINE_TUNING_RATE = 3e-4  # or it forgets too much
EASY = 6e-5  # a squared error (42 dB) below which a frame has little more to teach
ROUNDING = 1e-6  # the variance of rounding to 8 bits
TAILS = 30.0  # Student's degrees of freedom: nearly Gaussian, but a cut cannot swamp a step
GROSS_ERROR, GROSS_DEVIATIONS, GROSS_COST = 0.12, 3.3, 50.0  # a miss that the belief must own to


def log_error(image: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """PSNR, up to sign and scale."""
    return ((weight * (image - truth).square()).mean((-2, -1)) + EASY).log().mean()


def spread_loss(mean: Tensor, variance: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """The negative log-likelihood, and a cost for sure but large errors. It trains the variance."""
    squared, variance = (mean.detach() - truth).square(), variance + ROUNDING
    ratio = squared / variance
    gross = (ratio / GROSS_DEVIATIONS**2).clamp(min=1).log() * (squared > GROSS_ERROR**2)
    return (
        weight.clamp(max=1)
        * (variance.log() + TAILS * (ratio / TAILS).log1p() + GROSS_COST * gross)
    ).mean()


def log_crps(mean: Tensor, std: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """The continuous ranked probability score of a logistic belief, which is near a Gaussian's.

    Squared errors alone would leave a grey veil over what is nearly always black.
    """
    scale, miss = 0.58 * std + ROUNDING**0.5, (mean - truth).abs()
    crps = miss + scale * (2 * F.softplus(-miss / scale) - 1)
    return ((weight * crps).mean((-2, -1)) + 0.5 * EASY**0.5).log().mean()


def filter_loss(network: NeuralFilter, rollout: Rollout) -> Tensor:
    truth, weight, estimate, _ = rollout
    now, then = (truth[:-1], weight[:-1]), (truth[1:], weight[1:])
    return (
        log_error(estimate.mean, *now)
        + 0.4 * log_crps(estimate.mean, estimate.std, *now)
        + 0.05 * log_error(estimate.forecast_mean, *then)
        + 0.1 * spread_loss(estimate.mean, estimate.std.square(), *now)
        + 0.03 * spread_loss(estimate.forecast_mean, estimate.forecast_variance, *then)
    )


def closed_loop_losses(
    network: N,
    loss: Callable[[N, Rollout], Tensor],
    train: Sequence[Recording],
    others: Sequence[Recording],
    frames: int,
    rng: np.random.Generator,
    fixed: NeuralFilter | None = None,
    new: bool = False,
) -> Iterator[Tensor]:
    """`loss` on rollouts of `frames`, without end. The filter is `fixed`, or else `network`.

    Only a `new` filter learns on `SCANNERS`, and all else on `FINE_TUNING_SCANNERS`.
    """

    def filter_of(network: N) -> NeuralFilter:
        return fixed or cast(NeuralFilter, network)

    def advance(loop: ClosedLoop, network: N, carried: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        carried, rollout = loop.advance(filter_of(network), carried)
        return carried, loss(network, rollout)

    footage, lanes = Footage(train, others, network.device), []
    scanners = SCANNERS if new else FINE_TUNING_SCANNERS
    at_once, episodes = BATCH.get(network.device.type, BATCH["cpu"])
    scale = at_once / sum(scanners.values())
    for scanner, share in scanners.items():
        loop = ClosedLoop(scanner, footage, episodes, frames)
        lanes.append(Lane(partial(advance, loop), loop.start(filter_of(network)), scale * share))
    return lane_losses(network, lanes, rng)


def filter_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
) -> Job[NeuralFilter]:
    """Trains the filter in the closed loop, new or from the weights `start`."""

    def losses(network: NeuralFilter, rng: np.random.Generator) -> Iterator[Tensor]:
        return closed_loop_losses(network, filter_loss, train, others, UNROLL, rng, new=not start)

    rate = RATE if start is None else FINE_TUNING_RATE
    return Job(NeuralFilter.for_training(start), losses, Validation(held_out).of_filter, rate)
