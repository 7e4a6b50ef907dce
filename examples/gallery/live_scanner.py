"""A scanner that talks to a served agent. Put your hardware's calls in place of `Phantom`."""

import subprocess
import sys
from contextlib import closing

import matplotlib.pyplot as plt
import numpy as np

import sonoloop
from sonoloop.link.client import Link


class Phantom:
    """Speckle with a dark cyst and a bright pin."""

    depth, line = np.indices((112, 112))
    picture = np.random.default_rng(0).normal(0.4, 0.05, (112, 112)).astype(np.float32)
    picture[np.hypot(depth - 45, line - 40) < 14] = 0.05
    picture[np.hypot(depth - 80, line - 75) < 3] = 0.95

    def acquire(self, lines):
        return self.picture[:, lines]


command = [sys.executable, "-m", "sonoloop", "serve", "--port", "0"]  # or start it in a terminal
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    port = int(server.stderr.readline().rpartition(":")[2])
    with closing(Link(port=port)) as link:
        link.reset(geometry="lines", depth=60)
        steps = list(sonoloop.run(link, Phantom(), steps=32))
    server.terminate()

figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained")
for panel, frame in zip(panels, (1, 4, 12, 32), strict=True):
    panel.imshow(steps[frame - 1].belief["RECONSTRUCTION"], cmap="gray", vmin=0, vmax=1)
    panel.set(title=f"After {7 * frame} transmits", xticks=[], yticks=[])
figure.savefig("live_scanner.png")
