"""The weights of the two foveal networks, in PyTorch. `fovea.layers` has their arithmetic."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonoloop.fovea import layers
from sonoloop.fovea.model import NONE
from sonoloop.fovea.sensor import Pyramid
from sonoloop.networks.weights import Stored, own_settings

OPERATIONS = SimpleNamespace(
    cat=torch.cat,
    linear=F.linear,
    layer_norm=F.layer_norm,
    glu=F.glu,
    relu=F.relu,
    softplus=F.softplus,
)


class FovealNetwork(Stored):
    """Its settings and buffers are those that `FovealModel` describes."""

    prototypes: Tensor
    routes: Tensor
    scales: Tensor
    exposure: Tensor

    def __init__(
        self, shape: Sequence[int], classes: Sequence[str], extent: int, **settings: Any
    ) -> None:
        super().__init__(shape=list(shape), classes=list(classes), extent=extent, **settings)
        self.pyramid = pyramid = Pyramid(shape)
        self.register_buffer("prototypes", torch.zeros(len(classes), pyramid.triplets, 3))
        self.register_buffer("routes", torch.zeros(len(classes) + 1, pyramid.fixations).long())
        self.register_buffer("scales", torch.tensor(layers.level_scales(pyramid)), persistent=False)
        self.register_buffer("exposure", torch.tensor(pyramid.exposure), persistent=False)

    def forward(self, coefficients: Tensor, read: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits, and gains if it predicts them, from the triplets where `read` is 1, not 0."""
        raise NotImplementedError

    def preference(self, logits: Tensor, gains: Any, read: Tensor) -> Tensor:
        """How much its own policy wants each fixation, (batch, fixation). All are positive."""
        raise NotImplementedError

    @own_settings()
    def run(self, network: Callable[..., Any], inputs: np.ndarray) -> Any:
        """One of the functions in `layers`, on this device, from NumPy to NumPy."""
        given = torch.tensor(inputs, device=self.device)
        result = network(dict(self.named_parameters()), given, ops=OPERATIONS)
        if isinstance(result, Tensor):
            return result.numpy(force=True)
        return tuple(x.numpy(force=True) for x in result)


class Hierarchy(FovealNetwork):
    """The network of the `cnn` model."""

    kind = "fovea-cnn"

    def __init__(self, shape: Sequence[int], classes: Sequence[str], extent: int = 0) -> None:
        super().__init__(shape, classes, extent)
        widths = [0, *(32 * 2**level for level in range(self.pyramid.levels - 1))]
        self.merge = nn.ModuleList(
            nn.Linear(4 * (a + 3), b, bias=False) for a, b in pairwise(widths)
        )
        self.hidden = nn.Linear(widths[-1] + 4, 512, bias=False)
        self.out = nn.Linear(512, len(classes), bias=False)

    def forward(self, coefficients: Tensor, read: Tensor) -> tuple[Tensor, None]:
        values, weights = coefficients * self.scales * read[..., None], self.named_parameters()
        return layers.hierarchy(dict(weights), values, self.pyramid, OPERATIONS), None

    def preference(self, logits: Tensor, gains: None, read: Tensor) -> Tensor:
        return 1 / (1 + self.routes.argsort(1)[logits.argmax(1)])


class Perceptron(FovealNetwork):
    """The network of the `learned` model, with `depth` residual blocks.

    `caution` holds the settings that `Learned` describes, which only the run time uses.
    """

    kind = "fovea-learned"

    def __init__(
        self,
        shape: Sequence[int],
        classes: Sequence[str],
        extent: int = 0,
        width: int = 288,
        depth: int = 3,
        **caution: float,
    ) -> None:
        super().__init__(shape, classes, extent, width=width, depth=depth, **caution)
        triplets = self.pyramid.triplets
        self.embed = nn.Embedding(layers.FEATURES * triplets, width)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Linear(width, width)
            )
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.out, self.gain = nn.Linear(width, len(classes)), nn.Linear(width, triplets)

    def forward(self, coefficients: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
        features = F.pad(coefficients * self.scales, (0, 1), value=layers.READ_MARK)
        features = (features * read[..., None]).flatten(1)
        return layers.perceptron(dict(self.named_parameters()), features, OPERATIONS)

    def preference(self, logits: Tensor, gains: Tensor, read: Tensor) -> Tensor:
        return layers.worth(gains, 1 - read, self.exposure)

    def declining(self, **caution: float) -> "Perceptron":
        """A copy with the further class "none of these", whose logit starts at 0."""
        classes = [*self.settings["classes"], NONE]
        settings: dict[str, Any] = {**self.settings, "classes": classes, **caution}
        wider = Perceptron(**settings)
        weights = wider.state_dict()
        for name, weight in self.state_dict().items():
            weights[name].zero_()[: len(weight)] = weight
        return wider


NETWORKS: dict[str, type[FovealNetwork]] = {net.kind: net for net in (Hierarchy, Perceptron)}
