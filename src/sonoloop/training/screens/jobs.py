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
from sonoloop.training.screens.chance import SIDE, Chance, sample
from sonoloop.training.screens.render import cluttered, degraded, screens
from sonoloop.training.screens.stock import Stock

N = TypeVar("N", bound=Stored)
Lesson = Callable[[N, Stock, Chance], dict[str, Tensor]]
"""Makes a batch, and gives the network's "loss" on it, with other figures."""

VALIDATION_SCREENS, VALIDATION_BATCHES = 192, 16  # whichever is less
LEGIBLE = (5.0, 16.0)  # grey levels of contrast: ink below the first is not there to be found
FAINT = (20.0, 90.0)  # grey levels between faint ink and the tissue around it


def _fast(chance: Chance) -> torch.autocast:
    """bfloat16 where the hardware has it. Other CPUs would emulate it, slowly."""
    native = chance.device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(chance.device.type, torch.bfloat16, native)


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


def _placed(sheet: Tensor, chance: Chance) -> Tensor:
    """A sheet moved by whole pixels, or else stretched and now and then turned."""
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
    return sample(sheet, rows, columns, "zeros")


def _any_print(stock: Stock, chance: Chance) -> Tensor:
    sheet = stock.sheets[chance.index(len(stock.sheets))] / 255 * chance.happens(0.6)
    # A large screen is halved before it is examined, and its print with it.
    halved = chance.happens(0.1).flatten()
    sheet[halved] = F.avg_pool2d(sheet[halved], 2).repeat(1, 1, 2, 2)
    return _placed(sheet, chance)


def _fine_print(stock: Stock, chance: Chance) -> Tensor:
    sheet = stock.fine_print[chance.index(len(stock.fine_print))] / 255
    return _placed(sheet * chance.happens(0.65), chance)


def _with_odd_lines(chance: Chance, picture: Tensor) -> Tensor:
    """Now and then, whole scan lines that are dead, saturated, noisy or from elsewhere."""
    width = (chance.uniform() ** 3 * 6 + 1).floor()
    columns = (torch.arange(SIDE, device=chance.device) / width).long()
    odd = torch.rand_like(picture[:, :, :1]).gather(3, columns) < chance.sometimes(0.08, 0, 1)
    flat = chance.uniform(-150, 400) + chance.sometimes(0.4, 0, 90) * torch.randn_like(picture)
    other = torch.where(chance.happens(0.6), flat.clamp(0, 255), picture.roll(1, 0))
    return torch.where(odd, other, picture)


def _backgrounds(stock: Stock, chance: Chance) -> Tensor:
    """Real and made-up pictures without ink. They are slow to make, so each serves four times."""
    few = Chance(-(-chance.count // 12), chance.device)
    down, across = few.axes()
    kinds = [screens(stock, few, 1, True).frames]
    for source in (stock.crops, stock.loops):  # echoes fill the loops, which hides ink best
        picture = source[few.index(len(source)), :1] / 255
        zoom = torch.where(few.happens(0.4), 1, few.log_uniform(0.5, 2.2))
        picture = sample(picture, down * zoom, across * zoom)
        picture = torch.where(few.happens(0.1), picture.transpose(2, 3), picture)
        picture = picture ** few.log_uniform(0.6, 1.5) * few.log_uniform(0.7, 1.8)
        kinds.append(255 * picture.clamp(0, 1))
    pictures = torch.cat(kinds)
    pictures = torch.cat([pictures.flip(axes) for axes in ([], [3], [2], [2, 3])])
    pictures = pictures[torch.randperm(len(pictures))[: chance.count]]
    return _with_odd_lines(chance, _posterised(chance, pictures))


def _posterised(chance: Chance, picture: Tensor) -> Tensor:
    """Now and then, few grey levels, as a palette gives. Faint noise then looks like letters."""
    levels = (picture / chance.log_uniform(8, 90)).round()
    step = chance.log_uniform(4, 80)
    coarse = (chance.sometimes(0.4, 0, 100) + step * levels).clamp(max=255)
    return torch.where(chance.happens(0.06), coarse, picture)


def _outline(ink: Tensor) -> Tensor:
    """The ink, a pixel wider all round."""
    for axis in (2, 3):
        ink = ink.maximum(ink.roll(1, axis)).maximum(ink.roll(-1, axis))
    return ink


def _near_grey(chance: Chance, picture: Tensor) -> Tensor:
    """Grey levels a little brighter or darker than the picture's own in each place."""
    around = F.interpolate(F.avg_pool2d(picture, (32, 64)), SIDE, mode="bilinear")
    step = chance.log_uniform(*FAINT) * torch.where(chance.happens(0.35), -1, 1)
    return (around + step).clamp(0, 255)


def inked_pictures(stock: Stock, chance: Chance) -> tuple[Tensor, Tensor, Tensor]:
    """Pictures, what must be blanked on them, and how much each pixel's answer counts."""
    picture = _backgrounds(stock, chance)
    wanted, doubtful = torch.zeros_like(picture), torch.zeros_like(picture)
    for print_of, faint_share in ((_fine_print, 0.6), (_any_print, 0.25)):
        ink, cover = print_of(stock, chance).split(1, 1)
        outline = _outline(ink) * chance.happens(0.08)
        backing = torch.maximum(outline, cover * chance.sometimes(0.05, 0.4, 1.5).clamp(max=1))
        beneath = picture * (1 - backing)
        grey = torch.where(chance.happens(0.12), 0, chance.uniform(25, 300).clamp(max=255))
        grey = torch.where(chance.happens(faint_share), _near_grey(chance, picture), grey)
        change = ink * (1 - chance.sometimes(0.1, 0, 0.65)) * (grey - beneath)
        picture = beneath + change
        # Where a whole stretch of ink matches the tissue beneath, neither answer is wrong.
        seen, drawn = (
            F.avg_pool2d(F.avg_pool2d(x, 8), (3, 9), 1, (1, 4)) for x in (change.abs(), ink)
        )
        legible = ((seen / (drawn + 1e-4) - LEGIBLE[0]) / (LEGIBLE[1] - LEGIBLE[0])).clamp(0, 1)
        wanted = torch.maximum(wanted, cover)
        doubtful = torch.maximum(doubtful, cover * (1 - F.interpolate(legible, SIDE)))
    # Half are left sharp: text that is laid over a recording has not been through its codec.
    picture = torch.where(chance.happens(0.5), degraded(chance, picture), picture.round())
    return picture, wanted, 1 - doubtful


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
        figures["loss"] = figures["loss"] + 10 * _mean(errors, weight) + 0.12 * worst
        figures[f"{name} missed"] = _mean((logits < 0).float(), wanted * weight)
        figures[f"{name} false alarms"] = ((logits * clean).amax((1, 2)) > 0).float().mean()
    return figures


def screen_job(
    network: N, lesson: Lesson[N], seen: Stock, unseen: Stock, batch: int, rate: float
) -> Job[N]:
    """Trains on screens from the stock `seen`, and validates on fixed ones from `unseen`."""
    chance = Chance(batch, seen.loops.device)

    def losses(network: N, _: np.random.Generator) -> Iterator[Tensor]:
        while True:
            yield lesson(network, seen, chance)["loss"]

    @torch.no_grad()
    def validate(network: N) -> dict[str, float]:
        count = min(-(-VALIDATION_SCREENS // batch), VALIDATION_BATCHES)
        with torch.random.fork_rng([chance.device] if chance.device.type == "cuda" else []):
            torch.manual_seed(0)
            rows = [lesson(network, unseen, chance) for _ in range(count)]
        return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    return Job(network, losses, validate, rate)
