"""The paper's perception (section 7.3): posterior samples from a prior over several frames."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonoloop.errors import InputError, lookup
from sonoloop.inference import guidance as guides
from sonoloop.inference.diffusion import SOLVERS, Denoiser, diffuse, noise_levels
from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.models.kalman import KalmanModel
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.networks.weights import own_settings

HIGHEST, LOWEST = 6.0, 0.01  # noise levels, in grey values
FIRST_FRAME_EFFORT = 3  # times the steps of a later frame
USUAL_SAMPLES = 16  # the paper's
MAX_SAMPLES, MAX_STEPS = 1024, 10_000
USUAL_SHARE = 1 / 16  # of the lines measured


def _dps(prior: Denoiser, mask: Tensor, y: Tensor, noise: float) -> Denoiser:
    """The variance is about the prior's own error at each noise level.

    DPS counts every line as independent evidence, so more lines need more of it to stay stable.
    """
    crowding = max(1.0, float(mask.mean()) / USUAL_SHARE)
    return guides.dps(
        prior, mask.mul, y, lambda sigma: noise + 0.01**2 + 0.022 * crowding * sigma**1.2
    )


def _pseudo_inverse(prior: Denoiser, mask: Tensor, y: Tensor, noise: float) -> Denoiser:
    return guides.pseudo_inverse(prior, guides.masking(mask), y, 0.2)


def _projection(prior: Denoiser, mask: Tensor, y: Tensor, noise: float) -> Denoiser:
    return guides.projection(prior, guides.masking(mask), y)


# Each takes the prior, the mask of the measured lines, their values, and their noise's variance.
GUIDES: dict[str, Callable[[Denoiser, Tensor, Tensor, float], Denoiser]] = {
    "dps": _dps,
    "pseudo-inverse": _pseudo_inverse,
    "projection": _projection,
}


def _within_greys(denoise: Denoiser) -> Denoiser:
    """Guidance can overshoot, and a picture that no prior has seen would then grow without end."""
    return lambda x, sigma: denoise(x, sigma).clamp(0, 1)


class Window(NamedTuple):
    """The last few frames."""

    frame: int
    samples: Tensor  # (sample, time, depth, line)
    measured: Tensor  # (time, depth, line), zero where not measured
    mask: Tensor  # (time, 1, line)
    rng: np.random.Generator


class DiffusionModel:
    """Keeps `samples` hypotheses, each guided by the lines of the last `frames` frames.

    Each frame starts from the previous samples, with noise of level `warm`, and takes `steps`
    steps of `solver` (sde, ddim, dpm) under `guidance` (dps, pseudo-inverse, projection).
    `frames` is at most, and by default, the number that the prior in `weights` was trained on.
    """

    keeps_samples = True  # so its beliefs have a `likeliest`

    def __init__(
        self,
        weights: str | Path | None = None,
        *,
        samples: int = USUAL_SAMPLES,
        frames: int | None = None,
        steps: int = 8,
        warm: float = 0.5,
        guidance: str = "dps",
        solver: str = "ddim",
        device: str = "cpu",
    ) -> None:
        self.prior = DenoiserNet.load(weights, device)
        longest = self.prior.settings["channels"]
        self.samples, self.steps, self.warm = samples, steps, warm
        self.frames = longest if frames is None else frames
        for name, value, low, high in (
            ("samples", samples, 2, MAX_SAMPLES),
            ("frames", self.frames, 1, longest),
            ("steps", steps, 1, MAX_STEPS),
            ("warm", warm, LOWEST, HIGHEST),
        ):
            if not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}")
        self.guide = lookup("guidance", guidance, GUIDES)
        self.solve = lookup("solver", solver, SOLVERS)

    @own_settings()
    def start(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Window, Forecast]:
        empty = torch.zeros(self.prior.settings["channels"], *shape, device=self.prior.device)
        samples = (empty + self.prior.centre).expand(self.samples, -1, -1, -1)
        # Nothing is known yet, so the Gaussian prior spreads the first lines as well as any.
        forecast = KalmanModel().start(shape, rng)[1]
        return Window(0, samples, empty, empty[:, :1], rng), forecast

    @own_settings()
    def update(
        self,
        state: Window,
        lines: np.ndarray,
        columns: np.ndarray,
        variance: np.ndarray | None = None,
    ) -> tuple[Window, LineBelief]:
        measured, mask = state.measured.roll(-1, 0), state.mask.roll(-1, 0)
        for recent in (measured, mask):
            recent[-1] = recent[: -self.frames] = 0
        measured[-1][:, lines], mask[-1][:, lines] = torch.from_numpy(columns).to(measured), 1
        noise = float(variance.mean()) if variance is not None and variance.size else 0.0
        if state.frame == 0:
            levels = noise_levels(FIRST_FRAME_EFFORT * self.steps, HIGHEST, LOWEST)
        else:
            levels = noise_levels(self.steps, self.warm, LOWEST)
        shifted = torch.cat([state.samples[:, 1:], state.samples[:, -1:]], 1)
        posterior = _within_greys(self.guide(self.prior, mask, measured, noise))
        start = diffuse(shifted, levels[0], state.rng)
        samples = self.solve(posterior, start, levels, state.rng).clamp(0, 1)
        # The prior's own reading of each sample shows how well that sample explains the lines.
        misfit = (self.prior(samples, 5 * LOWEST) * mask - measured).square().sum((1, 2, 3))
        if variance is None:
            samples = samples * (1 - mask) + measured
        window = Window(state.frame + 1, samples, measured, mask, state.rng)
        return window, _belief(window, lines, int(misfit.argmin()), variance)


def _belief(
    window: Window, lines: np.ndarray, likeliest: int, noise: np.ndarray | None
) -> LineBelief:
    frames = window.samples[:, -1].numpy(force=True).copy()
    mean = frames.mean(0)
    if noise is None:  # exactly, without the rounding of an average
        mean[:, lines] = frames[0][:, lines]
    deviations = (frames - mean).reshape(-1, mean.shape[1]) / np.float32(np.sqrt(len(frames) - 1))
    variance = np.square(deviations).reshape(frames.shape).sum(0)
    draw = partial(_kept_samples, frames)
    # As in the paper, this frame's samples stand for the next frame's.
    unit = deviations / (np.sqrt(variance.sum(0)) + 1e-6)
    covariance = np.einsum("ri,rj->ij", unit, unit)
    forecast = Forecast(window.frame, mean.copy(), variance, covariance, draw)
    return LineBelief(mean, np.sqrt(variance), lines, forecast, draw, frames[likeliest].copy())


def _kept_samples(frames: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """In random order; they repeat only when all have been used."""
    return frames[np.resize(rng.permutation(len(frames)), n)]
