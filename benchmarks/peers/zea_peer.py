"""zea's scan-line loop with the settings of tue-bmd/casl. Random weights time the same.

The first frame's 500 steps are skipped, and two frames that compile are not timed.
"""

import json
import os
import sys
from time import perf_counter

os.environ["KERAS_BACKEND"] = "torch"

import numpy as np
import torch
from zea.agent.selection import GreedyEntropy
from zea.models.diffusion import DiffusionModel

SIDE, FRAMES, SAMPLES, LINES, STEPS, LAST_STEPS, WARM_UP = 112, 3, 2, 7, 500, 25, 2

model = DiffusionModel(
    (SIDE, SIDE, FRAMES),
    input_range=(-1, 1),
    network_kwargs={"widths": [32, 64, 96, 128], "block_depth": 2},
)
selector = GreedyEntropy(LINES, SIDE, SIDE, SIDE)
samples = torch.randn(SAMPLES, SIDE, SIDE, FRAMES)
mask, measured = torch.zeros(2, SIDE, SIDE, FRAMES)
times = []
for frame in 2 * torch.from_numpy(np.load(sys.argv[1])) - 1:
    start = perf_counter()
    _, chosen = selector.sample(samples[None, ..., -1])
    mask = torch.cat([mask[..., 1:], chosen[0, ..., None].float()], -1)
    measured = torch.cat([measured[..., 1:], frame[..., None]], -1) * mask
    samples = model.posterior_sample(
        measured,
        n_samples=SAMPLES,
        n_steps=STEPS,
        initial_step=STEPS - LAST_STEPS,
        initial_samples=samples,
        mask=mask,
        omega=10.0,
    ).detach()
    samples = samples.reshape(SAMPLES, SIDE, SIDE, FRAMES).clamp(-1, 1)
    times.append(1e3 * (perf_counter() - start))
print(
    json.dumps(
        {"ms": float(np.median(times[WARM_UP:])), "parameters": model.network.count_params()}
    )
)
