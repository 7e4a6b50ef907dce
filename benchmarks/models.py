"""Quality against time for every line model, and chosen against random lines (figure 5b).

It uses the first 16 frames of each validation loop, 7 lines and 4 samples.
"""

from time import perf_counter
from typing import Any

import numpy as np
from common import DOCS, echo_loops, show
from matplotlib.figure import Figure

from sonoloop import DiffusionModel, LineAgent
from sonoloop.lines.evaluation.metrics import gaussian_crps, similarity
from sonoloop.lines.evaluation.replay import averages, errors, replay
from sonoloop.lines.training.sampler import lateral_octaves, sample_crps

FRAMES, SAMPLES = 16, 4
LOOPS = [loop[:FRAMES] for loop in echo_loops()]
TRUE_OCTAVES = lateral_octaves(np.concatenate(LOOPS))


def measure(name: str, **options: Any) -> dict[str, dict[str, Any]]:
    """Figures for the model's mean, and for one of its samples."""
    rows: dict[str, list[dict[str, float]]] = {"mean": [], "sample": []}
    images: dict[str, list[np.ndarray]] = {"mean": [], "sample": []}
    for seed, loop in enumerate(LOOPS):
        for step, truth in replay(LineAgent(seed=seed, **options), loop):
            belief, start = step.belief, perf_counter()
            one = belief.sample()[0] if belief.likeliest is None else belief.likeliest
            extra, hidden = perf_counter() - start, ~belief.measured
            for kind, image, seconds, crps in (
                ("mean", belief.mean, 0, gaussian_crps(belief.mean - truth, belief.std)),
                ("sample", one, extra, sample_crps(belief.sample(SAMPLES), truth)),
            ):
                more = {"ssim": similarity(image, truth), "crps": crps[hidden].mean()}
                rows[kind].append(
                    errors(image, truth) | more | {"ms": 1e3 * (step.seconds + seconds)}
                )
                images[kind].append(image)
    results = {}
    for kind, table in rows.items():
        octaves = (lateral_octaves(np.array(images[kind])) - TRUE_OCTAVES).numpy()
        figures = averages(table) | {"ms": np.median([row["ms"] for row in table])}
        show(f"{name}, {kind}", **figures, octaves_db=octaves.astype(float).round(1).tolist())
        each = np.reshape([row["mae"] for row in table], (-1, FRAMES)).mean(1)
        results[f"{name}, {kind}"] = figures | {"spectrum": abs(octaves).max(), "each": each}
    return results


MODELS = {name: name for name in ("kalman", "neural")} | {
    "diffusion": DiffusionModel(samples=SAMPLES)
}
chosen = measure("interpolate", model="interpolate")
chance: dict[str, dict[str, Any]] = {}
for name, model in MODELS.items():
    chosen |= measure(name, model=model)
    if name != "kalman":
        chance |= measure(f"{name}, random", model=model, policy="random")

figure = Figure((12, 3.8), layout="constrained")
quality, speckle, paper = figure.subplots(1, 3)
for index, (name, row) in enumerate(chosen.items()):
    for axes, key, label in (
        (quality, "psnr", "PSNR (dB)"),
        (speckle, "spectrum", "worst octave (dB)"),
    ):
        axes.semilogx(row["ms"], row[key], "ox"[index % 2], color=f"C{index // 2}", label=name)
        axes.set(xlabel="ms a frame", ylabel=label)
figure.legend(*quality.get_legend_handles_labels(), loc="outside left center", fontsize="small")
for name, kind, colour in (
    ("neural", "mean", "C2"),
    ("diffusion", "mean", "C3"),
    ("diffusion", "sample", "C3"),
):
    ours, theirs = chosen[f"{name}, {kind}"]["each"], chance[f"{name}, random, {kind}"]["each"]
    show(f"{name}, {kind}: chosen beats random", loops=int((ours < theirs).sum()), of=len(ours))
    paper.plot(theirs, ours, "x" if kind == "sample" else "o", color=colour, ms=4)
paper.axline((0.03, 0.03), slope=1, color="gray", lw=1)
paper.set(xlabel="MAE, random lines", ylabel="MAE, chosen lines")
figure.savefig(DOCS / "models.png")
