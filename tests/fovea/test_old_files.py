"""Model files of format 1 give what they gave when it was current, for any classes and size."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from sonoloop import FovealAgent, FovealScanner, run

TRIPLETS, FIXATIONS, CLASSES, WIDTH = 86, 64, 3, 16  # for images of 12 by 14
SHAPES = {
    "gaussian": {},
    "cnn": {
        "merge.0.weight": (32, 12),
        "merge.1.weight": (64, 140),
        "merge.2.weight": (128, 268),
        "hidden.weight": (512, 132),
        "out.weight": (CLASSES, 512),
    },
    "learned": {"embed.weight": (4 * TRIPLETS, WIDTH)}
    | {
        f"{layer}.{part}": shape[: 2 if part == "weight" else 1]
        for layer, shape in {
            "blocks.0.0": (WIDTH,),
            "blocks.0.1": (2 * WIDTH, WIDTH),
            "blocks.0.3": (WIDTH, WIDTH),
            "norm": (WIDTH,),
            "out": (CLASSES, WIDTH),
            "gain": (TRIPLETS, WIDTH),
        }.items()
        for part in ("weight", "bias")
    },
}
# Four fixations, and the belief after them, as sonoloop gave them in format 1.
RECORDED = {
    ("learned", "learned"): ([(1, 5), (6, 4), (3, 4), (7, 5)], [0.63743, 0.01639, 0.34618]),
    ("cnn", "pre-processed"): ([(0, 0), (1, 6), (1, 5), (7, 6)], [0.30062, 0.29441, 0.40496]),
    ("cnn", "infomax"): ([(0, 0), (1, 2), (3, 0), (0, 6)], [0.13312, 0.76274, 0.10414]),
    ("gaussian", "iglb"): ([(7, 4), (7, 6), (7, 2), (0, 0)], [0.07974, 0.84766, 0.0726]),
    ("gaussian", "ci"): ([(7, 4), (3, 1), (7, 7), (7, 2)], [0.30031, 0.69239, 0.00731]),
}


def write_format_1(folder, kind):
    rng = np.random.default_rng(0)
    shapes = SHAPES[kind] | {"prototypes": (CLASSES, TRIPLETS, 3)}
    weights = {name: rng.normal(0, 2 * size[-1] ** -0.5, size) for name, size in shapes.items()}
    weights["prototypes"] *= 100
    weights = {name: values.astype(np.float16) for name, values in weights.items()}
    weights["routes"] = np.array([rng.permutation(FIXATIONS) for _ in range(CLASSES + 1)])
    settings = {"shape": [12, 14], "classes": ["a", "b", "c"], "extent": 0}
    if kind == "learned":
        settings |= {"width": WIDTH, "depth": 1}
    if kind == "gaussian":
        factor = rng.normal(size=(TRIPLETS, CLASSES, 3, 9))
        weights["blank"] = rng.uniform(0, 0.4, (TRIPLETS, CLASSES))
        weights["mean"] = rng.normal(size=(TRIPLETS, CLASSES, 3))
        weights["covariance"] = factor @ factor.swapaxes(2, 3)
    header = {"format": 1, "kind": f"fovea-{kind}", "settings": settings}
    save_file(weights, path := folder / "old.safetensors", {"sonoloop": json.dumps(header)})
    return path


def glances(path, policy):
    image = np.random.default_rng(1).integers(256, size=(12, 14), dtype=np.uint8)
    steps = list(run(FovealAgent(path, policy, 0), FovealScanner(image), 4))
    return [step.action for step in steps], steps[-1].belief.mean


@pytest.mark.parametrize(("kind", "policy"), RECORDED)
def test_an_old_file_gives_the_recorded_result(tmp_path, kind, policy):
    fixations, chances = glances(write_format_1(tmp_path, kind), policy)
    assert fixations == RECORDED[kind, policy][0]
    assert chances == pytest.approx(RECORDED[kind, policy][1], abs=2e-5)
