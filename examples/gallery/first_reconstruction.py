"""A beating heart from 7 of its 112 lines a frame."""

import matplotlib.pyplot as plt

import sonoloop
from sonoloop.files.cine import bundled_loop

agent = sonoloop.LineAgent(shape=(112, 112), budget=7)
scanner = sonoloop.Replay.from_file(bundled_loop())  # or the path of your own loop
*_, last = sonoloop.run(agent, scanner, steps=20)
belief = last.belief

pictures = {
    "The 7 lines fired": belief.mean * belief.measured,
    "Reconstruction": belief.mean,
    "Uncertainty, times 5": 5 * belief.std,
    "All 112 lines": scanner.truth,
}
figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained")
for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
    panel.imshow(picture, cmap="gray", vmin=0, vmax=0.6)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("first_reconstruction.png")
