"""`sonoloop fovea`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.errors import InputError

if TYPE_CHECKING:
    from sonoloop.fovea.agent import FovealAgent

REPORT = "report.html"
PLOTTED = 100  # images behind the report's curves, unless --figures says otherwise
Outcome = tuple[dict[str, Any], str]


def fovea(
    source: Annotated[
        Path | None,
        Argument(help="A picture; or a labelled set (folder, .npz, or 'mnist' to fetch it)."),
    ] = None,
    model: Annotated[
        str, Option(help="learned, cnn, gaussian, faulty, or a file from `sonoloop train fovea`.")
    ] = "learned",
    policy: Annotated[
        str | None,
        Option(
            help="learned, infomax, salience, vfe, ci, iglb, igub, sharp-iglb, pre-processed, "
            "generic or random; by default, the model's own."
        ),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Stop below this entropy, in nats; 0 reads everything.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Score only so many test images.")] = None,
    figures: Annotated[
        int | None, Option(min=1, help="Draw the paper's figures 3 and 5, from so many images.")
    ] = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Recognise images from a few foveal glances."""
    out, stage = common.results_folder(out, "fovea", [REPORT], overwrite)
    from sonoloop.files.labelled import is_dataset
    from sonoloop.fovea.agent import FovealAgent

    name = policy and policy.lower().replace("preprocessed", "pre-processed")
    agent = FovealAgent(model, name, threshold, seed, device)
    settings = {"policy": name or agent.model.policy, "threshold": agent.threshold}
    with stage as folder:
        if source is not None and is_dataset(source):
            results, summary = _dataset(
                agent, name or agent.model.policy, source, limit, figures, folder
            )
        else:
            results, summary = _picture(agent, source, folder)
    common.finish(as_json, results | settings | {"out": str(out)}, summary, f"Open {out / REPORT}")


def _picture(agent: "FovealAgent", source: Path | None, folder: Path) -> Outcome:
    from sonoloop.files.blame import blaming
    from sonoloop.files.stills import read_picture
    from sonoloop.fovea.pictures import own_digit, prepare
    from sonoloop.fovea.sensor import FovealScanner
    from sonoloop.loop import run
    from sonoloop.report.fovea import write_picture

    with blaming(source or Path(), "a picture"):
        picture = read_picture(source) if source else own_digit(agent.seed or 0)
        image = prepare(picture, agent.model.pyramid.shape, agent.model.extent)
    steps = list(run(agent, FovealScanner(image)))
    write_picture(folder / REPORT, image, [s.action for s in steps], [s.belief for s in steps])
    last = steps[-1].belief
    results = {
        "label": last.label,
        "probability": last.mean.max(),
        "fixations": [step.action for step in steps],
        "compression": last.compression,
        "ms_per_image": 1e3 * sum(step.seconds for step in steps),
    }
    return results, (
        f"{last.label} ({last.mean.max():.1%}), after {len(steps)} fixations, "
        f"at {last.compression:.1%} compression"
    )


def _dataset(
    agent: "FovealAgent",
    policy: str,
    source: Path,
    limit: int | None,
    figures: int | None,
    folder: Path,
) -> Outcome:
    import torch

    from sonoloop.files.labelled import read_labelled
    from sonoloop.fovea.agent import load_model
    from sonoloop.fovea.decode import score
    from sonoloop.fovea.figures import curves, paper_figures
    from sonoloop.fovea.gaussian import GatedGaussian
    from sonoloop.fovea.jobs import fit_gaussian, hold_out
    from sonoloop.report.fovea import write_dataset

    model = agent.model
    test = read_labelled(source, "test", model.pyramid.shape).part(slice(limit))
    if unknown := [name for name in test.classes if name not in model.classes]:
        raise InputError(
            f"the model has no class {unknown[0]!r}: fit one with `sonoloop train fovea`"
        )
    images = torch.tensor(test.images)
    labels = torch.tensor([model.classes.index(name) for name in test.classes])[test.labels]
    (result,), ms = score(model, agent.policy, images, labels, [agent.threshold], agent.seed or 0)

    few = images[: figures or PLOTTED], labels[: figures or PLOTTED]
    panels = {"Against random fixations": {"": curves(model, [*{policy: 0, "random": 0}], *few)}}
    planner = model if isinstance(model, GatedGaussian) else None
    if figures:
        planner = fit_gaussian(hold_out(read_labelled(source, "train", model.pyramid.shape))[0])
        cnn = model if model.kind == "fovea-cnn" else load_model("cnn")
        # A network's routes are those of the Gaussian that was fitted to its own training set.
        fits = torch.equal(cnn.routes[:, :3].cpu(), planner.routes[:, :3])
        panels |= paper_figures(planner, cnn if fits else None, *few)
    headline = {
        "images": str(len(images)),
        "accuracy": f"{result.accuracy:.2%}",
        "compression": f"{result.compression:.2%}",
        "an image": f"{ms:.2f} ms",
    }
    write_dataset(folder / REPORT, headline, panels, planner, len(few[0]))
    summary = ", ".join(f"{name}: {value}" for name, value in headline.items())
    return result._asdict() | {"images": len(images), "ms_per_image": ms}, summary
