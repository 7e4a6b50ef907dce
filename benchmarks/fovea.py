"""The foveal models on MNIST's test set, and on pictures that are no digit.

    python fovea.py [times] [tables] [strangers]

`strangers` needs GLYPHS, the file that glyphs.py writes, and FASHION, a folder of Fashion-MNIST.
`tables` uses the first 1,000 images, and draws fovea.png.
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import data, show
from glyphs import DIGITS, LETTERS

from sonoloop.files.labelled import read_labelled
from sonoloop.fovea.agent import load_model
from sonoloop.fovea.decode import score
from sonoloop.fovea.figures import SCHEMES, Curves, curves
from sonoloop.fovea.pictures import prepare
from sonoloop.fovea.policies import POLICIES
from sonoloop.information.objectives import OBJECTIVES

IMAGES, LABELS, _ = read_labelled(data() / "mnist", "test")
EVERY = list(dict.fromkeys([*OBJECTIVES, *SCHEMES]))


def table(name: str, policies: list[str], count: int = 1000) -> Curves:
    result = curves(load_model(name), policies, IMAGES[:count], LABELS[:count])
    for policy, scores in result.items():
        cells = (f"{100 * s.accuracy:.2f}/{100 * s.compression:.2f}" for s in scores)
        print(f"| {name}, {count} | {policy} |", " | ".join(cells), "|", flush=True)
    return result


def times() -> None:
    timed = [("learned", "learned"), ("cnn", "pre-processed")]
    for name, policy in [*timed, *(("gaussian", x) for x in (*OBJECTIVES, "random"))]:
        model = load_model(name)
        (result,), ms = score(model, POLICIES[policy], IMAGES, LABELS, [model.threshold])
        show(f"{name}, {policy}", **result._asdict(), seconds=ms * len(LABELS) / 1e3)


def tables() -> None:
    gaussian = load_model("gaussian")
    values = gaussian.pyramid.transform(IMAGES).swapaxes(0, 1) / np.float64(255)
    total = sum(gaussian.log_likelihood(np.full_like(LABELS, t), x) for t, x in enumerate(values))
    show("gaussian, every coefficient", accuracy=np.mean(total.argmax(1) == LABELS))

    networks = {"learned": table("learned", ["learned"])["learned"]}
    networks |= {f"CNN, {k}": v for k, v in table("cnn", ["pre-processed"]).items()}
    panels = {"Gaussian": table("gaussian", EVERY), "Faulty": table("faulty", EVERY)}
    figure, row = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    for axes, (title, panel) in zip(row, (panels | {"Networks": networks}).items(), strict=True):
        for name, scores in panel.items():
            points = 100 * np.array([(s.compression, s.accuracy) for s in scores])
            axes.plot(*points.T, ".--" if name.endswith("random") else ".-", label=name)
        axes.set(title=title, xlabel="compression (%)", ylabel="accuracy (%)")
        axes.legend(fontsize="small")
    figure.savefig("fovea.png")


def strangers() -> None:
    model, rng = load_model(os.environ.get("FOVEA_MODEL", "learned")), np.random.default_rng(0)
    images, index, classes = read_labelled(Path(os.environ["GLYPHS"]), "test")
    characters = np.array(classes)[index]
    sets = {
        "Fashion-MNIST": read_labelled(Path(os.environ["FASHION"]), "test").images,
        "uniform noise": rng.integers(256, size=(1000, 28, 28), dtype=np.uint8),
        "normal noise": rng.normal(100, 60, (1000, 28, 28)).clip(0, 255).astype(np.uint8),
    }
    for name, some in list(sets.items()):  # as `sonoloop fovea PICTURE` would see them
        sets[f"{name}, prepared"] = np.array([prepare(x, (28, 28), 20) for x in some[:1000]])
    larger = (np.kron(x, np.ones((4, 4), np.uint8)) for x in sets["Fashion-MNIST"][:1000])
    sets["Fashion-MNIST, enlarged"] = np.array([prepare(x, (28, 28), 20) for x in larger])
    sets["letters in unseen fonts"] = images[np.isin(characters, list(LETTERS))]
    labelled = {name: (x, np.full(len(x), len(DIGITS))) for name, x in sets.items()}
    digits = np.isin(characters, list(DIGITS))
    labelled["digits in unseen fonts"] = images[digits], characters[digits].astype(int)
    for name, pair in (labelled | {"MNIST": (IMAGES, LABELS)}).items():
        (result,), _ = score(model, POLICIES["learned"], *pair, [model.threshold])
        show(name, images=len(pair[1]), **result._asdict())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["times", "tables", "strangers"]:
        {"times": times, "tables": tables, "strangers": strangers}[part]()
