"""The two neural foveal models."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.fovea.model import FovealModel, Knowledge

PLAUSIBLE = 0.01  # belief in a class below which the CNN does not try out its predictions
AT_ONCE = 1024


def _level_scales(sizes: Sequence[int]) -> Tensor:
    """Brings each level's coefficients, (triplet, 1), from grey levels to about unit size."""
    spread = 255 * 0.4 * 1.6 ** torch.arange(len(sizes) - 1, -1, -1.0)
    return spread.reciprocal().repeat_interleave(torch.tensor(sizes))[:, None]


class HierarchicalCNN(FovealModel):
    """The paper's network (its figure 4). Unread coefficients are zero."""

    kind, policy, threshold = "fovea-cnn", "pre-processed", 0.1

    def __init__(self, shape: Sequence[int], classes: Sequence[str], extent: int = 0) -> None:
        super().__init__(shape, classes, extent)
        widths = [0, *(32 * 2**level for level in range(self.pyramid.levels - 1))]
        # A 2x2 convolution of stride 2 is a linear map of each block, and is quicker as one.
        self.merge = nn.ModuleList(
            nn.Linear(4 * (a + 3), b, bias=False) for a, b in pairwise(widths)
        )
        self.hidden = nn.Linear(widths[-1] + 4, 512, bias=False)
        self.out = nn.Linear(512, len(classes), bias=False)
        self.register_buffer("scales", _level_scales(self.pyramid.sizes), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        root, *levels = (values.to(self.device) * self.get_buffer("scales")).split(
            self.pyramid.sizes, 1
        )
        x, side = levels.pop(), self.pyramid.side
        for merge in self.merge:
            side //= 2
            blocks = (
                x.reshape(len(x), side, 2, side, 2, -1).transpose(2, 3).flatten(3).flatten(1, 2)
            )
            x = torch.cat([merge(blocks).relu(), levels.pop()], 2)
        return self.out(self.hidden(torch.cat([x[:, 0], root[:, 0, :1]], 1)).relu()).cpu()

    def infer(self, known: Knowledge, path: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        return self(known.values), known.gains

    def suppose(self, known: Knowledge) -> Tensor:
        paths, count = self.pyramid.paths, len(self.classes)
        prototypes = self.prototypes.cpu()
        # Only a predicted triplet that is unread and not zero changes the input.
        telling = (prototypes.any(-1) & ~known.read[:, None])[..., paths].any(-1)
        trials = (telling & (known.log_q.exp() > PLAUSIBLE)[..., None]).nonzero()
        change = torch.zeros(len(known.read), len(paths), count, count)
        for image, supposed, fixation in (part.T for part in trials.split(AT_ONCE) if len(part)):
            path = paths[fixation]
            added = prototypes[supposed[:, None], path] * ~known.read[image[:, None], path, None]
            values = known.values[image].scatter_add_(1, path[..., None].expand_as(added), added)
            change[image, fixation, supposed] = self(values) - known.logits[image]
        return change.log_softmax(-1)


class Learned(FovealModel):
    """A residual perceptron that knows what is unread, and predicts each triplet's worth."""

    kind, policy, threshold, most_fixations = "fovea-learned", "learned", 0.055, 24

    def __init__(
        self,
        shape: Sequence[int],
        classes: Sequence[str],
        extent: int = 0,
        width: int = 288,
        depth: int = 3,
    ) -> None:
        super().__init__(shape, classes, extent, width=width, depth=depth)
        triplets = self.pyramid.triplets
        self.embed = nn.EmbeddingBag(4 * triplets, width, mode="sum")
        nn.init.normal_(self.embed.weight, std=0.1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Linear(width, width)
            )
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.out, self.gain = nn.Linear(width, len(classes)), nn.Linear(width, triplets)
        self.register_buffer("scales", _level_scales(self.pyramid.sizes), persistent=False)

    def infer(self, known: Knowledge, path: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        """The gains are shares of the present entropy."""
        image, triplet = known.read.nonzero().T
        values, counts = (
            known.values[image, triplet].to(self.device),
            known.read.sum(1).to(self.device),
        )
        triplet = triplet.to(self.device)
        # Few triplets are read, so the first layer sums their rows and skips all the zeros.
        features = F.pad(values * self.get_buffer("scales")[triplet], (0, 1), value=0.5)
        rows = 4 * triplet[:, None] + torch.arange(4, device=self.device)
        x = self.embed(rows.flatten(), 4 * (counts.cumsum(0) - counts), features.flatten())
        for block in self.blocks:
            x = x + block(x)
        x = self.norm(x)
        return self.out(x).cpu(), F.softplus(self.gain(x) - 2).cpu()
