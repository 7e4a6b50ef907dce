"""The default model: a recurrent network that steers a filter.

One pass takes the last frame's belief and the new lines, and gives this frame's mean and variance
and the next frame's. The network does not paint a frame from nothing. It sets the gains with which
the last frame is moved, is drawn to what earlier lines showed, and is corrected by what is still
unexplained on the fired lines. That keeps it sound on anatomy that it never saw.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.lines.networks.matching import Evidence, Matching, Placement, place
from sonoloop.lines.networks.recurrent import recurrent_entry_points
from sonoloop.lines.networks.trunk import CELL, Map, Maps, Trunk, add_product, banded, clip, move
from sonoloop.networks.export import EntryPoint
from sonoloop.networks.weights import Stored

FIRST_MEAN = 0.15  # about the mean of an echo picture
CONTRAST = 8.0  # brings differences between images to about unit size
USUAL_LOG_STD, LOG_STD_RANGE = -4.0, 3.5  # so a deviation lies between 0.0006 and 0.6
DARK_WIDENING, UNSURE_STD, BRIGHT = 0.48, 0.02, 0.35  # set after training, on validation loops
NOISE_REACH = 3.5  # deviations, which noise passes in one sample of 2,000
FRESHNESS_KEPT = (0.5, 0.85, 0.97)  # each frame, by three measures of how lately a line was fired
NEIGHBOURS = ((0, -1), (0, 1), (-1, 0), (1, 0), (0, -3), (0, 3), (-2, 0), (2, 0))  # (depth, line)
# How each correction spreads from a fired line at the start of training: the lines over which it
# fades, whether it changes sign across the line, its profile in depth, and its gain.
SPREADS = {
    "near": (2.0, False, (0, 0, 0, 1, 0, 0, 0), 0.5),
    "far": (16.0, False, (0, 0.1, 0.25, 0.3, 0.25, 0.1, 0), 0.5),
    "middle": (5.0, False, (0, 0, 0.2, 0.6, 0.2, 0, 0), 0.0),
    "slanted": (6.0, True, (0, -0.3, -0.5, 0, 0.5, 0.3, 0), 0.0),
}
MAPS = {
    **{f"from {offset}": Map(0.03, 0.3) for offset in NEIGHBOURS},
    **{name: Map(spread[-1], 1.0) for name, spread in SPREADS.items()},
    "to_background": Map(0.1, 0.5),
    "to_held": Map(0.0, 0.5),
    "keep_held": Map(-3.0, 3.0),  # a logit
    "trust": Map(0.0, 1.0),  # the logarithm of a factor on the prior variance of a measured pixel
    "background_rate": Map(-1.5, 1.0),  # a logit
    "relax": Map(0.1, 0.5),
    "growth": Map(0.1, 0.3),  # of the scaled log-deviation, into the next frame
    "detail": Map(0.0, 0.1, CELL),
    "log_std": Map(0.2, 0.3, CELL),  # scaled
}


class State(NamedTuple):
    """Images are (batch, depth, line), enlarged to a multiple of the trunk's coarsest cell."""

    mean: Tensor  # of the last frame
    log_std: Tensor  # of the forecast, scaled to (-1, 1)
    held: Tensor  # each line as it was at its last visit
    background: Tensor  # a slow average of the mean
    freshness: Tensor  # (batch, len(FRESHNESS_KEPT), line)
    fine: Tensor  # the trunk's memories
    coarse: Tensor


class Estimate(NamedTuple):
    """What the filter knows after a frame. Images have the state's size."""

    mean: Tensor
    std: Tensor
    forecast_mean: Tensor
    forecast_variance: Tensor


class Seen(NamedTuple):
    """The images that the network looks at."""

    mean: Tensor
    log_std: Tensor
    to_background: Tensor
    to_held: Tensor
    innovation_on_lines: Tensor
    innovation_between: Tensor


SEEN_SCALES = Seen(3.0, 3.0, CONTRAST, CONTRAST, CONTRAST, CONTRAST)  # type: ignore[arg-type]


def _std(scaled_log_std: Tensor) -> Tensor:
    return torch.exp(LOG_STD_RANGE * scaled_log_std + USUAL_LOG_STD)


def _allow_for_echoes(mean: Tensor, std: Tensor) -> Tensor:
    """Widens the deviation where the mean is dark but unsure.

    Errors there are not Gaussian: most are small, but a leaflet may swing in between two lines.
    """
    unsure = (std * (1 / UNSURE_STD) - 1).clamp(0, 1)
    return add_product(std, std * unsure, (DARK_WIDENING - mean * (DARK_WIDENING / BRIGHT)).relu())


class NeuralFilter(Stored):
    kind = "neural"
    seen_scales: Tensor
    freshness_kept: Tensor
    is_signed: Tensor

    def __init__(
        self, widths: Sequence[int] = (32, 48, 96), blocks: Sequence[int] = (1, 2, 2)
    ) -> None:
        super().__init__(widths=list(widths), blocks=list(blocks))
        self.matching = Matching(widths[0])
        self.from_images = nn.Conv2d(len(Seen._fields), widths[0], CELL, CELL)
        self.from_lines = nn.Conv1d(len(FRESHNESS_KEPT) + 3, widths[0], 3 * CELL, CELL, CELL)
        self.trunk = Trunk(widths, blocks)
        self.maps = Maps(widths[0], MAPS)
        lengths, signed, profiles, _ = zip(*SPREADS.values(), strict=True)
        self.log_fading = nn.Parameter(-torch.tensor(lengths).log())
        profile = torch.tensor(profiles)[:, None, :, None]
        self.profiles = nn.Parameter(torch.cat([profile, 0 * profile], 1))
        constants = {
            "seen_scales": SEEN_SCALES,
            "freshness_kept": FRESHNESS_KEPT,
            "is_signed": signed,
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values).float()[:, None], persistent=False)

    def start(self, blank: Tensor) -> tuple[State, Estimate]:
        """The state and the estimate before any measurement, for frames like `blank`."""
        mean = self.trunk.enlarged(blank) + FIRST_MEAN
        log_std = torch.full_like(mean, 0.6)
        freshness = torch.zeros_like(mean[:, : len(FRESHNESS_KEPT)])
        state = State(mean, log_std, mean, mean, freshness, *self.trunk.start(mean))
        return state, Estimate(mean, _std(log_std), mean, _std(log_std).square())

    def forward(
        self, state: State, lines: Tensor, columns: Tensor, noise: Tensor
    ) -> tuple[State, Estimate]:
        """One frame, from ascending `lines` (batch, k), their `columns` (batch, depth, k), and
        the variance of the columns' `noise`, which has the same shape."""
        depth, width = state.mean.shape[1:]
        rows = torch.arange(depth, device=lines.device).clamp(max=columns.shape[1] - 1)
        columns, noise = columns.index_select(1, rows), noise.index_select(1, rows)
        placement = place(lines, torch.arange(width, device=lines.device).to(columns.dtype))

        seen, evidence, reliability = self._compare(state, placement, columns, noise)
        features, fine, coarse = self.trunk(
            self._encode(state, placement, seen, evidence), state.fine, state.coarse
        )
        maps = self.maps(features)
        mean = self._correct(self._predict(seen, maps), placement, columns, reliability, maps)
        mean = clip(add_product(mean, maps["keep_held"].sigmoid(), banded(state.held) - mean))
        mean, std, on_lines = self._condition(mean.flatten(1, 2), placement, columns, noise, maps)

        # What is carried into the next frame, and the forecast of it.
        held = add_product(on_lines, 1 - placement.fired, state.held)
        freshness = torch.maximum(state.freshness * self.freshness_kept, placement.fired)
        to_background = banded(state.background - mean)
        background = add_product(banded(mean), (-maps["background_rate"]).sigmoid(), to_background)
        forecast = add_product(banded(mean), maps["relax"], to_background).clamp(0, 1)
        log_std = (maps["log_std"] + maps["growth"]).tanh().flatten(1, 2)
        variance = torch.exp(2 * LOG_STD_RANGE * log_std + 2 * USUAL_LOG_STD)
        state = State(mean, log_std, held, background.flatten(1, 2), freshness, fine, coarse)
        std = std if self.training else _allow_for_echoes(mean, std)
        return state, Estimate(mean, std, forecast.flatten(1, 2), variance)

    def _compare(
        self, state: State, placement: Placement, columns: Tensor, noise: Tensor
    ) -> tuple[Seen, Evidence, Tensor]:
        """Sets the lines against the state. The last result is 1 for an exact sample, and falls
        to 0 as its noise outgrows the forecast's variance."""
        expected = _std(placement.read(state.log_std.detach())).square()
        reliability = expected / (expected + 0.25 * noise)
        innovation = columns - placement.read(state.mean)
        evidence = Evidence(columns, innovation, columns - placement.read(state.held), noise.sqrt())
        seen = Seen(
            mean=state.mean,
            log_std=state.log_std,
            to_background=state.background - state.mean,
            to_held=state.held - state.mean,
            innovation_on_lines=innovation @ placement.pick,
            innovation_between=(innovation * reliability) @ placement.between,
        )
        return seen, evidence, reliability

    def _encode(self, state: State, placement: Placement, seen: Seen, evidence: Evidence) -> Tensor:
        """The trunk's input (batch, channel, cell, cell)."""
        along = self.matching(state.mean, placement, evidence)
        batch, channels, tall, wide = state.fine.shape
        to_cells = placement.between.reshape(batch, -1, wide, CELL).mean(3)
        matches = (along.reshape(batch, channels * tall, -1) @ to_cells).reshape(state.fine.shape)
        distance = (placement.offset.abs() * placement.between).sum(1, keepdim=True)
        side = (placement.offset.sign() * placement.between).sum(1, keepdim=True)
        history = torch.cat([state.freshness, placement.fired, (distance + 1).log() - 1, side], 1)
        weight, bias = self.from_images.parameters()
        images = F.conv2d(torch.stack(seen, 1), weight * self.seen_scales[..., None], bias, CELL)
        return images + (matches + self.from_lines(2 * history)[:, :, None] + state.fine)

    def _predict(self, seen: Seen, maps: dict[str, Tensor]) -> Tensor:
        """The last frame, moved and drawn towards the longer memories; `banded`."""
        mean = move(seen.mean, {offset: maps[f"from {offset}"] for offset in NEIGHBOURS})
        mean = add_product(mean + maps["detail"], maps["to_background"], banded(seen.to_background))
        return add_product(mean, maps["to_held"], banded(seen.to_held))

    def _correct(
        self,
        mean: Tensor,
        placement: Placement,
        columns: Tensor,
        reliability: Tensor,
        maps: dict[str, Tensor],
    ) -> Tensor:
        """Spreads sideways what the prediction leaves unexplained on the fired lines."""
        residual = (columns - placement.read(mean.flatten(1, 2))) * reliability
        # Where fired lines touch, as in a group, the slope between them carries on outwards.
        touching = (placement.read(placement.offset).abs() == 1).to(mean.dtype)
        slope = residual * touching.sum(1, keepdim=True) - residual @ touching
        profiles = F.conv2d(torch.stack([residual, slope], 1), self.profiles, padding=(3, 0))
        offset = placement.offset[:, None]
        fading = (offset.abs() * -self.log_fading.exp()[:, None, None]).clamp(min=-20).exp()
        slant = 1 + self.is_signed[..., None] * (0.3 * offset - 1)
        kernels = placement.between[:, None] * fading * slant
        for name, profile, kernel in zip(
            SPREADS, profiles.unbind(1), kernels.unbind(1), strict=True
        ):
            mean = add_product(mean, maps[name], banded(profile @ kernel))
        return mean

    def _condition(
        self,
        mean: Tensor,
        placement: Placement,
        columns: Tensor,
        noise: Tensor,
        maps: dict[str, Tensor],
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Bayes' rule for each measured pixel. Gives the mean, the deviation, and an image that
        is the mean on the fired lines and 0 elsewhere."""
        std = _std(maps["log_std"].tanh()).flatten(1, 2)
        prior = placement.read(std).square()
        trust = placement.read(maps["trust"].flatten(1, 2)).clamp(-8, 8).exp()
        cells = torch.arange(mean.shape[1], device=mean.device) // CELL
        trusted = prior.detach() * trust.index_select(1, cells)
        explained = noise / (noise + trusted) * (placement.read(mean) - columns)
        # However sure the filter was, what noise cannot explain is there: a pin in black water.
        deviation = noise.sqrt()
        reach = NOISE_REACH * deviation
        posterior = columns + explained.minimum(reach).maximum(-reach)
        posterior_std = deviation * (prior / (prior + noise)).sqrt()
        on_lines, elsewhere = posterior @ placement.pick, 1 - placement.fired
        mean = add_product(on_lines, elsewhere, mean)
        return mean, add_product(posterior_std @ placement.pick, elsewhere, std), on_lines

    def entry_points(self) -> dict[str, EntryPoint]:
        """`start` and `step`, as `lines.models.recurrent` runs them."""
        lines = torch.tensor([[3, 9, 20]]), (None, "k")
        columns, noise = ((torch.rand(1, 21, 3), (None, "depth", "k")) for _ in range(2))
        return recurrent_entry_points(
            self, torch.zeros(1, 21, 40), {"lines": lines, "columns": columns, "noise": noise}
        )
