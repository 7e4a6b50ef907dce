"""The reports of `sonoloop fovea`. Figures are numbered as in Daucé 2018."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sonoloop.fovea.agent import ClassBelief
from sonoloop.fovea.figures import Curves
from sonoloop.fovea.gaussian import GatedGaussian
from sonoloop.fovea.model import NONE
from sonoloop.fovea.sensor import Pyramid
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.player import Layer, Marks, Panel, Player, Timeline
from sonoloop.report.plots import Plot, Series

TITLE = "Foveated decoding"
MOST_CURVES = 8  # classes in a plot, one for each colour
MOST_ROUTES, ROUTE_LENGTH = 10, 5
FIXATION = {
    "fixation": "One glance. It reads the Haar coefficients above one 2 by 2 cell at every scale, "
    "so it gives fine detail there and coarse detail around it.",
    "compression": "1 - coefficients read / pixels in the image; higher is better. It counts Haar "
    "coefficients and not pixels: each coarse coefficient is a sum over many pixels.",
}
POLICY_TERMS = {
    "learned": "The most predicted information for each coefficient that is read.",
    "infomax": "The least expected entropy of the belief.",
    "salience": "The greatest expected change of the belief.",
    "vfe": "The least variational free energy.",
    "ci": "The greatest compression improvement.",
    "iglb": "The greatest lower bound on the information gain.",
    "igub": "The greatest upper bound on the information gain.",
    "sharp-iglb": "The same as iglb, for the likeliest class alone.",
    "pre-processed": "A route that was planned in advance for the likeliest class.",
    "generic": "One route for every image.",
    "random": "Fixations chosen by chance. This is the baseline.",
}


def _picture(images: Sequence[np.ndarray]) -> Layer:
    return Layer(Frames.of(images, exact=True), smooth=False)


def _pixels(fixations: np.ndarray, pyramid: Pyramid) -> np.ndarray:
    """The centres (n, 2) of cells (n, 2), as rows and columns of the image."""
    return 2 * fixations + 0.5 - [pyramid.top, pyramid.left]


def write_picture(
    path: Path,
    image: np.ndarray,
    fixations: Sequence[tuple[int, int]],
    beliefs: Sequence[ClassBelief],
    settings: Mapping[str, object],
) -> None:
    """The report on one `image`, with the belief after each of its `fixations`."""
    last, model, count = beliefs[-1], beliefs[-1].model, len(beliefs)
    points = _pixels(np.array(fixations), model.pyramid)
    route = Marks("Fixations", [points[: n + 1] for n in range(count)], "path", "cyan")
    panels = [
        Panel("The whole image, which the agent never sees", _picture([image]), [route]),
        Panel("What the coefficients read so far show", _picture([b.seen for b in beliefs])),
    ]
    chances = np.array([belief.mean for belief in beliefs])
    curves = [
        Series(model.classes[n], chances[:, n].clip(1e-12), style="marked")
        for n in np.sort(chances.max(0).argsort()[-MOST_CURVES:])
    ]
    rows = [
        (n, f"{row}, {column}", b.label, f"{b.mean.max():.1%}", f"{b.compression:.1%}")
        for n, ((row, column), b) in enumerate(zip(fixations, beliefs, strict=True), 1)
    ]
    terms = FIXATION | ({NONE: "The image is unlike every class."} if NONE in model.classes else {})
    sections = [
        Section(
            "Scan path",
            "Step through the fixations, which are numbered in order (the paper's figure 2).",
            player=Player(panels),
        ),
        Section(
            "Belief",
            "How likely the leading answers were after each fixation.",
            plots=[Plot("probability", curves, log_y=True)] if count > 1 else [],
            table=[("fixation", "cell", "likeliest answer", "probability", "compression"), *rows],
            row_frames=range(count),
            terms=terms,
        ),
        settings_section(settings),
    ]
    headline = {
        "answer": last.label,
        "probability": f"{last.mean.max():.1%}",
        "fixations": str(count),
        "compression": f"{last.compression:.1%}",
    }
    captions = [
        f"After fixation {n}, the likeliest answer is “{label}” ({chance})."
        for n, _, label, chance, _ in rows
    ]
    timeline = Timeline(count, 2, "fixation", 1, captions=captions, start=count - 1)
    write_page(path, TITLE, headline, sections, timeline)


def _curves_plot(title: str, curves: Curves) -> Plot:
    series = [
        Series(
            name,
            [100 * score.accuracy for score in scores],
            [100 * score.compression for score in scores],
            style="dashed" if name == "random" else "marked",
            colour="grey" if name == "random" else None,
        )
        for name, scores in curves.items()
    ]
    label = f"{title}: accuracy (%)" if title else "accuracy (%)"
    return Plot(f"{label}, higher is better", series, "compression (%)", tied=False)


def _routes_section(model: GatedGaussian) -> Section:
    pyramid, count = model.pyramid, len(model.classes)
    average = (model.mean * (1 - model.blank[..., None])).swapaxes(0, 1)
    pictures = pyramid.inverse(np.concatenate([average, average.mean(0, keepdims=True)]))
    maps = np.exp(model.action_maps()[..., pyramid.levels]).reshape(-1, pyramid.side, pyramid.side)
    names, panels = [*(f"Class {name}" for name in model.classes), "Any class"], []
    for n in [*range(min(MOST_ROUTES, count)), count]:
        cells = np.stack(np.divmod(model.routes[n, :ROUTE_LENGTH], pyramid.side), 1)
        route = Marks("Fixations", [_pixels(cells, pyramid)], "path", "cyan")
        worth = Layer(
            Frames.of([maps[n]], high=maps[n].max(), exact=True), None, None, "heat", "", False
        )
        panels.append(Panel(f"{names[n]}: mean image and route", _picture([pictures[n]]), [route]))
        panels.append(Panel(f"{names[n]}: action map", worth))
    text = (
        f"For each class: the first {ROUTE_LENGTH} fixations of its route, and a map of how "
        "much each fixation would confirm it. Brighter is more."
    )
    return Section("Figure 6: action maps", text, player=Player(panels, linked=False))


def write_dataset(
    path: Path,
    headline: Mapping[str, str],
    panels: Mapping[str, Mapping[str, Curves]],
    planner: GatedGaussian | None,
    images: int,
    settings: Mapping[str, object],
) -> None:
    """The report on a labelled set. `panels` are plots by heading, on its first `images` images."""
    text = (
        f"On the first {images} test images. Each curve is a policy, which chooses the fixations. "
        "Each dot is a threshold for stopping; stricter ones lie to the left."
    )
    sections = []
    for heading, plots in panels.items():
        used = {name for curves in plots.values() for name in curves}
        terms = FIXATION | {name: term for name, term in POLICY_TERMS.items() if name in used}
        drawn = [_curves_plot(title, curves) for title, curves in plots.items()]
        sections.append(Section(heading, text, plots=drawn, terms=terms))
    if planner is not None:
        sections.append(_routes_section(planner))
    write_page(path, TITLE, headline, [*sections, settings_section(settings)])
