"""What choosing is worth, on the validation loops: policies, budgets and the ventricle task."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # one process a core

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from common import echo_loops, interval, show

from sonoloop import LineAgent
from sonoloop.lines.evaluation.quality import gaussian_crps
from sonoloop.lines.evaluation.record import Z90
from sonoloop.lines.evaluation.replay import averages, errors, replay


def one(options: dict[str, Any], seed: int, loop: np.ndarray) -> dict[str, float]:
    agent, rows = LineAgent(seed=seed, **options), []
    for step, truth in replay(agent, loop):
        belief = step.belief
        row = errors(belief.mean, truth) | {"lines": len(step.action)}
        row["crps"] = gaussian_crps(belief.mean - truth, belief.std)[~belief.measured].mean()
        if agent.task:  # against the segmenter's own result on the whole frame: model-labelled
            full = float(agent.task(torch.from_numpy(truth)))
            miss = abs(belief.value - full)
            row |= {"area_miss": miss, "area": full, "covered": miss <= Z90 * belief.value_std}
        rows.append(row)
    return averages(rows)


def measure(**options: Any) -> dict[str, np.ndarray]:
    rows = list(pool.map(partial(one, options), range(len(loops)), loops))
    show(str(options), **averages(rows))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def policies() -> None:
    default, golden, chance = (measure(policy=name) for name in ("information", "golden", "random"))
    show("over golden", db=interval(default["psnr"] - golden["psnr"]))
    wins = int((default["psnr"] > chance["psnr"]).sum())
    show("over random", db=interval(default["psnr"] - chance["psnr"]), loops=wins)
    show("mean budget over golden", db=interval(measure(mean_budget=7)["psnr"] - golden["psnr"]))
    for few, many in ((measure(budget=4), 6), (default, 14)):
        gap = measure(budget=many, policy="random")["mae"] - few["mae"]
        show(f"MAE of {many} random lines less chosen, thousandths", gap=interval(1e3 * gap))
    for target in (0.015, 0.025):
        ratio = measure(target_error=target)["mae"] / target
        show("error over target", mean=ratio.mean(), least=ratio.min(), most=ratio.max())
    for budget in (2, 14, 28):
        measure(budget=budget)
    measure(policy="equispaced")
    measure(model="kalman")


def task() -> None:
    budgets = 5, 7, 10, 14, 20
    golden = np.array(
        [measure(task="ventricle", policy="golden", budget=k)["area_miss"] for k in budgets]
    )
    draws = np.random.default_rng(0).integers(len(loops), size=(1000, len(loops)))

    def share(ours: dict[str, np.ndarray], chosen: np.ndarray) -> float:
        """Our lines over those that `golden` needs for the same error, on the `chosen` loops."""
        curve, miss = np.log(golden[:, chosen].mean(1)), np.log(ours["area_miss"][chosen].mean())
        return ours["lines"][chosen].mean() / np.exp(np.interp(-miss, -curve, np.log(budgets)))

    for kind, lines in product(("budget", "mean_budget"), (5, 7, 10)):
        ours = measure(task="ventricle", **{kind: lines})
        low, high = np.percentile([share(ours, chosen) for chosen in draws], [2.5, 97.5])
        show(
            "share of golden's lines", share=share(ours, np.arange(len(loops))), low=low, high=high
        )


if __name__ == "__main__":
    loops = echo_loops()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in sys.argv[1:] or ["policies", "task"]:
            {"policies": policies, "task": task}[name]()
