"""Training the view check on apical hearts, on other views, and on pictures made to deceive it."""

from collections.abc import Iterator, Sequence
from math import pi, radians

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.lines.networks.view import APICAL, MIRRORED, OTHER, ViewNetwork
from sonoloop.lines.training.exams import (
    Library,
    another_probe,
    another_scanner,
    fired_lines,
    positions,
    sampled,
    speckle,
    turned,
)
from sonoloop.training.augment import smooth_field, sometimes, uniform
from sonoloop.training.fit import Job

Groups = Sequence[Sequence[np.ndarray]]
"""Groups of uint8 recordings (time, depth, line). Each group is drawn equally often."""

MOMENTS = 3  # frames from which the held lines of one example come
LEAST_TURN = radians(40)  # a heart that lies further from upright is not seen from its apex
FEWEST_LINES = 5
VALIDATION_SIZE = 512


def _from_the_side(hearts: Tensor) -> Tensor:
    """Turned hearts, which is much how parasternal long-axis and subcostal views show them."""
    n, device = len(hearts), hearts.device
    angle = LEAST_TURN + (pi - LEAST_TURN) * uniform(n, 0, 1, device) ** 2
    angle = angle * uniform(n, -1, 1, device).sign()
    return turned(hearts, angle, uniform(n, 0.3, 0.6, device), uniform(n, 0.8, 1.6, device))


def _short_axis(hearts: Tensor) -> Tensor:
    """The apex and its reflection: a closed ring with no valve, as a short-axis view shows."""
    n, device = len(hearts), hearts.device
    x, y = positions(hearts)
    fold, zoom = uniform(n, 0.28, 0.42, device), uniform(n, 0.7, 1.4, device)
    away = (y - uniform(n, 0.3, 0.65, device)).abs() * uniform(n, 1, 1.6, device) / zoom
    down = fold - away
    # Beyond the apex comes the bright tissue that lies deep to the heart.
    down = torch.where(down > 0.05, down, 0.7 - 0.6 * down)
    return sampled(hearts, x / zoom + uniform(n, -0.05, 0.05, device), down)


def _phantoms(hearts: Tensor) -> Tensor:
    """Even or patchy speckle, often with a dark oval such as a cyst, a bladder or an eye."""
    n, _, *shape = hearts.shape
    device = hearts.device
    x, y = positions(hearts)
    across = (x - uniform(n, -0.12, 0.12, device)) / uniform(n, 0.07, 0.3, device)
    down = (y - uniform(n, 0.25, 0.7, device)) / uniform(n, 0.07, 0.3, device)
    radius = down.hypot(across) + 0.1 * smooth_field(n, 5, shape, device)
    oval = (8 * (1 - radius)).sigmoid() * uniform(n, -0.5, 2, device).clamp(0, 0.95)
    rim = (-30 * (radius - 1.15) ** 2).exp() * uniform(n, -1, 1.5, device).clamp(min=0)
    patches = smooth_field(n, 7, shape, device) * uniform(n, -0.3, 0.8, device).clamp(min=0)
    tissue = uniform(n, 0, 0.5, device) * patches.exp() * (1 - oval + rim)
    return (tissue * speckle(tissue)).clamp(0, 1)[:, None].expand_as(hearts)


def _examples(
    apical: Library, others: Library, size: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """About `size` held images, their measured lines, and their views."""
    part, device = max(size // 16, 1), apical.frames.device
    hearts, side, ring, flipped, blank = apical.draw(12 * part, MOMENTS, rng).split(
        [7 * part, 2 * part, part, part, part]
    )
    real = others.draw(4 * part, MOMENTS, rng)
    n = len(hearts)
    hearts = turned(
        hearts, uniform(n, -0.25, 0.25, device), uniform(n, 0.1, 0.4, device),
        uniform(n, 0.9, 1.15, device),
    )  # fmt: skip
    n = len(real)
    real = turned(
        real, uniform(n, -0.5, 0.5, device), uniform(n, 0.2, 0.6, device),
        uniform(n, 0.85, 1.3, device),
    )  # fmt: skip
    lying = F.interpolate(flipped.mT, flipped.shape[2:], mode="bilinear")
    flipped = torch.where(sometimes(part, 0.6, device)[:, None], flipped.flip(2), lying)
    batch = torch.cat(
        [hearts, real, _from_the_side(side), _short_axis(ring), flipped, _phantoms(blank)]
    )
    n = len(batch)
    mirror = sometimes(n, 0.5, device)
    batch = another_probe(torch.where(mirror[:, None], batch.flip(3), batch))
    views = torch.where(mirror[:, 0, 0], MIRRORED, APICAL)
    views[len(hearts) :] = OTHER
    # Each line is held from the moment at which it was last fired.
    moment = torch.randint(MOMENTS, (n, 1, 1, batch.shape[3]), device=device)
    moment = moment * sometimes(n, 0.7, device)[:, None]
    held = batch.gather(1, moment.expand(-1, -1, batch.shape[2], -1))[:, 0]
    return another_scanner(held), fired_lines(held, FEWEST_LINES), views


def _shallower(groups: Groups) -> Groups:
    """With half the depth samples, which is all that the network uses, and halves the work."""
    return [[x[:, 0::2] // 2 + x[:, 1::2] // 2 for x in group] for group in groups]


def view_job(
    network: ViewNetwork, apical: Groups, others: Groups, held_out: Groups, batch: int = 32
) -> Job[ViewNetwork]:
    """`held_out` are more apical views. Validation sets them against `others`, changed anew."""
    apical, others, held_out = (_shallower(groups) for groups in (apical, others, held_out))

    def losses(network: ViewNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        libraries = Library.of(apical, network.device), Library.of(others, network.device)
        while True:
            images, measured, views = _examples(*libraries, batch, rng)
            yield F.cross_entropy(network(images, measured), views, label_smoothing=0.002)

    with torch.random.fork_rng([]):
        libraries = Library.of(held_out, "cpu"), Library.of(others, "cpu")
        size = min(VALIDATION_SIZE, 8 * batch)
        images, measured, views = _examples(*libraries, size, np.random.default_rng(0))

    @torch.no_grad()
    def validate(network: ViewNetwork) -> dict[str, float]:
        logits = network(images, measured).cpu()
        accuracy = (logits.argmax(1) == views).float().mean().item()
        return {"loss": F.cross_entropy(logits, views).item(), "accuracy": accuracy}

    return Job(network, losses, validate, 3e-3)
