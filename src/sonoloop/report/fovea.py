"""The reports of `sonoloop fovea`. Figures are numbered as in Daucé 2018."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sonoloop.fovea.agent import ClassBelief
from sonoloop.fovea.decode import Score
from sonoloop.fovea.gaussian import GatedGaussian
from sonoloop.fovea.sensor import Pyramid
from sonoloop.report.page import Section, embed_plot, new_figure, plain, write_page

THUMBNAILS = 8
Curves = Mapping[str, Sequence[Score]]


def _scan_path(
    axes: Axes, image: np.ndarray, fixations: Sequence[tuple[int, int]], pyramid: Pyramid
) -> None:
    axes.imshow(image, cmap="gray")
    axes.set_axis_off()
    if len(fixations):
        rows, columns = (2 * np.array(fixations) + 0.5 - [pyramid.top, pyramid.left]).T
        axes.plot(columns, rows, color="tab:cyan", lw=1)
        axes.scatter(columns, rows, 25, np.arange(len(rows)), cmap="rainbow_r", zorder=3)


def write_picture(
    path: Path,
    image: np.ndarray,
    fixations: Sequence[tuple[int, int]],
    beliefs: Sequence[ClassBelief],
) -> None:
    last, model = beliefs[-1], beliefs[-1].model
    shown = np.unique(np.linspace(0, len(beliefs) - 1, THUMBNAILS).round().astype(int))
    glances = new_figure(1.6 * (len(shown) + 1), 1.9)
    original, *steps = glances.subplots(1, len(shown) + 1)
    _scan_path(original, image, [], model.pyramid)
    original.set_title("input")
    for axes, index in zip(steps, shown, strict=True):
        _scan_path(axes, beliefs[index].seen, fixations[: index + 1], model.pyramid)
        axes.set_title(f"{index + 1}: {plain(beliefs[index].label)}")
    belief = new_figure(7, 3.5)
    axes = belief.subplots()
    chances = np.array([np.full_like(last.mean, 1 / len(last.mean)), *(b.mean for b in beliefs)])
    best = np.sort(chances.max(0).argsort()[-10:])
    lines = axes.semilogy(chances[:, best].clip(1e-12), ".-")
    axes.set(xlabel="fixations", ylabel="probability")
    axes.locator_params("x", integer=True)
    belief.legend(lines, [plain(model.classes[i]) for i in best], loc="outside right upper")
    headline = {
        "answer": last.label,
        "probability": f"{last.mean.max():.1%}",
        "fixations": str(len(beliefs)),
        "compression": f"{last.compression:.1%}",
    }
    sections = [
        Section(
            "Scan path", "What had been read after each fixation (figure 2).", embed_plot(glances)
        ),
        Section("Belief", "Each class's probability after each fixation.", embed_plot(belief)),
    ]
    write_page(path, "Foveated decoding", headline, sections)


def curves_plot(panels: Mapping[str, Curves]) -> Figure:
    figure = new_figure(max(6, 4 * len(panels)), 3.8)
    for axes, (title, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for name, scores in curves.items():
            points = 100 * np.array([(score.compression, score.accuracy) for score in scores])
            axes.plot(*points.T, ".--" if name == "random" else ".-", label=name)
        axes.set(title=title, xlabel="compression (%)", ylabel="accuracy (%)")
        axes.legend(fontsize="small")
    return figure


def routes_plot(model: GatedGaussian) -> Figure:
    """Action maps, over the first five fixations of each trajectory."""
    pyramid, shown = model.pyramid, [*range(min(10, len(model.classes))), len(model.classes)]
    average = 255 * (model.mean * (1 - model.blank[..., None])).transpose(0, 1).float()
    pictures = pyramid.inverse(torch.cat([average, average.mean(0, keepdim=True)]))
    maps = model.action_maps()[..., pyramid.levels].view(-1, pyramid.side, pyramid.side)
    figure = new_figure(1.1 * len(shown), 2.5)
    for (above, below), index in zip(figure.subplots(2, len(shown)).T, shown, strict=True):
        above.imshow(maps[index].exp().numpy(), cmap="YlOrBr")
        above.set_axis_off()
        above.set_title(plain([*model.classes, "generic"][index]))
        route = [divmod(u, pyramid.side) for u in model.routes[index, :5].tolist()]
        _scan_path(below, pictures[index].numpy(), route, pyramid)
    return figure


def write_dataset(
    path: Path,
    headline: Mapping[str, str],
    panels: Mapping[str, Mapping[str, Curves]],
    planner: GatedGaussian | None,
    images: int,
) -> None:
    """`panels` are plots by heading, each on the first `images` images."""
    text = (
        f"On the first {images} test images. Each dot is a threshold; lower ones lie to the left."
    )
    sections = [Section(name, text, embed_plot(curves_plot(plot))) for name, plot in panels.items()]
    if planner is not None:
        text = "Above: how much each fixation would confirm the class. Below: the first five."
        sections.append(Section("Figure 6: action maps", text, embed_plot(routes_plot(planner))))
    write_page(path, "Foveated decoding", headline, sections)
