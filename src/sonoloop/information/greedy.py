"""Greedy experimental design for jointly Gaussian candidates."""

from collections.abc import Sequence

import numpy as np

JITTER = 1e-4  # of the mean variance: a candidate that is already known must not look useful


def reduce_variance(
    covariance: np.ndarray, weight: np.ndarray, count: int, given: Sequence[int] = ()
) -> np.ndarray:
    """Picks `count` distinct indices, each conditioned on the earlier ones.

    Each pick j maximises sum_i weight_i K_ij^2 / K_jj, the weighted variance that measuring j
    removes. `covariance` is K (n, n); `weight` is (n,). The first picks are `given`.
    """
    left = np.array(covariance, np.float32)
    weight = np.asarray(weight, np.float32)
    jitter = JITTER * left.diagonal().mean() + np.finfo(np.float32).tiny
    picks = np.empty(count, np.intp)
    scratch = np.empty_like(left)
    for n in range(count):
        own = np.maximum(left.diagonal(), 0) + jitter
        if n < len(given):
            j = picks[n] = given[n]
        else:
            # einsum keeps BLAS threads asleep; awake, they fight PyTorch's for the cores.
            gain = np.einsum("ji,i->j", np.square(left, out=scratch), weight) / own
            gain[picks[:n]] = -np.inf
            j = picks[n] = int(gain.argmax())
        left -= np.einsum("i,j->ij", left[j], left[j] / own[j], out=scratch)
    return picks
