"""Trains the supervised network that haze_rf.py compares with: `haze_rf_baseline.py [DEVICE]`.

It has the layers of our first guess, and the shipped priors' data and batch size, and it gets more
steps than their 2,281. It is trained on pairs of hazy and clean patches, to give the clean one.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from sonoloop.files.collection import list_files
from sonoloop.haze.training.repeatable import same_draws
from sonoloop.haze.training.rf import Mixtures, guess_loss, haze_frames, tissue_frames
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored
from sonoloop.training.fit import Job, Plan, fit

SECTOR = "sector:x=127,y=-5,near=10,far=232,left=-40,right=40,aspect=1.37"
WEIGHTS = Path(__file__).with_suffix(".safetensors")
STEPS, BATCH, HELD_OUT = 3795, 128, ("clean-49", "clean-50")


class Supervised(Stored):
    kind = "supervised"

    def __init__(self) -> None:
        super().__init__()
        self.body = PatchNet(1, 2, 4, (32, 48, 48))

    def forward(self, y: Tensor) -> Tensor:
        detail, gain = self.body(3 * y).chunk(2, 1)
        return y + gain * y + detail / 3


def train(out: Path, device: str = "cpu") -> None:
    paths = list_files([Path(os.environ["SONOLOOP_DATA"], "echo/train")])
    network, haze = Supervised().place(device), haze_frames([], None)
    seen, unseen = (
        Mixtures(
            tissue_frames([p for p in paths if (p.stem in HELD_OUT) == held], SECTOR, None),
            haze,
            network.device,
        )
        for held in (False, True)
    )

    def loss(network: Supervised, mixtures: Mixtures) -> Tensor:
        y, parts, _ = mixtures.draw(BATCH)
        return guess_loss(network(y)[None], parts[:1])

    def losses(network: Supervised, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            yield loss(network, seen)

    def validate(network: Supervised) -> dict[str, float]:
        with same_draws(network.device):
            return {"loss": loss(network, unseen).item()}

    print(fit(Job(network, losses, validate, 4e-3), out, Plan(minutes=600, steps=STEPS)))


if __name__ == "__main__":
    train(WEIGHTS, *sys.argv[1:2])
