"""The line agent on the validation loops: policies, budgets, noise, groups and hindsight.

Name the parts to run, of `policies`, `budgets`, `scanners` and `hindsight`; by default all run.
"""

import sys
from time import perf_counter
from typing import Any

import numpy as np
from common import echo_loops, interval, show

from sonoloop import LineAgent
from sonoloop.lines.evaluation.metrics import calibration, errors
from sonoloop.lines.evaluation.replay import averages, replay
from sonoloop.lines.review import review


def figures(mean: np.ndarray, std: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of one loop. A gross miss is over 0.15 and 4 deviations, of 10,000 inferred pixels."""
    lit, miss = truth.max(0) > 0.02, abs(mean - truth)[std > 0]
    return {
        **averages(map(errors, mean, truth)),
        "psnr_lit": averages(map(errors, mean[:, lit], truth[:, lit]))["psnr"],
        **calibration(mean, std, truth),
        "gross": 1e4 * np.mean((miss > 0.15) & (miss > 4 * std[std > 0])),
    }


def beliefs(seed: int, **options: Any) -> list[Any]:
    steps = replay(LineAgent(seed=seed, **options), LOOPS[seed], options.get("noise", 0.0), seed)
    return [step.belief for step, _ in steps]


def measure(**options: Any) -> dict[str, np.ndarray]:
    rows = []
    for seed, loop in enumerate(LOOPS):
        run = beliefs(seed, **options)
        mean, std = np.array([(belief.mean, belief.std) for belief in run]).swapaxes(0, 1)
        rows.append(figures(mean, std, loop) | {"lines": np.mean([len(b.lines) for b in run])})
    show(str(options), **averages(rows))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def compare(label: str, ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> None:
    gain = ours["psnr"] - theirs["psnr"]
    mae = interval(1e3 * (ours["mae"] - theirs["mae"]))
    show(label, db=interval(gain), loops_won=int((gain > 0).sum()), mae_thousandths=mae)


def policies() -> None:
    default = measure()
    for name in ("golden", "random", "equispaced"):
        compare(f"over {name}", default, measure(policy=name))
    compare("4 chosen over 6 random", measure(budget=4), measure(budget=6, policy="random"))
    for budget in (2, 14, 28):
        measure(budget=budget)
    measure(model="kalman")
    measure(model="hold", policy="sweep")


def budgets() -> None:
    compare("a mean budget over a fixed one", measure(mean_budget=7), measure())
    for target in (0.01, 0.015, 0.025):
        ratio = measure(target_error=target)["mae"] / target
        show("error over target", mean=ratio.mean(), least=ratio.min(), most=ratio.max())


def scanners() -> None:
    for options in ({"group": 4}, {"noise": 0.05}):
        compare("over golden", measure(**options), measure(**options, policy="golden"))
    measure(noise=0.02)
    measure(noise=0.2, budget=112)


def hindsight() -> None:
    stored = [[belief.measurement for belief in beliefs(seed)] for seed in range(len(LOOPS))]
    for lag in (1, 2, 4, None):
        start = perf_counter()
        past = [review(measured, lag=lag) for measured in stored]
        ms = 1e3 * (perf_counter() - start) / sum(map(len, stored))
        rows = (figures(*images, loop) for images, loop in zip(past, LOOPS, strict=True))
        show(f"lag {lag}", **averages(rows), ms=ms)


if __name__ == "__main__":
    LOOPS = [loop.astype(np.float32) for loop in echo_loops()]
    PARTS = {part.__name__: part for part in (policies, budgets, scanners, hindsight)}
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
