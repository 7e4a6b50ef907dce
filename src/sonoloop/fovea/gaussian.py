"""The paper's baseline: for each class and triplet, either exactly zero or Gaussian."""

from collections.abc import Sequence
from functools import cached_property
from math import log, pi

import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.fovea.model import FovealModel, Knowledge
from sonoloop.information.objectives import entropy

RIDGE, FLOOR = 1e-10, log(1e-16)


class GatedGaussian(FovealModel):
    """Its statistics stay in float64: many covariances are singular but for the ridge."""

    kind, policy, threshold = "fovea-gaussian", "iglb", 0.01
    blank: Tensor  # (triplet, class): the chance of zero
    mean: Tensor  # (triplet, class, 3), of pixels in [0, 1]
    covariance: Tensor

    def __init__(self, shape: Sequence[int], classes: Sequence[str], extent: int = 0) -> None:
        super().__init__(shape, classes, extent)
        for name, tail in (("blank", ()), ("mean", (3,)), ("covariance", (3, 3))):
            self.register_buffer(
                name, torch.zeros(self.pyramid.triplets, len(classes), *tail).double()
            )

    def fit(self, images: Tensor, labels: Tensor) -> "GatedGaussian":
        for label in range(len(self.classes)):
            x = self.pyramid.transform(images[labels == label]).transpose(0, 1).double() / 255
            lit = x.any(-1, keepdim=True)
            count = lit.sum(1)
            enough = count >= 2
            self.blank[:, label] = 1 - (count * enough)[:, 0].double() / max(x.shape[1], 1)
            self.mean[:, label] = mean = x.sum(1) / count.clamp(min=1) * enough
            deviation = (x - mean[:, None]) * (lit & enough[..., None])
            self.covariance[:, label] = (
                deviation.mT @ deviation / (count[..., None] - 1).clamp(min=1)
            )
        self.covariance[0, :, [1, 2], [1, 2]] = 1 / (2 * pi)  # the root's padding has density 1
        self.prototypes[:] = 255 * self._predicted.transpose(0, 1)
        self.routes[:] = self._plan_routes()
        return self

    @cached_property
    def _predicted(self) -> Tensor:
        return self.mean * (self.blank[..., None] < 0.5)

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        """The whitening matrices, and the logarithm of the density's peak times the gate."""
        power, axes = torch.linalg.eigh(self.covariance)
        power = power.clamp(min=0) + RIDGE
        return axes * power[..., None, :].rsqrt(), torch.log1p(-self.blank) - 0.5 * (
            2 * pi * power
        ).log().sum(-1)

    def log_likelihood(self, triplet: Tensor, x: Tensor) -> Tensor:
        """(n, class), of the values `x` (n, 3) at `triplet` (n,)."""
        whiten, peak = (factor[triplet] for factor in self._factors)
        distance = ((x[:, None] - self.mean[triplet])[..., None] * whiten).sum(-2).square().sum(-1)
        density = torch.where(
            x.any(-1, keepdim=True), peak - 0.5 * distance, self.blank[triplet].log()
        )
        return density.clamp(min=FLOOR)

    def infer(self, known: Knowledge, path: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        image, triplet = new.nonzero()[:, 0], path[new]
        evidence = self.log_likelihood(triplet, known.values[image, triplet].double() / 255)
        return known.logits.index_add(0, image, evidence.float()), known.gains

    def _planning(self) -> Tensor:
        """The log-likelihood (triplet, c, z) under class z of what class c predicts."""
        every = torch.arange(self.pyramid.triplets)
        return torch.stack([self.log_likelihood(every, x) for x in self._predicted.unbind(1)], 1)

    @cached_property
    def _table(self) -> Tensor:
        """log r (fixation, triplets unread, c, z). The unread ones are always the finest."""
        sums = self._planning()[self.pyramid.paths.flip(1)].cumsum(1)
        return F.pad(sums, (0, 0, 0, 0, 1, 0)).log_softmax(-1)

    @cached_property
    def _columns(self) -> Tensor:
        """The same with the classes first in memory, so that sums over them are vectorised."""
        return self._table.flatten(0, 1).flatten(1).T.float().contiguous()

    def suppose(self, known: Knowledge) -> Tensor:
        unread = (~known.read)[:, self.pyramid.paths].sum(-1)
        index = unread + torch.arange(self.pyramid.fixations) * self._table.shape[1]
        count = len(self.classes)
        picked = self._columns.gather(1, index.view(1, -1).expand(count**2, -1))
        return picked.view(count, count, *index.shape).permute(2, 3, 0, 1)

    def action_maps(self) -> Tensor:
        """Each route's score (class + 1, fixation, triplets unread): log r(c), then -H(r)."""
        own = self._table.diagonal(dim1=2, dim2=3).permute(2, 0, 1)
        return torch.cat([own, -entropy(self._table).mean(2)[None]])

    def _plan_routes(self) -> Tensor:
        scores, paths = self.action_maps(), self.pyramid.paths
        routes = torch.arange(len(scores))
        unread = torch.ones(len(scores), self.pyramid.triplets, dtype=torch.bool)
        unread[:, 0] = False  # the root belongs to no fixation
        recorded = torch.full(scores.shape[:2], -torch.inf, dtype=scores.dtype)
        for _ in range(self.pyramid.fixations):
            now = scores.gather(2, unread[:, paths].sum(-1, keepdim=True))[..., 0]
            score, best = now.masked_fill(recorded > -torch.inf, -torch.inf).max(1)
            recorded[routes, best] = score
            unread[routes[:, None], paths[best]] = False
        return recorded.argsort(dim=1, descending=True, stable=True)


class FaultyGaussian(GatedGaussian):
    """Plans with an ungated, diagonal Gaussian; what it really sees is still judged soundly."""

    def _planning(self) -> Tensor:
        variance = self.covariance.diagonal(dim1=2, dim2=3)[:, None] + RIDGE
        error = self._predicted[:, :, None] - self.mean[:, None]
        return (-0.5 * (error**2 / variance + (2 * pi * variance).log()).sum(-1)).clamp(min=FLOOR)
