"""Channel data: let the agent mix focused transmits and diverging waves, as the noise allows."""

import matplotlib.pyplot as plt
import numpy as np

import sonoloop
from sonoloop.files.cine import bundled_loop
from sonoloop.lines.evaluation.sources import open_source

frames = list(open_source(bundled_loop(), (112, 112)).frames())[:12]
figure, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")

for axis, snr in zip(axes[1:], (80, 55, 40), strict=True):
    scanner = sonoloop.SimulatedScanner(frames, snr=snr)  # turns the loop into element signals
    agent = sonoloop.TransmitAgent(**scanner.settings, budget=7)
    for _ in frames:
        transmits = agent.act()  # .delays and .gains, for each transmit and element
        belief = agent.perceive(scanner.acquire(transmits))
    z, x = agent.layout.to_picture(*np.indices(agent.shape) / 111)  # millimetres
    wide = transmits.kinds.count("diverging")
    axis.pcolormesh(x, z, belief.mean, cmap="gray", vmin=0, vmax=0.7, shading="gouraud")
    axis.set_title(f"SNR {snr} dB\n{wide} diverging, {7 - wide} focused")

axes[0].pcolormesh(x, z, scanner.truth, cmap="gray", vmin=0, vmax=0.7, shading="gouraud")
axes[0].set(title="No noise\n112 focused transmits", ylabel="depth (mm)")
for axis in axes:
    axis.set(aspect="equal", ylim=(135, 0), facecolor="black", xlabel="mm")
figure.savefig("channel_data.png", dpi=100)
