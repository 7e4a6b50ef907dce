"""The linear Gaussian model of a cine loop, which the Kalman filter inverts exactly.

Each depth row is a constant level, plus a nearly static and a fast first-order autoregressive
vector over the lines. The covariances depend only on the distance between lines, as a share of
the image's width, so one fit serves any shape and knows nothing of anatomy.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.inference import kalman
from sonoloop.networks.weights import Stored

LENGTHS = (1e-4, 0.008, 0.016, 0.032, 0.064, 0.128, 0.256, 1.0)  # of the Gaussian kernels
NOISE = 1e-6  # variance of a measurement: about that of rounding to 8 bits
SCALE_MEMORY = 0.8
SMALLEST_SCALE = 1e-3


class Estimate(NamedTuple):
    """What a filter knows after a frame. Images are (batch, depth, line)."""

    mean: Tensor
    variance: Tensor
    next_mean: Tensor
    next_variance: Tensor
    next_covariance: Tensor  # (batch, line, line): the Kalman filter's, whatever the image


class Prior(NamedTuple):
    """The model's matrices for one width. The state is the slow vector, then the fast one."""

    decay: Tensor
    noise: Tensor


class KalmanState(NamedTuple):
    prior: Prior
    predicted: kalman.Gaussian
    scale: Tensor  # (batch, depth, 1): how much each row varies, relative to the model


def selection(lines: Tensor, width: int) -> Tensor:
    """The subsampling matrix of eq. 31, (batch, k, width), for indices (batch, k)."""
    return (lines[..., None] == torch.arange(width, device=lines.device)).float()


def paste(image: Tensor, lines: Tensor, columns: Tensor) -> Tensor:
    """Replaces `lines` (batch, k) of `image` by `columns` (batch, depth, k)."""
    return image.scatter(-1, lines[:, None].expand_as(columns), columns)


def both_parts(x: Tensor, dim: int = -1) -> Tensor:
    slow, fast = x.chunk(2, dim)
    return slow + fast


class KalmanFilter(Stored):
    kind = "kalman"

    def __init__(self) -> None:
        super().__init__()
        self.log_power = nn.Parameter(torch.full((2, len(LENGTHS)), -6.5))
        self.memory = nn.Parameter(torch.tensor([4.5, 1.0]))  # logits of the two decays
        self.level = nn.Parameter(torch.tensor(0.15))

    def start(self, batch: int, shape: tuple[int, int]) -> tuple[KalmanState, Estimate]:
        """The state, and the estimate, before any measurement."""
        depth, width = shape
        position = torch.linspace(0, 1, width, device=self.device)
        distance = position[:, None, None] / position.new_tensor(LENGTHS)
        # Far tails are cut, since denormal numbers would slow every later product.
        profile = torch.exp(-0.5 * distance.clamp(max=6) ** 2)[:, 0] @ self.log_power.exp().T
        index = torch.arange(width, device=self.device)
        stationary = torch.block_diag(*profile.T[:, (index[:, None] - index).abs()])
        decay = self.memory.sigmoid().repeat_interleave(width)
        prior = Prior(decay, stationary * (1 - torch.outer(decay, decay)))
        zero = decay.new_zeros(batch, depth, 2 * width)
        gaussian = kalman.Gaussian(zero, stationary.expand(batch, -1, -1))
        state = KalmanState(prior, gaussian, decay.new_ones(batch, depth, 1))
        return state, self._estimate(gaussian, state)

    def advance(
        self, state: KalmanState, pick: Tensor, columns: Tensor, whiten: Tensor | None = None
    ) -> tuple[KalmanState, kalman.Update]:
        """Conditions on `columns` (batch, depth, k) at `pick`, and predicts the next frame."""
        both = torch.cat([pick, pick], -1)
        update = kalman.update(state.predicted, both, columns - self.level, NOISE, whiten)
        return state._replace(predicted=kalman.predict(update.posterior, *state.prior)), update

    def forward(
        self, state: KalmanState, lines: Tensor, columns: Tensor
    ) -> tuple[KalmanState, Estimate]:
        pick = selection(lines, len(state.prior.decay) // 2)
        state, update = self.advance(state, pick, columns)
        if lines.numel():
            # A row's variance cancels in the gain, so it can be estimated beside the filter.
            seen = update.surprise.square().mean(-1)[:, None]
            seen = F.avg_pool1d(seen, 5, 1, 2, count_include_pad=False).mT + SMALLEST_SCALE
            state = state._replace(scale=seen.lerp(state.scale, SCALE_MEMORY))
        estimate = self._estimate(update.posterior, state)
        return state, estimate._replace(mean=paste(estimate.mean, lines, columns))

    def _estimate(self, posterior: kalman.Gaussian, state: KalmanState) -> Estimate:
        now, then = (line_covariance(g) for g in (posterior, state.predicted))
        return Estimate(
            (both_parts(posterior.mean) + self.level).clamp(0, 1),
            state.scale * line_variance(now),
            (both_parts(state.predicted.mean) + self.level).clamp(0, 1),
            state.scale * line_variance(then),
            then,
        )


def line_covariance(gaussian: kalman.Gaussian) -> Tensor:
    """The covariance between lines of the image, (batch, line, line)."""
    return both_parts(both_parts(gaussian.covariance, -2))


def line_variance(covariance: Tensor) -> Tensor:
    """The diagonal as (batch, 1, line)."""
    return covariance.diagonal(dim1=-2, dim2=-1)[:, None].clamp(min=NOISE)
