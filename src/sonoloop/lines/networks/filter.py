"""The default model: a recurrent network that corrects a Kalman filter.

One pass takes the last prediction and the new lines, and gives this frame's mean and variance
and the next frame's. The network never paints a frame from nothing. It moves the prediction,
mixes in the Kalman filter's estimate, and sets the gains with which what is still unexplained on
the fired lines spreads sideways. That keeps it sound on anatomy that it never saw.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.kalman import (
    Estimate,
    KalmanFilter,
    KalmanState,
    both_parts,
    line_covariance,
    paste,
    selection,
)
from sonoloop.lines.networks.matching import MATCHES, Matching
from sonoloop.networks.unet import UNet, pad_to, zeroed
from sonoloop.networks.weights import Stored

PATCH = 4  # pixels a side of the network's finest cell
BLOCK = 16  # channels that a CPU convolves at once: other widths cost as much as the next multiple
CONTRAST = 8.0  # brings differences between images to about unit size
# These scale the weights and not the images, which then costs nothing once they are compiled.
INPUT_SCALES = (4, 3, CONTRAST, CONTRAST, CONTRAST, CONTRAST, 1)
SMOOTH_STARTS = (0, 0, 0.1, 0.3, 0, 0, 0, 1, 0, 0, 0)  # of the fields at cell resolution
SHARP_STARTS, SHARP_SCALES = (0, 0, 0.1, 0.1), (1 / CONTRAST, 1 / CONTRAST, 0.3, 0.3)
TYPICAL_LOG_VARIANCE, LOG_VARIANCE_RANGE = -7.0, 7.0


class Layout(NamedTuple):
    """Constants of one image shape."""

    rows: Tensor  # (depth, 1): their positions, from -1 to 1
    lines: Tensor  # (line,)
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

    def __init__(self, widths: Sequence[int] = (32, 48, 96), memory: int = 24) -> None:
        super().__init__(widths=list(widths), memory=memory)
        self.kalman = KalmanFilter().requires_grad_(False)
        self.stem = nn.Conv2d(len(INPUT_SCALES), widths[0], PATCH, PATCH)
        self.recall = nn.Conv2d(memory + MATCHES, widths[0], 1)
        self.matching = Matching()
        self.unet = UNet(widths, inners=[BLOCK * ceil(n / 1.5 / BLOCK) for n in widths])
        self.remember = nn.Conv2d(widths[0], 2 * memory, 1)
        self.smooth = zeroed(nn.Conv2d(widths[0], len(SMOOTH_STARTS), 1))
        self.sharp = zeroed(nn.Conv2d(widths[0], len(SHARP_STARTS) * PATCH**2, 1))

    def start(self, batch: int, shape: tuple[int, int]) -> tuple[NeuralState, Estimate]:
        """The state, and the estimate, before any measurement."""
        kalman, estimate = self.kalman.start(batch, shape)
        down, across = ((2 * torch.arange(n, device=self.device) + 1) / n - 1 for n in shape)
        cells = [-(-n // PATCH) for n in shape]
        hidden = down.new_zeros(batch, *cells, self.settings["memory"]).permute(0, 3, 1, 2)
        tall, wide = (
            F.interpolate(torch.eye(n).to(down)[None], scale_factor=PATCH, mode="linear")[0]
            for n in cells
        )
        layout = Layout(
            down[:, None],
            across,
            tall[:, : shape[0]].T.contiguous(),
            wide[:, : shape[1]].contiguous(),
        )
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

        innovation = columns - predicted @ pick.transpose(1, 2)
        to_slow = slow - predicted
        to_kalman = to_slow + fast
        own = torch.arange(width, device=lines.device).expand(covariance.shape[0], 1, -1)
        variance = covariance.gather(1, own)[:, 0]
        staleness = variance / variance.mean(1, keepdim=True) - 1 - 2 * pick.sum(1)
        images = [
            predicted,
            state.doubt,
            to_kalman,
            to_slow,
            innovation @ optimal,
            innovation @ wide,
            staleness[:, None].expand_as(predicted),
        ]
        matches = state.hidden.new_zeros(predicted.shape[0], MATCHES, *state.hidden.shape[2:])
        if lines.numel():
            along = self.matching(state.last.detach(), lines, columns, layout.down / PATCH)
            matches = along.transpose(2, 3) @ (wide @ layout.across.T / PATCH)[:, None]
        features = self.unet(self.recall(torch.cat([state.hidden, matches], 1)) + self._see(images))
        candidate, gate = self.remember(features).chunk(2, 1)
        hidden = state.hidden + gate.sigmoid() * (candidate.tanh() - state.hidden)
        smooth = layout.down @ _head(self.smooth, features, SMOOTH_STARTS)
        sharp = _head(self.sharp, features, SHARP_STARTS, SHARP_SCALES)
        sharp = F.pixel_shuffle(sharp, PATCH)[..., :depth, :width]
        right, down, *fields = smooth.unbind(1)
        relax, *gains = (field @ layout.across for field in fields)
        detail, change, doubt, next_doubt = sharp.unbind(1)

        moved = _moved(predicted, right * (4 / width), down * (4 / depth), layout)
        hints = to_kalman, to_slow, state.last - predicted, _curvature(moved)
        mean = _mix(moved + detail, gains[:4], hints)
        left = columns - mean @ pick.transpose(1, 2)
        std = torch.exp(LOG_VARIANCE_RANGE / 2 * state.doubt.detach())
        spreads = (
            *(left @ kernel for kernel in (optimal, wide, narrow)),
            std * (left / (std @ pick.transpose(1, 2)) @ optimal),  # to where it was unsure
        )
        mean = _mix(mean, gains[4:], spreads)
        mean = paste(_clip(mean), lines, columns)
        predicted = _clip(mean + relax * (slow - mean) + change)
        doubt, next_doubt = doubt.tanh(), next_doubt.tanh()
        estimate = Estimate(mean, _variance(doubt), predicted, _variance(next_doubt), covariance)
        return NeuralState(kalman, layout, hidden, predicted, next_doubt, mean), estimate

    def _see(self, images: list[Tensor]) -> Tensor:
        weight, bias = self.stem.parameters()
        scaled = weight * images[0].new_tensor(INPUT_SCALES)[:, None, None]
        centred = bias - weight[:, 0].sum((1, 2))  # as if 1 were taken from the scaled prediction
        return F.conv2d(pad_to(torch.stack(images, 1), PATCH), scaled, centred, PATCH)


def _head(
    layer: nn.Conv2d, features: Tensor, starts: Sequence[float], scales: Sequence[float] = (1,)
) -> Tensor:
    """`start + scale * layer(features)`, with a start and a scale for each run of channels."""
    start, scale = (
        features.new_tensor([x for x in each for _ in range(layer.out_channels // len(each))])
        for each in (starts, scales)
    )
    weight, bias = layer.parameters()
    return F.conv2d(
        features, weight * scale[:, None, None, None], start + scale * bias
    ).contiguous()


def _kernels(lines: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Weights (batch, k, width) that fill the gaps between lines, and that touch neighbours."""
    distance = (lines[..., None] - torch.arange(width, device=lines.device)).abs().float()
    wide = (distance * (-4 * lines.shape[1] / width)).clamp(min=-30).softmax(1)
    return wide, wide * torch.exp(distance.clamp(max=30) * -0.5)


def _moved(image: Tensor, right: Tensor, down: Tensor, layout: Layout) -> Tensor:
    """Reads `image` at displacements (batch, depth, cell), never past its outermost pixels."""
    grid = [  # clamping here is quicker than grid_sample's own padding
        (shift @ layout.across + own).clamp(own.min(), own.max())
        for shift, own in ((right, layout.lines), (down, layout.rows))
    ]
    return F.grid_sample(image[:, None], torch.stack(grid, -1), align_corners=False).squeeze(1)


def _curvature(image: Tensor) -> Tensor:
    """The second difference across lines. Adding it blurs, and subtracting it sharpens."""
    edged = F.pad(image, (1, 1), "replicate")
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
