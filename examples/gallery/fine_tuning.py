"""Fine-tuning the filter on your own anatomy. Here that is a generated vessel. Needs PyTorch."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sonoloop
from sonoloop.workflows.train import Training
from sonoloop.workflows.train.lines import train_line_model


def vessel(seed):
    """A pulsing tube in speckle, as (time, depth, line). Use your own recordings instead."""
    rng = np.random.default_rng(seed)
    time, depth, line = np.ogrid[:30, :112, :112]
    off_axis = abs(depth - rng.uniform(40, 70) - rng.uniform(-0.2, 0.2) * line)
    wall = off_axis - 12 - 3 * np.sin(time / 3)
    return (0.35 * (wall > 0) + 0.4 * np.exp(-(wall**2) / 6)) * rng.uniform(0.9, 1.1, (112, 112))


Path("my-loops").mkdir()
for patient in range(4):
    np.save(f"my-loops/patient{patient}.npy", vessel(patient))

# The same as: sonoloop train neural my-loops --geometry lines --from default --steps 20
# Real use needs thousands of steps. The best weights on a held-out patient are kept.
result = train_line_model(
    "neural", Training(steps=20), [Path("my-loops")], geometry="lines", start="default"
)
print("before:", result["start"], "after:", result["validation"])

unseen = vessel(99)
figure, axes = plt.subplots(figsize=(5.5, 3.5), layout="constrained")
for label, model in (("shipped", "neural"), ("fine-tuned", result["model"])):
    steps = sonoloop.run(sonoloop.LineAgent(model=model), sonoloop.Replay(unseen))
    axes.plot(
        [abs(s.belief.mean - x).mean() for s, x in zip(steps, unseen, strict=True)], label=label
    )
axes.set(xlabel="frame of an unseen patient", ylabel="mean absolute error", ylim=(0, None))
axes.legend()
figure.savefig("fine_tuning.png")
