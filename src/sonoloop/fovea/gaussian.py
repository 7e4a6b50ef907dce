"""The paper's baseline: for each class and triplet, either exactly zero or Gaussian."""

from collections.abc import Sequence
from functools import cached_property
from math import log, pi

import numpy as np

from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.fovea.pictures import usual_extent
from sonoloop.fovea.sensor import Pyramid
from sonoloop.information.objectives import entropy, normalise
from sonoloop.networks.storage import ModelFile

RIDGE, FLOOR = 1e-10, log(1e-16)  # on a covariance, and under a likelihood: the paper's own


class GatedGaussian(FovealModel):
    """Its statistics stay in float64: many covariances are singular but for the ridge.

    Attributes:
        blank: (triplet, class), the chance of zero.
        mean: (triplet, class, 3), for pixels in [0, 1].
        covariance: (triplet, class, 3, 3).
    """

    kind, policy, usual_threshold = "fovea-gaussian", "iglb", 0.01

    def __init__(self, file: ModelFile, device: str = "cpu") -> None:
        super().__init__(file, "cpu")
        self.blank, self.mean = file.weights["blank"], file.weights["mean"]
        self.covariance = file.weights["covariance"]

    @cached_property
    def predicted(self) -> np.ndarray:
        """(triplet, class, 3): the mean, or zero where that is the likelier."""
        return self.mean * (self.blank[..., None] < 0.5)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whitening matrices; and the log-likelihoods of the density's peak, and of zero."""
        power, axes = np.linalg.eigh(self.covariance)
        power = power.clip(0) + RIDGE
        with np.errstate(divide="ignore"):
            peak = np.log1p(-self.blank) - 0.5 * np.log(2 * pi * power).sum(-1)
            return axes / np.sqrt(power[..., None, :]), peak, np.log(self.blank)

    def log_likelihood(self, triplet: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(n, class), of the values `x` (n, 3) at `triplet` (n,)."""
        whiten, peak, zero = self._factors
        density, lit = zero[triplet], x.any(-1)
        triplet = triplet[lit]
        white = np.einsum("nci,ncij->ncj", x[lit, None] - self.mean[triplet], whiten[triplet])
        density[lit] = peak[triplet] - 0.5 * np.einsum("ncj,ncj->nc", white, white)
        return np.maximum(density, FLOOR)

    def infer(
        self, known: Knowledge, path: np.ndarray, new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        image, triplet = new.nonzero()[0], path[new]
        evidence = np.zeros((*path.shape, len(self.classes)), np.float32)
        evidence[new] = self.log_likelihood(triplet, known.values[image, triplet] / np.float64(255))
        return known.logits + evidence.sum(1), known.gains

    def _planning(self) -> np.ndarray:
        """The log-likelihood (triplet, c, z) under class z of what class c predicts."""
        every = np.arange(self.pyramid.triplets)
        return np.stack([self.log_likelihood(every, x) for x in self.predicted.swapaxes(0, 1)], 1)

    @cached_property
    def _table(self) -> np.ndarray:
        """log r (fixation, triplets unread, c, z). The unread ones are always the finest."""
        sums = self._planning()[self.pyramid.paths[:, ::-1]].cumsum(1)
        return normalise(np.pad(sums, ((0, 0), (1, 0), (0, 0), (0, 0))))

    @cached_property
    def _columns(self) -> np.ndarray:
        """The same with the classes first in memory, so that sums over them are vectorised."""
        return np.ascontiguousarray(self._table.reshape(-1, len(self.classes) ** 2).T, np.float32)

    def suppose(self, known: Knowledge) -> np.ndarray:
        unread = (~known.read)[:, self.pyramid.paths.T].sum(1)
        index = unread + np.arange(self.pyramid.fixations) * self._table.shape[1]
        count = len(self.classes)
        picked = self._columns.take(index, 1, mode="wrap")  # all are in range; this skips the check
        return picked.reshape(count, count, *index.shape).transpose(2, 3, 0, 1)

    def action_maps(self) -> np.ndarray:
        """Each route's score (class + 1, fixation, triplets unread): log r(c), then -H(r)."""
        own = self._table.diagonal(0, 2, 3).transpose(2, 0, 1)
        return np.concatenate([own, -entropy(self._table).mean(2)[None]])

    def plan_routes(self) -> np.ndarray:
        """Each route (class + 1, fixation), built greedily and then sorted by its scores."""
        scores, paths = self.action_maps(), self.pyramid.paths
        routes = np.arange(len(scores))
        unread = np.ones((len(scores), self.pyramid.triplets), bool)
        unread[:, 0] = False  # the root belongs to no fixation
        recorded = np.full(scores.shape[:2], -np.inf)
        for _ in range(self.pyramid.fixations):
            now = np.take_along_axis(scores, unread[:, paths].sum(-1, keepdims=True), 2)[..., 0]
            best = np.where(recorded > -np.inf, -np.inf, now).argmax(1)
            recorded[routes, best] = now[routes, best]
            unread[routes[:, None], paths[best]] = False
        return np.argsort(-recorded, 1, stable=True)


class FaultyGaussian(GatedGaussian):
    """Plans with an ungated, diagonal Gaussian; what it really sees is still judged soundly."""

    def _planning(self) -> np.ndarray:
        variance = self.covariance.diagonal(0, 2, 3)[:, None] + RIDGE
        error = self.predicted[:, :, None] - self.mean[:, None]
        return np.maximum(-0.5 * (error**2 / variance + np.log(2 * pi * variance)).sum(-1), FLOOR)


def fit_gaussian(images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> GatedGaussian:
    """The model of `images` (n, row, column) in grey levels; `labels` (n,) index `classes`."""
    pyramid = Pyramid(images.shape[1:])
    each = [_statistics(pyramid.transform(images[labels == n])) for n in range(len(classes))]
    blank, mean, covariance = (np.stack(part, 1) for part in zip(*each, strict=True))
    covariance[0, :, [1, 2], [1, 2]] = 1 / (2 * pi)  # the root's padding has density 1
    weights = {
        "prototypes": np.zeros((len(classes), pyramid.triplets, 3), np.float32),
        "routes": np.zeros((len(classes) + 1, pyramid.fixations), np.int64),
        "blank": blank,
        "mean": mean,
        "covariance": covariance,
    }
    settings = {"shape": [*pyramid.shape], "classes": [*classes], "extent": usual_extent(images)}
    model = GatedGaussian(ModelFile(GatedGaussian.kind, settings, weights))
    model.prototypes[:], model.routes[:] = 255 * model.predicted.swapaxes(0, 1), model.plan_routes()
    return model


def _statistics(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of one class, for each triplet: the chance of zero, and the others' mean and covariance."""
    x = np.ascontiguousarray(coefficients.transpose(1, 2, 0), float) / 255  # (triplet, 3, image)
    lit = x.any(1, keepdims=True)
    lit &= lit.sum(2, keepdims=True) >= 2  # one example gives no covariance
    count = lit.sum(2, keepdims=True)
    mean = (x * lit).sum(2, keepdims=True) / count.clip(1)
    deviation = (x - mean) * lit
    covariance = deviation @ deviation.mT / (count - 1).clip(1)
    return 1 - count[:, 0, 0] / max(x.shape[2], 1), mean[..., 0], covariance
