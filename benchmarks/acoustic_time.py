"""The picture against the time that sound needs to fire a frame, in 2D and 3D: one plot.

It uses the first 40 frames of each validation loop, and the first 14 volumes of each real series.
"""

import numpy as np
from common import DOCS, data, echo_loops, show
from matplotlib.figure import Figure

from sonoloop import LineAgent
from sonoloop.files.volumes import open_volumes
from sonoloop.lines.actions import LINE_SECONDS
from sonoloop.lines.evaluation.metrics import errors
from sonoloop.lines.evaluation.replay import replay

METHODS = {
    "the agent": {},
    "fixed comb or lattice, same model": {"policy": "golden"},
    "random lines, same model": {"policy": "random"},
    "conventional sweep": {"policy": "sweep", "model": "hold"},
}


def psnr(loops: list[np.ndarray], budget: int, options: dict[str, str]) -> float:
    """Over the second half of each loop, so that a sweep's first pass mostly does not count."""
    scores = []
    for seed, loop in enumerate(loops):
        steps = replay(LineAgent(loop.shape[1:], budget, seed=seed, **options), loop)
        each = [errors(step.belief.mean, truth)["psnr"] for step, truth in steps]
        scores.append(np.mean(each[len(each) // 2 :]))
    return float(np.mean(scores))


def volumes(name: str) -> list[np.ndarray]:
    return [np.stack([*open_volumes(data() / "volumes" / name).frames()])[:14]]


SCENES = {
    "2D, adult hearts": ([loop[:40] for loop in echo_loops()], (4, 7, 14, 28, 56)),
    "3D, a valve": (volumes("valve.npz"), (72, 144, 288, 576)),
    "3D, a fetal heart": (volumes("fetal.npz"), (72, 144, 288, 576)),
}
figure = Figure((11, 3.8), layout="constrained")
for axes, (scene, (loops, budgets)) in zip(figure.subplots(1, 3), SCENES.items(), strict=True):
    milliseconds = 1e3 * LINE_SECONDS * np.array(budgets)
    for method, options in METHODS.items():
        scores = [psnr(loops, budget, options) for budget in budgets]
        show(f"{scene}: {method}", **dict(zip(map(str, budgets), scores, strict=True)))
        axes.semilogx(milliseconds, scores, "o-", label=method)
    axes.set(title=scene, xlabel="acoustic time a frame (ms)", ylabel="PSNR (dB), higher is better")
    axes.set_xticks(milliseconds, [f"{ms:.3g}" for ms in milliseconds])
    axes.minorticks_off()
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig(DOCS / "acoustic_time.png")
