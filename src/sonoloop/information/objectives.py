"""Daucé's objectives for choosing an action, over any discrete belief.

`log_q` (..., 1, z) is the belief. `log_r` (..., c, z) is the likelihood, normalised over z, of
what the action would show if the state were c. `latest` (..., 1, z) is the log-likelihood of the
last real observation. Each objective gives a loss (..., c); `expected_loss` averages it.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Objective = Callable[[Tensor, Tensor, Tensor], Tensor]
NEGLIGIBLE = -60.0  # log-probabilities are cut here, since denormal numbers are slow


def entropy(log_q: Tensor) -> Tensor:
    """In nats, over the last axis."""
    log_q = log_q.clamp(min=NEGLIGIBLE)
    return -(log_q.exp() * log_q).sum(-1)


def _posterior(log_q: Tensor, log_r: Tensor) -> tuple[Tensor, Tensor]:
    """q' = normalise(q r), and the logarithm (..., c) of the normaliser."""
    joint = log_r + log_q
    best = joint.amax(-1, keepdim=True)
    odds = joint.sub_(best).clamp_(min=NEGLIGIBLE).exp_()
    total = odds.sum(-1, keepdim=True)
    return odds.div_(total), (total.log() + best)[..., 0]


def _supposed(x: Tensor) -> Tensor:
    """The entries where z is the supposed state c."""
    return x.diagonal(dim1=-2, dim2=-1)


def log_evidence(log_q: Tensor, log_r: Tensor) -> Tensor:
    """log sum q r: the information gain, up to a constant."""
    return _posterior(log_q, log_r)[1]


def lower_bound(log_q: Tensor, log_r: Tensor) -> Tensor:
    """sum q log r, which falls short of `log_evidence` by KL(q || q')."""
    return (log_r * log_q.exp()).sum(-1)


def upper_bound(log_q: Tensor, log_r: Tensor) -> Tensor:
    """sum q' log r, which exceeds `log_evidence` by KL(q' || q)."""
    return _posterior(log_q, log_r)[0].mul_(log_r).sum(-1)


def infomax(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """H(q')."""
    after = _posterior(log_q, log_r)[0]
    return -after.log().mul_(after).sum(-1)


def salience(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """-KL(q' || q)."""
    after, evidence = _posterior(log_q, log_r)
    return evidence - after.mul_(log_r).sum(-1)


def vfe(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """The variational free energy, -log q'(c)."""
    return log_evidence(log_q, log_r) - _supposed(log_r) - log_q[..., 0, :]


def iglb(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """The information gain's lower bound, taken at the supposed state: -log r(c)."""
    return -_supposed(log_r)


def igub(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """The information gain's upper bound, negated."""
    return -upper_bound(log_q, log_r)


def compression_improvement(log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """IGUB, less what the latest observation already gave."""
    return latest[..., 0, :] - _posterior(log_q, log_r)[0].mul_(log_r + latest).sum(-1)


def expected_loss(objective: Objective, log_q: Tensor, log_r: Tensor, latest: Tensor) -> Tensor:
    """(batch, action), from `log_q` and `latest` (batch, z), and `log_r` (batch, action, c, z)."""
    loss = objective(log_q[:, None, None], log_r, latest[:, None, None])
    return torch.sum(loss * log_q[:, None].clamp(min=NEGLIGIBLE).exp(), -1)


OBJECTIVES: dict[str, Objective] = {
    "infomax": infomax,
    "salience": salience,
    "vfe": vfe,
    "ci": compression_improvement,
    "iglb": iglb,
    "igub": igub,
}
