"""The training of the region network and of the text network."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.networks.weights import Stored
from sonoloop.regions.networks import RegionNetwork, TextNetwork
from sonoloop.regions.sizes import GLANCE_CELL, LOOK_CELL, VIEW_CELL, VIEW_FRAMES
from sonoloop.training.fit import Job
from sonoloop.training.screens.chance import SIDE, Chance, blurred, sample
from sonoloop.training.screens.render import cluttered, degraded, screens
from sonoloop.training.screens.stock import Stock

N = TypeVar("N", bound=Stored)
Lesson = Callable[[N, Stock, Chance], dict[str, Tensor]]
"""Makes a batch, and gives the network's "loss" on it, with other figures."""

VALIDATION_BATCHES = 4
LEGIBLE = (5.0, 16.0)  # grey levels of contrast: ink below the first is not there to be found


def _fast(chance: Chance) -> torch.autocast:
    return torch.autocast(chance.device.type, torch.bfloat16, chance.device.type == "cuda")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1)


def region_lesson(network: RegionNetwork, stock: Stock, chance: Chance) -> dict[str, Tensor]:
    screen = screens(stock, chance, VIEW_FRAMES)
    frames = cluttered(stock, chance, screen)
    coarse = F.interpolate(F.interpolate(frames, SIDE * 2 // 5, mode="area"), SIDE, mode="bilinear")
    frames = degraded(chance, torch.where(chance.happens(0.1), coarse, frames))
    frames = torch.where(chance.happens(0.25), frames[:, :1], frames) * screen.shown
    with _fast(chance):
        found = network(frames, screen.shown)
    shown, inside, across, down = (
        F.avg_pool2d(truth, VIEW_CELL)[:, 0]
        for truth in (screen.shown, screen.inside, screen.across, screen.down)
    )
    wanted = (inside / shown.clamp(min=1e-3)).clamp(0, 1)
    area = F.binary_cross_entropy_with_logits(found.inside, wanted, reduction="none")
    turn = ((found.across - across) ** 2 + (found.down - down) ** 2 + 1e-5).sqrt()
    log_error = found.log_error.clamp(-6, 2)
    honesty = turn.detach() * torch.exp(-log_error) + found.log_error.clamp(min=-6)  # Laplace
    stretch = (found.log_aspect - screen.layout.aspect[:, 0].log()).abs()
    stretch = _mean(stretch, inside * (1 - screen.layout.linear[:, 0]))
    loss = 2 * _mean(area, shown) + _mean(2 * turn + 0.02 * honesty, inside) + stretch
    marked = (found.inside > 0) * shown
    overlap = (marked * wanted).sum() / torch.maximum(marked, inside).sum().clamp(min=1)
    return {
        "loss": loss,
        "iou": overlap,
        "degrees": _mean(turn, inside).rad2deg(),
        "aspect": stretch,
    }


def _placed_sheet(stock: Stock, chance: Chance) -> tuple[Tensor, Tensor]:
    """Ink and its cover: moved by whole pixels, or else stretched and now and then turned."""
    sheet = stock.sheets[chance.index(len(stock.sheets))] / 255 * chance.happens(0.55)
    # A large screen is halved before it is examined, and its print with it.
    halved = F.avg_pool2d(sheet, 2).repeat(1, 1, 2, 2)
    sheet = torch.where(chance.happens(0.1), halved, sheet)
    down, across = (axis - 0.5 for axis in chance.axes())
    exact = chance.happens(0.45)
    zoom = torch.where(exact, 1, chance.log_uniform(0.6, 1.35))
    wider = torch.where(exact | chance.happens(0.6), 1, chance.log_uniform(0.65, 1.5))
    turn = chance.sometimes(0.05, -1.6, 1.6) + chance.happens(0.05) * torch.pi / 2
    mirror = torch.where(chance.happens(0.25), -1, 1)
    down, across = down * torch.where(chance.happens(0.15), -zoom, zoom), across * mirror * zoom
    shift = [0.5 + chance.uniform(-60, 60).round() / (SIDE - 1) for _ in range(2)]
    rows = down * turn.cos() + across * turn.sin() + shift[0]
    columns = (across * turn.cos() - down * turn.sin()) * wider + shift[1]
    ink, cover = sample(sheet, rows, columns, "zeros").split(1, 1)
    return ink, cover


def _with_odd_lines(chance: Chance, picture: Tensor) -> Tensor:
    """Now and then, whole scan lines that are dead, saturated, noisy or from elsewhere."""
    width = (chance.uniform() ** 3 * 6 + 1).floor()
    columns = (torch.arange(SIDE, device=chance.device) / width).long()
    odd = torch.rand_like(picture[:, :, :1]).gather(3, columns) < chance.sometimes(0.08, 0, 1)
    flat = chance.uniform(-150, 400) + chance.sometimes(0.4, 0, 90) * torch.randn_like(picture)
    other = torch.where(chance.happens(0.6), flat.clamp(0, 255), picture.roll(1, 0))
    return torch.where(odd, other, picture)


def inked_pictures(stock: Stock, chance: Chance) -> tuple[Tensor, Tensor, Tensor]:
    """Pictures, what must be blanked on them, and how much each pixel's answer counts."""
    real = stock.crops[chance.index(len(stock.crops))] / 255
    down, across = chance.axes()
    zoom = torch.where(chance.happens(0.5), 1, chance.log_uniform(0.5, 1.8))
    real = sample(real, down * zoom, torch.where(chance.happens(0.5), across, 1 - across) * zoom)
    real = torch.where(chance.happens(0.2), real.transpose(2, 3), real)
    real = 255 * (real ** chance.log_uniform(0.6, 1.5) * chance.log_uniform(0.7, 1.8)).clamp(0, 1)
    picture = torch.where(chance.happens(0.4), real, screens(stock, chance, 1, True).frames)
    picture = _with_odd_lines(chance, picture)
    wanted, doubtful = torch.zeros_like(picture), torch.zeros_like(picture)
    for _ in range(2):
        ink, cover = _placed_sheet(stock, chance)
        outline = F.max_pool2d(ink, 3, 1, 1) * chance.happens(0.12)
        backing = torch.maximum(outline, cover * chance.sometimes(0.05, 0.4, 1.5).clamp(max=1))
        beneath = picture * (1 - backing)
        grey = torch.where(chance.happens(0.07), 0, chance.uniform(25, 300).clamp(max=255))
        ink = torch.lerp(ink, blurred(ink), chance.sometimes(0.2, 0, 1))
        change = ink * (1 - chance.sometimes(0.15, 0, 0.65)) * (grey - beneath)
        picture = beneath + change
        # Where a whole stretch of ink matches the tissue beneath, neither answer is wrong.
        seen, drawn = (
            F.avg_pool2d(F.avg_pool2d(x, 8), (3, 9), 1, (1, 4)) for x in (change.abs(), ink)
        )
        legible = ((seen / (drawn + 1e-4) - LEGIBLE[0]) / (LEGIBLE[1] - LEGIBLE[0])).clamp(0, 1)
        wanted = torch.maximum(wanted, cover)
        doubtful = torch.maximum(doubtful, cover * (1 - F.interpolate(legible, SIDE)))
    return degraded(chance, picture), wanted, 1 - doubtful


def text_lesson(network: TextNetwork, stock: Stock, chance: Chance) -> dict[str, Tensor]:
    pictures, cover, counts = inked_pictures(stock, chance)
    with _fast(chance):
        answers = {"look": network.look(pictures), "glance": network.glance(pictures)}
    figures = {"loss": pictures.new_zeros(())}
    for name, cell in (("look", LOOK_CELL), ("glance", GLANCE_CELL)):
        share = F.avg_pool2d(cover, cell)[:, 0]
        wanted, logits = (share > 0.3).float(), answers[name].float()
        weight = F.avg_pool2d(counts, cell)[:, 0] * torch.where((share - 0.3).abs() < 0.29, 0.3, 1)
        errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        # One confident mark on clean echoes blanks them for a whole recording, so the worst
        # such cell of each picture counts too.
        clean = 1 - F.max_pool2d(share[:, None].ceil(), 5, 1, 2)[:, 0]
        worst = (errors * clean).amax((1, 2)).mean()
        figures["loss"] = figures["loss"] + 10 * _mean(errors, weight) + 0.05 * worst
        figures[f"{name} missed"] = _mean((logits < 0).float(), wanted * weight)
        figures[f"{name} false alarms"] = ((logits * clean).amax((1, 2)) > 0).float().mean()
    return figures


def screen_job(network: N, lesson: Lesson[N], seen: Stock, unseen: Stock, batch: int) -> Job[N]:
    """Trains on screens from the stock `seen`, and validates on fixed ones from `unseen`."""
    chance = Chance(batch, seen.loops.device)

    def losses(network: N, _: np.random.Generator) -> Iterator[Tensor]:
        while True:
            yield lesson(network, seen, chance)["loss"]

    @torch.no_grad()
    def validate(network: N) -> dict[str, float]:
        with torch.random.fork_rng([chance.device] if chance.device.type == "cuda" else []):
            torch.manual_seed(0)
            rows = [lesson(network, unseen, chance) for _ in range(VALIDATION_BATCHES)]
        return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    return Job(network, losses, validate)
