"""Focused transmits, diverging waves and the agent's mix of them, at equal acoustic time.

Each val loop is turned into channel data by the simulator, and scanned with 7 transmits a frame.
The truth is the full focused scan of the same instant, without noise.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from common import echo_loops, interval

from sonoloop.lines.evaluation.metrics import calibration, errors
from sonoloop.loop import run
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.simulator import SimulatedScanner

METHODS = {
    "sweep": {"waves": "focused", "model": "hold", "policy": "sweep"},
    "focused": {"waves": "focused"},
    "diverging": {"waves": "wide"},
    "mix": {"waves": "mixed"},
}
CONDITIONS = "70", "55", "40", "harmonic-60"


def scan(
    loop: np.ndarray, seed: int, condition: str, method: str, model: str | None
) -> list[float]:
    """PSNR, PSNR where the loop is ever lit, coverage, and wide waves a frame."""
    snr, harmonic = float(condition.removeprefix("harmonic-")), condition.startswith("harmonic")
    scanner = SimulatedScanner(loop, snr=snr, harmonic=harmonic, seed=seed)
    choice = {"model": model} | (METHODS.get(method) or {"waves": int(method)})
    agent, lit, rows = TransmitAgent(**scanner.settings, budget=7, **choice), loop.max(0) > 0.02, []
    for step in run(agent, scanner):
        mean, truth = step.belief.mean, scanner.truth
        psnrs = errors(mean, truth)["psnr"], errors(mean[lit], truth[lit])["psnr"]
        coverage = calibration(mean, step.belief.std, truth)["coverage90"]
        rows.append([*psnrs, coverage, step.action.kinds.count("diverging")])
    return np.nanmean(rows, 0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conditions", nargs="+", default=CONDITIONS, help="SNRs in dB")
    parser.add_argument("--methods", nargs="+", default=METHODS, help="or numbers of wide waves")
    parser.add_argument("--split", default="val")
    parser.add_argument("--every", type=int, default=1, help="take every nth loop")
    parser.add_argument("--frames", type=int, default=32, help="from the start of each loop")
    parser.add_argument("--model")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    loops = [loop[: given.frames] for loop in echo_loops(given.split)[:: given.every]]
    with ProcessPoolExecutor(given.workers) as pool:
        jobs = {
            key: [pool.submit(scan, loop, n, *key, given.model) for n, loop in enumerate(loops)]
            for key in product(given.conditions, given.methods)
        }
        for condition in given.conditions:
            found = {
                m: np.array([job.result() for job in jobs[condition, m]]) for m in given.methods
            }
            for method, rows in found.items():
                text = "PSNR {:.2f}, lit {:.2f}, coverage {:.3f}, wide {:.1f}".format(*rows.mean(0))
                print(f"{condition:>12} {method:>9}: {text}", flush=True)
            if {"focused", "diverging", "mix"} <= set(found):
                better = max(found["focused"][:, 0], found["diverging"][:, 0], key=np.mean)
                print(f"{'':>23} mix over the better: {interval(found['mix'][:, 0] - better)} dB")


if __name__ == "__main__":
    main()
