"""Daucé's objectives for choosing an action, over any discrete belief.

`log_q` (..., 1, z) is the belief. `log_r` (..., c, z) is the likelihood, normalised over z, of
what the action would show if the state were c. `latest` (..., 1, z) is the log-likelihood of the
last real observation. Each objective gives a loss (..., c); `expected_loss` averages it.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
Objective = Callable[[Array, Array, Array], Array]
NEGLIGIBLE = -60.0  # log-probabilities are cut here, since denormal numbers are slow


def _probability(log_q: Array) -> Array:
    return np.exp(np.maximum(log_q, NEGLIGIBLE))


def normalise(logits: Array) -> Array:
    """Log-probabilities over the last axis. Unlike SciPy's `log_softmax`, it makes no denormals."""
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(_probability(shifted).sum(-1, keepdims=True))


def entropy(log_q: Array) -> Array:
    """In nats, over the last axis."""
    return -(_probability(log_q) * np.maximum(log_q, NEGLIGIBLE)).sum(-1)


def _posterior(log_q: Array, log_r: Array) -> tuple[Array, Array]:
    """q' = normalise(q r), and the logarithm (..., c) of the normaliser."""
    odds = log_r + log_q
    best = odds.max(-1, keepdims=True)
    odds -= best
    np.exp(np.maximum(odds, NEGLIGIBLE, out=odds), out=odds)
    total = odds.sum(-1, keepdims=True)
    odds /= total
    return odds, (np.log(total) + best)[..., 0]


def _average(values: Array, chances: Array) -> Array:
    return np.einsum("...z,...z->...", values, chances)


def _supposed(x: Array) -> Array:
    """The entries where z is the supposed state c."""
    return x.diagonal(0, -2, -1)


def log_evidence(log_q: Array, log_r: Array) -> Array:
    """log sum q r: the information gain, up to a constant."""
    return _posterior(log_q, log_r)[1]


def lower_bound(log_q: Array, log_r: Array) -> Array:
    """sum q log r, which falls short of `log_evidence` by KL(q || q')."""
    return _average(log_r, np.exp(log_q))


def upper_bound(log_q: Array, log_r: Array) -> Array:
    """sum q' log r, which exceeds `log_evidence` by KL(q' || q)."""
    return _average(log_r, _posterior(log_q, log_r)[0])


def infomax(log_q: Array, log_r: Array, latest: Array) -> Array:
    """H(q')."""
    after = _posterior(log_q, log_r)[0]
    return -_average(np.log(after), after)


def salience(log_q: Array, log_r: Array, latest: Array) -> Array:
    """-KL(q' || q)."""
    after, evidence = _posterior(log_q, log_r)
    return evidence - _average(log_r, after)


def vfe(log_q: Array, log_r: Array, latest: Array) -> Array:
    """The variational free energy, -log q'(c)."""
    return log_evidence(log_q, log_r) - _supposed(log_r) - log_q[..., 0, :]


def iglb(log_q: Array, log_r: Array, latest: Array) -> Array:
    """The information gain's lower bound, taken at the supposed state: -log r(c)."""
    return -_supposed(log_r)


def igub(log_q: Array, log_r: Array, latest: Array) -> Array:
    """The information gain's upper bound, negated."""
    return -upper_bound(log_q, log_r)


def compression_improvement(log_q: Array, log_r: Array, latest: Array) -> Array:
    """IGUB, less what the latest observation already gave."""
    return latest[..., 0, :] - _average(log_r + latest, _posterior(log_q, log_r)[0])


def expected_loss(objective: Objective, log_q: Array, log_r: Array, latest: Array) -> Array:
    """(batch, action), from `log_q` and `latest` (batch, z), and `log_r` (batch, action, c, z)."""
    loss = objective(log_q[:, None, None], log_r, latest[:, None, None])
    return _average(loss, _probability(log_q)[:, None])


OBJECTIVES: dict[str, Objective] = {
    "infomax": infomax,
    "salience": salience,
    "vfe": vfe,
    "ci": compression_improvement,
    "iglb": iglb,
    "igub": igub,
}
