"""The default model: a recurrent network that corrects a Kalman filter.

One pass takes the last prediction and the new lines, and gives this frame's mean and variance
and the next frame's. The network never paints a frame from nothing. It moves the prediction,
mixes in the Kalman filter's estimate, and sets the gains with which what is still unexplained on
the fired lines spreads sideways. That keeps it sound on anatomy that it never saw.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.kalman import (
    Estimate,
    KalmanFilter,
    KalmanState,
    both_parts,
    line_covariance,
    paste,
    selection,
)
from sonoloop.lines.matching import Matching
from sonoloop.networks.unet import UNet, pad_to, zeroed
from sonoloop.networks.weights import Stored

PATCH = 4  # pixels a side of the network's finest cell
INPUTS, SMOOTH, SHARP = 7, 11, 4  # images in; fields out, at cell and at pixel resolution
CONTRAST = 8.0  # brings differences between images to about unit size
TYPICAL_LOG_VARIANCE, LOG_VARIANCE_RANGE = -7.0, 7.0


class Layout(NamedTuple):
    """Constants of one image shape."""

    grid: Tensor  # (1, depth, line, 2): each pixel's own position, from -1 to 1
    down: Tensor  # (depth, cells): linear interpolation from cells to pixels
    across: Tensor  # (cells, line)


class NeuralState(NamedTuple):
    kalman: KalmanState
    layout: Layout
    hidden: Tensor  # (batch, channel, depth / PATCH, line / PATCH)
    predicted: Tensor  # (batch, depth, line)
    doubt: Tensor  # the prediction's log-variance, scaled to (-1, 1)
    last: Tensor  # the last frame's mean


def _variance(doubt: Tensor) -> Tensor:
    return torch.exp(TYPICAL_LOG_VARIANCE + LOG_VARIANCE_RANGE * doubt)


class NeuralFilter(Stored):
    kind = "neural"

    def __init__(self, widths: Sequence[int] = (40, 56, 96), memory: int = 24) -> None:
        super().__init__(widths=list(widths), memory=memory)
        self.kalman = KalmanFilter().requires_grad_(False)
        self.stem = nn.Conv2d(INPUTS, widths[0], PATCH, PATCH)
        self.recall = nn.Conv2d(memory, widths[0], 1)
        self.matching = Matching(widths[0])
        self.unet = UNet(widths)
        self.remember = nn.Conv2d(widths[0], 2 * memory, 1)
        self.smooth = zeroed(nn.Conv2d(widths[0], SMOOTH, 1))
        self.sharp = zeroed(nn.Conv2d(widths[0], SHARP * PATCH**2, 1))

    def start(self, batch: int, shape: tuple[int, int]) -> tuple[NeuralState, Estimate]:
        """The state, and the estimate, before any measurement."""
        kalman, estimate = self.kalman.start(batch, shape)
        down, across = ((2 * torch.arange(n, device=self.device) + 1) / n - 1 for n in shape)
        grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), -1)[None]
        cells = [-(-n // PATCH) for n in shape]
        hidden = grid.new_zeros(batch, *cells, self.settings["memory"]).permute(0, 3, 1, 2)
        tall, wide = (
            F.interpolate(torch.eye(n).to(grid)[None], scale_factor=PATCH, mode="linear")[0]
            for n in cells
        )
        layout = Layout(grid, tall[:, : shape[0]].T.contiguous(), wide[:, : shape[1]].contiguous())
        doubt = torch.full_like(estimate.mean, 0.6)
        return NeuralState(kalman, layout, hidden, estimate.mean, doubt, estimate.mean), estimate

    def forward(
        self, state: NeuralState, lines: Tensor, columns: Tensor, whiten: Tensor | None = None
    ) -> tuple[NeuralState, Estimate]:
        """One frame, from `lines` (batch, k) and their `columns` (batch, depth, k)."""
        predicted, layout = state.predicted, state.layout
        depth, width = predicted.shape[1:]
        pick = selection(lines, width)
        kalman, update = self.kalman.advance(state.kalman, pick, columns, whiten)
        slow, fast = update.posterior.mean.chunk(2, -1)
        slow = slow + self.kalman.level
        covariance = line_covariance(kalman.predicted)
        optimal = both_parts(update.gain)
        wide, narrow = _kernels(lines, width)

        innovation = (columns - predicted @ pick.transpose(1, 2)) * CONTRAST
        to_slow = slow - predicted
        to_kalman = to_slow + fast
        variance = covariance.gather(
            1, torch.arange(width, device=lines.device).expand(lines.shape[0], 1, -1)
        )[:, 0]
        staleness = variance / variance.mean(1, keepdim=True) - 1 - 2 * pick.sum(1)
        images = [
            predicted * 4 - 1,
            state.doubt * 3,
            to_kalman * CONTRAST,
            to_slow * CONTRAST,
            innovation @ optimal,
            innovation @ wide,
            staleness[:, None].expand_as(predicted),
        ]
        stacked = pad_to(torch.stack(images, 1), PATCH)
        features = self.recall(state.hidden) + self.stem(stacked)
        if lines.numel():
            matches = self.matching(state.last.detach(), lines, columns, layout.down.T / PATCH)
            features = features + matches @ (wide @ layout.across.T / PATCH)[:, None]
        features = self.unet(features)
        candidate, gate = self.remember(features).chunk(2, 1)
        hidden = state.hidden + gate.sigmoid() * (candidate.tanh() - state.hidden)
        smooth = layout.down @ self.smooth(features).contiguous() @ layout.across
        sharp = F.pixel_shuffle(self.sharp(features).contiguous(), PATCH)[..., :depth, :width]
        right, down, relax, *gains = smooth.unbind(1)
        detail, change, doubt, next_doubt = sharp.unbind(1)

        flow = torch.stack([right * (4 / width), down * (4 / depth)], -1)
        moved = F.grid_sample(
            predicted[:, None], layout.grid + flow, padding_mode="border", align_corners=False
        )[:, 0]
        hints = to_kalman, to_slow, state.last - predicted, _curvature(moved)
        mean = _mix(moved + detail / CONTRAST, (gains[0] + 0.3, *gains[1:4]), hints)
        left = columns - mean @ pick.transpose(1, 2)
        std = torch.exp(LOG_VARIANCE_RANGE / 2 * state.doubt.detach())
        spreads = (
            *(left @ kernel for kernel in (optimal, wide, narrow)),
            std * (left / (std @ pick.transpose(1, 2)) @ optimal),  # to where it was unsure
        )
        mean = _mix(mean, (gains[4] + 1, *gains[5:]), spreads)
        mean = paste(_clip(mean), lines, columns)
        predicted = _clip(mean + (relax + 0.1) * (slow - mean) + change / CONTRAST)
        doubt, next_doubt = (torch.tanh(0.3 * x + 0.1) for x in (doubt, next_doubt))
        estimate = Estimate(mean, _variance(doubt), predicted, _variance(next_doubt), covariance)
        return NeuralState(kalman, layout, hidden, predicted, next_doubt, mean), estimate


def _kernels(lines: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Weights (batch, k, width) that fill the gaps between lines, and that touch neighbours."""
    distance = (lines[..., None] - torch.arange(width, device=lines.device)).abs().float()
    wide = (distance * (-4 * lines.shape[1] / width)).clamp(min=-30).softmax(1)
    return wide, wide * torch.exp(distance.clamp(max=30) * -0.5)


def _curvature(image: Tensor) -> Tensor:
    """The second difference across lines. Adding it blurs, and subtracting it sharpens."""
    edged = torch.cat([image[..., :1], image, image[..., -1:]], -1)
    return edged[..., 2:] + edged[..., :-2] - 2 * image


def _mix(image: Tensor, gains: Sequence[Tensor], terms: Sequence[Tensor]) -> Tensor:
    for gain, term in zip(gains, terms, strict=True):
        image = image + gain * term
    return image


def _clip(image: Tensor) -> Tensor:
    """Clips to [0, 1]. In training a little gradient passes, so that black pixels can revive."""
    clipped = image.clamp(0, 1)
    return (
        clipped.lerp(clipped.detach() + image - image.detach(), 0.1)
        if image.requires_grad
        else clipped
    )
