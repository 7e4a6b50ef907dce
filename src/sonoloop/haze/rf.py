"""The paper's method: tissue and haze in beamformed RF, sampled jointly under two priors."""

from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, signal

from sonoloop.acoustics.compression import log_compress
from sonoloop.errors import InputError, require_torch
from sonoloop.files.pixels import check_size
from sonoloop.haze.estimator import check_strength

if TYPE_CHECKING:
    from sonoloop.haze.rf_priors import RFPriors

CARRIER = 0.25  # cycles a sample, to which every recording is resampled
PEAK = 99.9  # the percentile of |RF| that is scaled to 1
RANGE = 60.0  # dB shown of a log envelope
STEPS = 20  # of the sampler
NEIGHBOURHOOD = 12, 4  # samples and lines over which a power is local
# The next four were set on RF simulated from training patients, and on two real frames.
ALONE_QUANTILE = 0.92  # a twelfth of a frame must be haze alone for it to be trusted
MOST_TRUST = 0.9  # share of the sampled haze that is ever removed
WIDENING = 20  # times the harmless share, which is added where haze is seen alone
FAINT = 1.5  # times the harmless share: there the guess and the samples count alike
RINGING = 12  # samples at either end of a line that filters distort
SHORTEST = 32  # samples of a line


def log_envelope(rf: np.ndarray, peak: float | None = None) -> np.ndarray:
    """B-mode in [0, 1] of `rf` (..., sample, line), with `peak` as white."""
    envelope = abs(signal.hilbert(rf, axis=-2))
    return log_compress((envelope / (peak or np.percentile(envelope, PEAK) or 1)) ** 2, RANGE)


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


def checked_rf(rf: ArrayLike) -> np.ndarray:
    values = np.asarray(rf)
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiu":
        raise InputError(f"RF must be real, ([time,] sample, line), not {values.shape}")
    check_size(*(1, *values.shape)[-3:])
    if values.shape[-2] < SHORTEST or not np.isfinite(values).all():
        raise InputError(f"RF must be finite, with at least {SHORTEST} samples a line")
    return values.astype(np.float32)


def load_priors(model: "str | Path | RFPriors | None", device: str) -> "RFPriors":
    """The priors in the file `model`, or the shipped ones."""
    require_torch("dehazing RF")
    from sonoloop.haze.rf_priors import RFPriors

    return model if isinstance(model, RFPriors) else RFPriors.load(model, device)


def dehaze_rf(
    rf: ArrayLike,
    strength: float = 1.0,
    *,
    steps: int = STEPS,
    model: "str | Path | RFPriors | None" = None,
    seed: int | None = 0,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Splits `rf`, (sample, line) or (time, sample, line), into tissue and haze that sum to it.

    `strength` is the paper's gamma, in y = x + gamma h. At 0 the tissue is `rf` itself.
    """
    values = checked_rf(rf)
    haze = np.zeros_like(values)
    if check_strength(strength):
        priors = load_priors(model, device)
        rng = np.random.default_rng(seed)
        frames = (x.reshape(-1, *values.shape[-2:]) for x in (values, haze))
        for frame, result in zip(*frames, strict=True):
            standard, ratio = standardise(frame)
            if peak := np.percentile(abs(standard), PEAK):
                scaled = standard / peak
                guess, sampled = priors.find_haze(scaled, strength, steps, rng)
                whole = max(strength, 1)  # above 1, those two are only this part of the haze
                found = _weigh(whole * guess, whole * sampled, scaled, priors.harmless_share)
                found *= peak * min(strength, 1)
                result[:] = signal.resample_poly(found, ratio.denominator, ratio.numerator)[
                    : len(frame)
                ]
    return values - haze, haze


def _weigh(
    guess: np.ndarray, sampled: np.ndarray, frame: np.ndarray, harmless_share: float
) -> np.ndarray:
    """The haze to remove from `frame`, given the first guess at it and the mean of its samples.

    Tissue that the priors have not seen can look like haze. So more than `harmless_share` of the
    frame's power is removed only as far as some part of it, such as a cavity, shows haze alone.
    """
    found, whole = (ndimage.gaussian_filter(x * x, NEIGHBOURHOOD) for x in (sampled, frame))
    alone = min(float(np.quantile(found / (whole + 1e-12), ALONE_QUANTILE)) ** 2, MOST_TRUST)
    share = float(np.mean(guess**2) / np.mean(frame**2)) + 1e-12
    harmless = min(harmless_share * (1 + WIDENING * alone) / share, 1) ** 2
    # Sampling adds a little haze of its own, so where there is hardly any, the guess is better.
    of_guess = FAINT * harmless_share / (FAINT * harmless_share + share)
    trust = max(alone, MOST_TRUST * harmless)
    return of_guess * harmless * guess + (1 - of_guess) * trust * sampled
