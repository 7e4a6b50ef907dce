"""The paper's method: tissue and haze in beamformed RF, sampled jointly under two priors."""

from collections.abc import Sequence
from fractions import Fraction
from math import log1p
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage, signal
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.files.pixels import check_size
from sonoloop.haze.bmode import check_strength
from sonoloop.inference.diffusion import ddim, diffuse, noise_levels
from sonoloop.inference.separation import joint, tiled
from sonoloop.networks.denoiser import DenoiserNet
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored

MU = 255.0
CARRIER = 0.25  # cycles a sample, to which every recording is resampled
PEAK = 99.9  # the percentile of |RF| that is scaled to 1
RANGE = 60.0  # dB shown of a log envelope
HIGHEST, LOWEST, STEPS = 0.15, 0.015, 20
FRESH = 0.65  # share of the noise that is drawn anew at each step
SAMPLES = 3  # that are averaged
NEIGHBOURHOOD = 12, 4  # samples and lines over which a power is local
MOST_TRUST = 0.9
HEADROOM = 0.1  # by which a companded part may exceed the whole
TILE, OVERLAP = 384, 32
RINGING = 12  # samples at either end of a line that filters distort
SHORTEST = 32  # samples of a line


def compand(x: Tensor) -> Tensor:
    return x.sign() * torch.log1p(MU * x.abs()) / log1p(MU)


def expand(x: Tensor) -> Tensor:
    return x.sign() * torch.expm1(x.abs() * log1p(MU)) / MU


def log_envelope(rf: np.ndarray, peak: float | None = None) -> np.ndarray:
    """B-mode in [0, 1] of `rf` (..., sample, line), with `peak` as white."""
    envelope = abs(signal.hilbert(rf, axis=-2))
    relative = envelope / (peak or np.percentile(envelope, PEAK) or 1)
    return (1 + 20 / RANGE * np.log10(relative + 1e-9)).clip(0, 1)


def standardise(rf: np.ndarray) -> tuple[np.ndarray, Fraction]:
    """`rf` (..., sample, line) in the priors' band, and by how much it was upsampled."""
    high_passed = signal.sosfiltfilt(signal.butter(2, 0.04, "high", output="sos"), rf, -2)
    # The brightest echoes are tissue's, however much haze of another frequency lies around them.
    analytic = signal.hilbert(high_passed, axis=-2)[..., RINGING:-RINGING, :]
    turn = analytic[..., 1:, :] * analytic[..., :-1, :].conj()
    centre = np.median(abs(np.angle(turn[abs(turn) >= np.percentile(abs(turn), 99.5)]))) / (
        2 * np.pi
    )
    if 0.75 * CARRIER < centre < 1.2 * CARRIER:
        return high_passed, Fraction(1)
    ratio = Fraction(max(round(centre / CARRIER * 16), 1), 16)
    return signal.resample_poly(high_passed, *ratio.as_integer_ratio(), -2), ratio


class RFPriors(Stored):
    """Denoisers of companded RF, and a first guess at the split for them to start from.

    Joint sampling hardly changes the amount of haze that it starts with, so the guess sets that.
    """

    kind = "haze-rf"

    def __init__(self, widths: Sequence[int] = (32, 48)) -> None:
        super().__init__(widths=list(widths))
        self.tissue, self.haze = (DenoiserNet(1, 4, widths, 0.0, 0.3) for _ in range(2))
        self.first = PatchNet(1, 4, 4, [*widths, widths[-1]])

    def guess(self, y: Tensor) -> Tensor:
        """Tissue and haze, stacked on a new axis 0, of `y` (batch, 1, sample, line)."""
        detail, gain = self.first(3 * y).transpose(0, 1)[:, :, None].chunk(2)
        return (0.5 + gain) * y + detail / 3


def checked_rf(rf: ArrayLike) -> np.ndarray:
    values = np.asarray(rf)
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiu":
        raise InputError(f"RF must be real, ([time,] sample, line), not {values.shape}")
    check_size(*(1, *values.shape)[-3:])
    if values.shape[-2] < SHORTEST or not np.isfinite(values).all():
        raise InputError(f"RF must be finite, with at least {SHORTEST} samples a line")
    return values.astype(np.float32)


@torch.no_grad()
def dehaze_rf(
    rf: ArrayLike,
    strength: float = 1.0,
    *,
    steps: int = STEPS,
    model: str | Path | RFPriors | None = None,
    seed: int | None = 0,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Splits `rf`, (sample, line) or (time, sample, line), into tissue and haze that sum to it.

    `strength` is the paper's gamma, in y = x + gamma h. At 0 the tissue is `rf` itself.
    """
    values = checked_rf(rf)
    haze = np.zeros_like(values)
    if check_strength(strength):
        priors = model if isinstance(model, RFPriors) else RFPriors.load(model, device)
        rng = np.random.default_rng(seed)
        frames = (x.reshape(-1, *values.shape[-2:]) for x in (values, haze))
        for frame, result in zip(*frames, strict=True):
            standard, ratio = standardise(frame)
            if peak := np.percentile(abs(standard), PEAK):
                found = peak * _sample_haze(priors, standard / peak, strength, steps, rng)
                result[:] = signal.resample_poly(found, ratio.denominator, ratio.numerator)[
                    : len(frame)
                ]
    return values - haze, haze


def _sample_haze(
    priors: RFPriors, frame: np.ndarray, strength: float, steps: int, rng: np.random.Generator
) -> np.ndarray:
    y = compand(torch.tensor(frame[None, None], dtype=torch.float32, device=priors.device))
    denoise = joint(
        tiled(priors.tissue, TILE, OVERLAP),
        tiled(priors.haze, TILE, OVERLAP),
        lambda x, h: compand(expand(x) + strength * expand(h)),
        y,
        max(1.0, float(y.abs().max())) + HEADROOM,
    )
    levels = noise_levels(steps, HIGHEST, LOWEST)
    guess = expand(priors.guess(y)[1]) / max(strength, 1)  # taking away more would add it again
    start = compand(torch.stack([expand(y) - strength * guess, guess]))
    noisy = diffuse(start.expand(-1, SAMPLES, -1, -1, -1), levels[0], rng)
    haze = expand(ddim(denoise, noisy, levels, rng, FRESH)[1]).mean(0)[0].numpy(force=True)
    return strength * _trust(max(strength, 1) * haze, frame) * haze


def _trust(haze: np.ndarray, frame: np.ndarray) -> float:
    """High if a twelfth of `frame` is haze alone. If none is, it may be tissue that looks alike."""
    found, whole = (ndimage.gaussian_filter(x * x, NEIGHBOURHOOD) for x in (haze, frame))
    return min(float(np.quantile(found / (whole + 1e-12), 0.92)) ** 2, MOST_TRUST)
