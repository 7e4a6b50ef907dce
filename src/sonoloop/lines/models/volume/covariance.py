"""The covariance of a volume's samples across lines and frames, and how it is learned.

It is a sum of products of a Gaussian across the lines and a curve in time. The curves range from
constant to white. Three of them depend on how alike two frames look and not on their lag, so that
the same phase of an earlier beat counts as near. Only the powers of the products are unknown.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sonoloop.lines.models.volume import kernels

LENGTHS = np.array(  # of the Gaussians, in lines: (azimuth, elevation)
    [(n, n) for n in (0.3, 0.7, 1.4, 2.4, 4, 7, 14)] + [(1.4, 4), (4, 1.4), (2.4, 7), (7, 2.4)]
)
WIDEST_GAP = 64  # lines, at which the longest Gaussian has ended
SLOW, SMOOTH, FAST, FORGETTING = 10.0, 1.5, 1.0, 100.0  # time constants, in frames
LIKENESS_SCALES = (0.7, 2.5, 10.0)  # in units of the squared change from one frame to the next
NUGGET = 1e-5  # share of the variance that is taken for noise, so that systems stay solvable
QUIETEST = 1e-8  # the least total variance, as of a black volume
FLOOR = 1e-6  # share of the variance below which no power falls, so that it can grow again
HASTE = 2.0  # the power of a step that shifts variance between products; 1 is safe but slow
LARGEST_STEP = 5.0  # the factor by which a power may change in one iteration


def first_powers() -> np.ndarray:
    """(length, term): a variance of 0.03, about an echo picture's, and more at longer lengths."""
    powers = LENGTHS.prod(1)[:, None] ** 0.5 * np.ones(kernels.TERMS)
    return powers * 0.03 / powers.sum()


@lru_cache(8)
def _gaussians(lateral: tuple[int, ...]) -> np.ndarray:
    """(azimuth gap, elevation gap, length)."""
    gaps = np.moveaxis(np.indices([min(side, WIDEST_GAP) for side in lateral]), 0, -1)[:, :, None]
    return np.exp(-0.5 * np.square(gaps / LENGTHS).sum(-1).clip(max=100))


def curves_in_time(unlikeness: np.ndarray) -> np.ndarray:
    """(frame, frame, term), for the frames of `unlikeness` and one more that is yet to come."""
    count = len(unlikeness)
    lag = abs(np.arange(count + 1)[:, None] - np.arange(count + 1))
    moved = np.pad(_without_sampling_error(unlikeness), (0, 1), "edge")
    moved[-1, :-1] += 1
    moved[:-1, -1] += 1
    curves = [
        np.ones(lag.shape),
        np.exp(-lag / SLOW),
        (1 + lag / SMOOTH) * np.exp(-lag / SMOOTH),
        np.exp(-lag / FAST),
        lag == 0,
        *(np.exp(-moved / scale - lag / FORGETTING) for scale in LIKENESS_SCALES),
    ]
    stacked = np.stack(curves, -1)
    return np.where(stacked > 1e-12, stacked, 0).astype(np.float32)  # subnormal numbers are slow


def _without_sampling_error(unlikeness: np.ndarray) -> np.ndarray:
    """Squared distances between frames, in units of the usual step from one to the next.

    Each frame saw other lines, which adds about the same variance in every direction. The median
    principal component measures it (classical scaling), and it is taken from all of them.
    """
    if len(unlikeness) < 2:
        return np.zeros_like(unlikeness)
    means = unlikeness.mean(0)
    power, axes = np.linalg.eigh((means[:, None] + means - means.mean() - unlikeness) / 2)
    power = (power - (power[len(power) // 2] if len(power) > 8 else 0)).clip(0)
    inner = np.einsum("ik,jk->ij", axes * power, axes)
    distance = (inner.diagonal()[:, None] + inner.diagonal() - 2 * inner).clip(0)
    return distance / (distance.diagonal(1).mean() + 1e-20)


class Covariance(NamedTuple):
    lateral: tuple[int, ...]
    powers: np.ndarray  # (length, term)
    in_space: np.ndarray  # (azimuth gap, elevation gap, term) float32
    in_time: np.ndarray  # (frame, frame, term) float32

    @classmethod
    def of(cls, lateral: tuple[int, ...], powers: np.ndarray, in_time: np.ndarray) -> "Covariance":
        in_space = (_gaussians(lateral) @ powers).astype(np.float32)
        return cls(lateral, powers, in_space, in_time)

    @property
    def variance(self) -> float:
        return float(self.powers.sum())

    def between(self, left: np.ndarray, right: np.ndarray, lower_only: bool = False) -> np.ndarray:
        """(tile, i, j), of the sites `left` (tile, i, 3) and `right` (tile, j, 3)."""
        out = np.empty((*left.shape[:2], right.shape[1]))
        kernels.covariances(left, right, self.in_space, self.in_time, out, lower_only)
        return out

    def among(self, sites: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Lower triangles (tile, n, n), of measurements at `sites` with the variances `noise`."""
        matrices = self.between(sites, sites, lower_only=True)
        np.einsum("tii->ti", matrices)[...] += noise + NUGGET * self.variance
        return matrices

    def refined(self, sites: np.ndarray, noise: np.ndarray, values: np.ndarray) -> "Covariance":
        """One step towards the maximum likelihood of `values` (tile, n, depth), whose mean is 0.

        A product B with power p has the gradient tr(B (a a' - K^-1)) / 2, where a = K^-1 y. So p
        is multiplied by the ratio of the two traces, which keeps it positive. The part of that
        ratio which only moves variance between products converges slowly, and is exaggerated.
        """
        inverse = np.tile(np.eye(sites.shape[1]), (len(sites), 1, 1))
        kernels.solve(self.among(sites, noise), inverse)
        solved = inverse @ values
        traces = []
        for matrices in (solved @ solved.mT / values.shape[2], inverse):
            by_gap = np.zeros(self.in_space.shape)
            kernels.add_by_gap(sites, matrices, self.in_time, by_gap)
            traces.append(np.tensordot(_gaussians(self.lateral), by_gap, ((0, 1), (0, 1))))
        ratio = (traces[0] + 1e-30) / (traces[1].clip(0) + 1e-30)
        overall = float((self.powers * traces[0]).sum() / (self.powers * traces[1]).sum()) + 1e-30
        step = (overall * (ratio.clip(0) / overall) ** HASTE).clip(1 / LARGEST_STEP, LARGEST_STEP)
        powers = self.powers * step
        powers = np.maximum(powers, FLOOR * powers.sum()) * max(QUIETEST / powers.sum(), 1)
        return self.of(self.lateral, powers, self.in_time)
