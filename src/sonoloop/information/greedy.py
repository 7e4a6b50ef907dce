"""Greedy experimental design for jointly Gaussian candidates."""

from collections.abc import Sequence

import numpy as np

JITTER = 1e-4  # of the mean variance: a candidate that is already known must not look useful


def reduce_variance(
    covariance: np.ndarray, weight: np.ndarray, count: int, given: Sequence[int] = ()
) -> np.ndarray:
    """Picks `count` distinct indices, each conditioned on the earlier ones.

    Each pick j maximises (K W K)_jj / K_jj, which is how much measuring j lowers the trace of W K.
    `covariance` is K (n, n). `weight` is W (n, n), or its diagonal. The first picks are `given`.
    """
    left = np.asarray(covariance, np.float32)
    weight = np.asarray(weight, np.float32)
    # einsum keeps BLAS threads asleep; awake, they fight the network's for the cores.
    weighted = left * weight if weight.ndim == 1 else np.einsum("ij,jk->ik", left, weight)
    own = left.diagonal().copy()
    jitter = JITTER * own.mean() + np.finfo(np.float32).tiny
    worth = np.einsum("ij,ij->i", weighted, left)
    # Conditioning takes u u' from K, and u v' + v u' from K W K. Only their diagonals, `own` and
    # `worth`, are kept up, and the rows that a pick needs are made from the u and v so far.
    us, vs = np.zeros((2, count, len(left)), np.float32)
    picks = np.empty(count, np.intp)
    for n in range(count):
        variance = np.maximum(own, 0) + jitter
        j = picks[n] = given[n] if n < len(given) else (worth / variance).argmax()
        if n == count - 1:
            break
        scale = variance[j] ** -0.5
        u = us[n] = (left[j] - us[:, j] @ us) * scale
        row = np.einsum("ij,j->i", left, weighted[j]) - us[:, j] @ vs - vs[:, j] @ us
        v = vs[n] = (row - u * (row[j] * scale / 2)) * scale
        own -= u * u
        worth -= 2 * u * v
        worth[j] = -np.inf
    return picks
