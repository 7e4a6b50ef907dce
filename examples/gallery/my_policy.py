"""A policy of your own against ours, as a figure for a paper."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sonoloop
from sonoloop.files.cine import bundled_loop


def longest_unseen(forecast, budget, rng):
    """Fires the line that has waited longest in each of `budget` equal bands."""
    bands = np.array_split(np.arange(len(forecast.age)), budget)
    return [band[forecast.age[band].argmax()] for band in bands]


result = sonoloop.study(
    files=bundled_loop(),  # give a folder of loops to get intervals and a test of significance
    policies=[longest_unseen, "information", "random"],
    budgets=[4, 7, 14],
    out="my-study",
)
print(result.verdict)
print("Ready-made figures:", *sorted(path.name for path in Path("my-study").glob("*.svg")))

figure, axes = plt.subplots(figsize=(5.5, 3.5), layout="constrained")
for policy in dict.fromkeys(row["policy"] for row in result.rows):
    rows = [row for row in result.rows if row["policy"] == policy]
    axes.plot([row["budget"] for row in rows], [row["psnr"] for row in rows], "o-", label=policy)
axes.set(xlabel="lines a frame", ylabel="PSNR (dB), higher is better")
axes.legend()
figure.savefig("my_policy.png")
