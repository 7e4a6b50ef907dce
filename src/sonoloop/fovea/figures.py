"""The comparisons in the paper's figures 3 and 5."""

from collections.abc import Sequence

import numpy as np

from sonoloop.fovea.decode import Score, score
from sonoloop.fovea.gaussian import FaultyGaussian, GatedGaussian
from sonoloop.fovea.model import FovealModel
from sonoloop.fovea.policies import POLICIES
from sonoloop.information.objectives import OBJECTIVES

GAUSSIAN_THRESHOLDS = 1e-1, 1e-2, 1e-3, 1e-4, 1e-5
NETWORK_THRESHOLDS = 1, 0.3, 0.1, 0.03, 0.01
SCHEMES = "iglb", "sharp-iglb", "pre-processed", "generic", "random"
Curves = dict[str, list[Score]]


def curves(
    model: FovealModel, policies: Sequence[str], images: np.ndarray, labels: np.ndarray
) -> Curves:
    thresholds = GAUSSIAN_THRESHOLDS if isinstance(model, GatedGaussian) else NETWORK_THRESHOLDS
    return {name: score(model, POLICIES[name], images, labels, thresholds)[0] for name in policies}


def paper_figures(
    gaussian: GatedGaussian, cnn: FovealModel | None, images: np.ndarray, labels: np.ndarray
) -> dict[str, dict[str, Curves]]:
    faulty = FaultyGaussian(gaussian.file)
    objectives = [*OBJECTIVES, "random"]
    everything = list(dict.fromkeys([*objectives, *SCHEMES]))
    sound, flawed = (curves(model, everything, images, labels) for model in (gaussian, faulty))
    third = {"Baseline model": {name: sound[name] for name in objectives}}
    if cnn is not None:
        third["CNN"] = curves(cnn, objectives, images, labels)
    fifth = {
        "A: objectives, faulty model": {name: flawed[name] for name in objectives},
        "B: schemes, baseline model": {name: sound[name] for name in SCHEMES},
        "C: schemes, faulty model": {name: flawed[name] for name in SCHEMES},
    }
    return {"Figure 3: objectives": third, "Figure 5: a faulty model, and cheap schemes": fifth}
