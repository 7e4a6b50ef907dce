"""A beating heart in 3D, from a sixteenth of its lines. Saves volume.png."""

import matplotlib.pyplot as plt

import sonoloop
from sonoloop.acoustics.heart import beating_heart

agent = sonoloop.LineAgent(shape=(96, 48, 48), budget=144)  # (depth, azimuth, elevation)
for volume in beating_heart(agent.shape, count=20):
    lines = agent.act()  # numbered row by row
    belief = agent.perceive(volume.reshape(96, -1)[:, lines])

images = {"Measured": volume * belief.measured, "Inferred": belief.mean, "True": volume}
figure, axes = plt.subplots(2, 3, figsize=(7, 6), height_ratios=(1.4, 1), layout="constrained")
for (along, across), (title, image) in zip(axes.T, images.items(), strict=True):
    along.imshow(image[:, :, 24], "gray", vmin=0, vmax=0.9, aspect="auto")
    along.set(title=title, xlabel="azimuth", ylabel="depth")
    across.imshow(image[45], "gray", vmin=0, vmax=0.9)
    across.set(xlabel="elevation", ylabel="azimuth")
figure.savefig("volume.png")
