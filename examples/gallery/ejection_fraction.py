"""The left ventricle's area and ejection fraction, from 7 of 112 lines a frame. Needs PyTorch."""

import matplotlib.pyplot as plt

import sonoloop
from sonoloop.files.cine import bundled_loop
from sonoloop.lines.tasks.log import VentricleLog

agent = sonoloop.LineAgent(budget=7, task="ventricle")
scanner = sonoloop.Replay.from_file(bundled_loop())  # or the path of your own apical loop
beliefs = [step.belief for step in sonoloop.run(agent, scanner)]
log = VentricleLog.of(agent, beliefs)  # measures each frame with hindsight
print(*log.lines(), sep="\n")
figures = log.figures()

figure, (picture, curve) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
picture.imshow(beliefs[-1].mean, cmap="gray", vmin=0, vmax=0.6)
picture.contour(beliefs[-1].finding.mask, [0.5], colors="yellow")
picture.set(title="The last frame, with its outline", xlabel="line", ylabel="depth sample")
curve.plot(figures["area"])
curve.fill_between(range(len(beliefs)), figures["area_low"], figures["area_high"], alpha=0.3)
for beat in figures["beats"]:
    name = f"ejection fraction {beat['ejection_fraction']:.0%}"
    curve.axvspan(beat["diastole"], beat["systole"], color="orange", alpha=0.2, label=name)
    curve.legend()
curve.set(title="Area, with its 90% interval", xlabel="frame", ylabel="share of the imaged region")
figure.savefig("ejection_fraction.png")
