"""`sonoloop fovea`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoloop.cli import common
from sonoloop.files.atomic import REPORT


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
    from sonoloop.workflows.fovea import headline, recognise

    out = common.default_out(out, "fovea", overwrite)
    results = recognise(
        source,
        out,
        model=model,
        policy=policy,
        threshold=threshold,
        limit=limit,
        figures=figures,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    if "label" in results:
        summary = (
            f"{results['label']} ({results['probability']:.1%}), after "
            f"{len(results['fixations'])} fixations, at {results['compression']:.1%} compression"
        )
    else:
        summary = ", ".join(f"{name}: {value}" for name, value in headline(results).items())
    common.finish(as_json, results, summary, f"Open {out / REPORT}")
