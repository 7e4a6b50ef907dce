"""Recognising a picture, or scoring a labelled set, from a few foveal glances."""

from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError
from sonoloop.files.atomic import REPORT, results_folder
from sonoloop.files.blame import blaming
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.labelled import is_dataset, read_labelled
from sonoloop.fovea.agent import FovealAgent, load_model
from sonoloop.fovea.decode import score
from sonoloop.fovea.figures import curves, paper_figures
from sonoloop.fovea.gaussian import GatedGaussian, fit_gaussian
from sonoloop.fovea.model import NONE
from sonoloop.fovea.pictures import own_digit, prepare
from sonoloop.fovea.sensor import FovealScanner
from sonoloop.loop import run
from sonoloop.report.fovea import write_dataset, write_picture

PLOTTED = 100  # images behind the report's curves, unless `figures` says otherwise


def recognise(
    source: str | Path | None,
    out: str | Path,
    *,
    model: str | Path = "learned",
    policy: str | None = None,
    threshold: float | None = None,
    limit: int | None = None,
    figures: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
) -> dict[str, Any]:
    """What `sonoloop fovea` does. It writes report.html in `out`, and gives the JSON's figures.

    Args:
        source: A picture, a labelled set, or None for a digit of its own.
        model, policy, threshold, seed, device: As `FovealAgent` takes them.
        limit: Score only so many of a set's test images.
        figures: Also draw the paper's figures, from so many images.
    """
    if any(count is not None and count < 1 for count in (limit, figures)):
        raise InputError("limit and figures are numbers of images, from 1")
    policy = policy and policy.lower().replace("preprocessed", "pre-processed")
    agent = FovealAgent(model, policy, threshold, seed, device)
    chosen = {"policy": policy or agent.model.policy, "threshold": agent.threshold}
    kind = "a trained file" if Path(model).suffix else str(model)  # a file's name is private
    settings = {"model": kind, **chosen, "limit": limit, "figures": figures}
    settings |= {"seed": seed, "device": device}
    path = None if source is None else Path(source)
    inputs = [file for file in (path, Path(model)) if file and file.is_file()]
    with results_folder(Path(out), overwrite, inputs, [REPORT]) as stage:
        if path is not None and is_dataset(path):
            results = _score_set(agent, path, stage / REPORT, settings)
        else:
            results = _read_one(agent, path, stage / REPORT, settings)
    return results | chosen | {"out": str(out)}


def _read_one(
    agent: FovealAgent, source: Path | None, report: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    with blaming(source or Path(), "a picture"):
        picture = read_picture(source) if source else own_digit(agent.seed or 0)
        image = prepare(picture, agent.model.pyramid.shape, agent.model.extent)
    steps = list(run(agent, FovealScanner(image)))
    fixations, beliefs = [step.action for step in steps], [step.belief for step in steps]
    write_picture(report, image, fixations, beliefs, settings)
    return {
        "label": beliefs[-1].label,
        "probability": float(beliefs[-1].mean.max()),
        "fixations": fixations,
        "compression": beliefs[-1].compression,
        "ms_per_image": 1e3 * sum(step.seconds for step in steps),
    }


def _score_set(
    agent: FovealAgent, source: Path, report: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    model, figures = agent.model, settings["figures"]
    test = read_labelled(source, "test", model.pyramid.shape).part(slice(settings["limit"]))
    if unknown := [name for name in test.classes if name not in model.classes]:
        raise InputError(
            f"the model has no class {unknown[0]!r}: fit one with `sonoloop train fovea`"
        )
    images = test.images
    labels = np.array([model.classes.index(name) for name in test.classes])[test.labels]
    (result,), ms = score(model, agent.policy, images, labels, [agent.threshold], agent.seed or 0)

    few = images[: figures or PLOTTED], labels[: figures or PLOTTED]
    policies = list(dict.fromkeys([settings["policy"], "random"]))
    panels = {"Against random fixations": {"": curves(model, policies, *few)}}
    planner = model if isinstance(model, GatedGaussian) else None
    if figures:
        planner = fit_gaussian(*read_labelled(source, "train", model.pyramid.shape).hold_out()[0])
        cnn = model if model.kind == "fovea-cnn" else load_model("cnn")
        # A network's routes are those of the Gaussian that was fitted to its own training set.
        fits = np.array_equal(cnn.routes[:, :3], planner.routes[:, :3])
        panels |= paper_figures(planner, cnn if fits else None, *few)
    results = result._asdict() | {"images": len(images), "ms_per_image": ms}
    write_dataset(report, headline(results), panels, planner, len(few[0]), settings)
    return results


def headline(results: dict[str, Any]) -> dict[str, str]:
    """The figures of a labelled set, in words."""
    return {
        "images": str(results["images"]),
        "accuracy": f"{results['accuracy']:.2%}",
        **({NONE: f"{results['declined']:.2%}"} if results["declined"] else {}),
        "compression": f"{results['compression']:.2%}",
        "an image": f"{results['ms_per_image']:.2f} ms",
    }
