"""Every foveal model and policy on MNIST's test set, and the paper's figures 3 and 5.

The faulty model uses the first 1,000 images, and the CNN's objectives the first 50.
"""

import sys

import torch
from common import DOCS, data, show

from sonoloop.files.labelled import read_labelled
from sonoloop.fovea.agent import load_model
from sonoloop.fovea.decode import score
from sonoloop.fovea.figures import SCHEMES, Curves, curves
from sonoloop.fovea.policies import POLICIES
from sonoloop.information.objectives import OBJECTIVES
from sonoloop.report.fovea import curves_plot

test = read_labelled(data() / "mnist", "test")
IMAGES, LABELS = torch.tensor(test.images), torch.tensor(test.labels)
EVERY = list(dict.fromkeys([*OBJECTIVES, *SCHEMES]))


def table(name: str, policies: list[str], count: int = len(LABELS)) -> Curves:
    result = curves(load_model(name), policies, IMAGES[:count], LABELS[:count])
    for policy, scores in result.items():
        cells = (f"{100 * s.accuracy:.2f}/{100 * s.compression:.2f}" for s in scores)
        print(f"| {name}, {count} | {policy} |", " | ".join(cells), "|", flush=True)
    return result


def times() -> None:
    timed = [("gaussian", policy, 0.01) for policy in (*OBJECTIVES, "pre-processed")]
    for name, policy, threshold in [
        *(("learned", "learned", h) for h in (load_model("learned").threshold, 0.01)),
        *timed,
    ]:
        (result,), ms = score(load_model(name), POLICIES[policy], IMAGES, LABELS, [threshold])
        show(f"{name}, {policy}", **result._asdict(), seconds=ms * len(LABELS) / 1e3)


def tables() -> None:
    gaussian = load_model("gaussian")
    values = gaussian.pyramid.transform(IMAGES).double() / 255
    total = sum(
        gaussian.log_likelihood(torch.full_like(LABELS, t), x)
        for t, x in enumerate(values.unbind(1))
    )
    show("gaussian, every coefficient", accuracy=(total.argmax(1) == LABELS).double().mean().item())

    networks = {"learned": table("learned", ["learned"])["learned"]}
    networks |= {f"CNN, {k}": v for k, v in table("cnn", ["pre-processed", "random"]).items()}
    table("cnn", list(OBJECTIVES), 50)
    panels = {"Gaussian": table("gaussian", EVERY), "Faulty": table("faulty", EVERY, 1000)}
    curves_plot(panels | {"Networks": networks}).savefig(DOCS / "fovea.png")


for part in sys.argv[1:] or ["times", "tables"]:
    {"times": times, "tables": tables}[part]()
