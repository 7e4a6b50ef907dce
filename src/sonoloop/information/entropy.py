"""The paper's models of an observation's entropy, in nats (section 6.2).

`samples` is (..., n, d): n noiseless predictions of a d-dimensional observation, with any leading
axes, such as one for the candidate actions. `noise` is the variance of the white measurement
noise: a number, or an array over the leading axes where it depends on the action.
"""

from collections.abc import Callable

import numpy as np

Noise = float | np.ndarray
Entropy = Callable[[np.ndarray, Noise], np.ndarray]


def conditional_entropy(noise: Noise, dimensions: int) -> np.ndarray:
    """H(y | x), what would remain if the state were known (eq. 19)."""
    return 0.5 * dimensions * np.log(2 * np.pi * np.e * np.asarray(noise, float))


def _deviations(samples: np.ndarray, noise: Noise) -> np.ndarray:
    """About the mean, in units of the noise."""
    scale = (np.asarray(noise) ** -0.5).astype(np.result_type(samples, np.float32))
    return (samples - samples.mean(-2, keepdims=True)) * scale[..., None, None]


def gaussian_entropy(samples: np.ndarray, noise: Noise) -> np.ndarray:
    """Of the Gaussian with the sample covariance plus the noise (eq. 20)."""
    n, d = samples.shape[-2:]
    x = _deviations(samples, noise)
    # |I + X'X| = |I + XX'|, so the smaller of the covariance and the Gram matrix serves.
    product = (x @ x.mT if n < d else x.mT @ x) / np.float64(max(n - 1, 1))
    return 0.5 * np.linalg.slogdet(product + np.eye(min(n, d)))[1] + conditional_entropy(noise, d)


def pixelwise_entropy(samples: np.ndarray, noise: Noise) -> np.ndarray:
    """Eq. 20 with a diagonal covariance."""
    n, d = samples.shape[-2:]
    variance = np.square(_deviations(samples, noise)).sum(-2) / max(n - 1, 1)
    return 0.5 * np.log1p(variance).sum(-1) + conditional_entropy(noise, d)


def mixture_entropy(
    samples: np.ndarray, noise: Noise, weights: np.ndarray | None = None
) -> np.ndarray:
    """The variational approximation for a Gaussian around each sample (eq. 22, 23).

    It saturates at the entropy of `weights` (n,) once the samples lie far apart.
    """
    n, d = samples.shape[-2:]
    x = _deviations(samples, noise)
    gram = x @ x.mT
    half = 0.5 * np.einsum("...ii->...i", gram)
    overlap = np.exp((gram - half[..., None] - half[..., None, :]).clip(-60, 0))
    share = np.full(n, 1 / n, x.dtype) if weights is None else weights
    return conditional_entropy(noise, d) - np.log(overlap @ share) @ share


def pixelwise_mixture_entropy(samples: np.ndarray, noise: Noise) -> np.ndarray:
    """Eq. 23 summed over pixels. Over a whole line it would saturate, and all lines would tie."""
    return mixture_entropy(samples.mT[..., None], np.asarray(noise)[..., None]).sum(-1)


def information_gain(entropy: Entropy, samples: np.ndarray, noise: Noise) -> np.ndarray:
    """The marginal entropy less the conditional one (eq. 12)."""
    return entropy(samples, noise) - conditional_entropy(noise, samples.shape[-1])
