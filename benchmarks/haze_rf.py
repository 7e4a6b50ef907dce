"""Joint diffusion on RF, and the paper's figure 4b. `--bm3d` adds BM3D (pip install bm3d),
which is for non-commercial use only.

Tissue is simulated from the clean validation loops, at haze levels between the trained ones.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from common import DOCS, ECHO_SECTOR, data, median_ms, show
from scipy.ndimage import gaussian_filter
from torch import Tensor

from sonoloop import dehaze_rf, gcnr, speckle_width
from sonoloop.files.collection import load_recording
from sonoloop.files.rf import read_rf
from sonoloop.haze import priors, simulate
from sonoloop.haze.rf import PEAK, compand, expand, log_envelope, standardise
from sonoloop.lines.evaluation.replay import averages, errors
from sonoloop.networks.patches import PatchNet
from sonoloop.networks.weights import Stored
from sonoloop.report.page import new_figure
from sonoloop.training.fit import Job, Plan, fit

SHAPE, LEVELS, PATIENTS, LOOP = (512, 64), (-39, -33, -27, -21), 5, 8
TISSUE_MEMORY, HAZE_MEMORY = 0.5, 0.98  # correlation from frame to frame, for the temporal filter
rng = np.random.default_rng(0)


class Scene:
    def __init__(self, path: Path, level: float) -> None:
        frames, geometry = load_recording(path, ECHO_SECTOR)
        amplitude = simulate.echogenicity(frames[20:21], geometry, SHAPE)[0]
        self.clean, haze = simulate.tissue(amplitude, rng), simulate.haze(SHAPE, level, rng)
        self.loop, tissue = [self.clean + haze], self.clean
        for _ in range(LOOP - 1):
            tissue = TISSUE_MEMORY * tissue + (1 - TISSUE_MEMORY**2) ** 0.5 * simulate.tissue(
                amplitude, rng
            )
            haze = HAZE_MEMORY * haze + (1 - HAZE_MEMORY**2) ** 0.5 * simulate.haze(
                SHAPE, level, rng
            )
            self.loop.append(tissue + haze)
        decibels = 20 * np.log10(amplitude)
        self.wall, self.cavity = (decibels > -35) & (decibels < -15), decibels < -47

    def judge(self, picture: np.ndarray) -> dict[str, float]:
        truth = log_envelope(self.clean, 1)
        widths = [speckle_width((x - gaussian_filter(x, 6)) * self.wall) for x in (picture, truth)]
        gain = errors(picture, truth)["psnr"] - errors(log_envelope(self.loop[0], 1), truth)["psnr"]
        contrast = gcnr(picture[self.wall], picture[self.cavity], 64)
        return {"gain_db": gain, "gcnr": contrast, "width": widths[0] / widths[1]}


class Supervised(Stored):
    kind = "supervised"

    def __init__(self) -> None:
        super().__init__()
        self.body = PatchNet(1, 2, 4, (32, 48))

    def forward(self, y: Tensor) -> Tensor:
        detail, gain = self.body(3 * y).chunk(2, 1)
        return y + gain * y + detail / 3


def supervised() -> Supervised:
    """The priors' network and data, but trained on pairs, for a minute."""
    tissue = priors.tissue_frames(
        sorted((data() / "echo/train").glob("*.mkv"))[::3], ECHO_SECTOR, None
    )
    haze = priors.haze_frames([], None)

    def losses(network: Supervised, rng: np.random.Generator) -> Iterator[Tensor]:
        while True:
            x, h = (
                priors.patches(tissue, priors.GAINS, 16, rng),
                priors.patches(haze, priors.LEVELS, 16, rng),
            )
            yield (network(compand(expand(x) + expand(h))) - x).square().mean()

    with TemporaryDirectory() as folder:
        fit(
            Job(Supervised().place("cpu"), losses, lambda _: {}, 4e-3), Path(folder, "net"), Plan(1)
        )
        return Supervised.load(Path(folder, "net"))


def network_method(scene: Scene, share: float) -> np.ndarray:
    y = torch.tensor(scene.loop[0], dtype=torch.float32)[None, None]
    return log_envelope(y.lerp(expand(NETWORK(compand(y))), share)[0, 0].numpy(), 1)


def low_rank(scene: Scene, share: float) -> np.ndarray:
    """Removes the slowest temporal component of the RF, which is what nearly still haze is."""
    stack = np.reshape(scene.loop, (LOOP, -1))
    slowest = np.linalg.svd(stack @ stack.T)[0][:, 0]
    return log_envelope(scene.loop[0] - share * slowest[0] * (slowest @ stack).reshape(SHAPE), 1)


NETWORK = supervised()
METHODS: dict[str, tuple[Callable[[Scene, float], np.ndarray], tuple[float, ...]]] = {
    "joint diffusion": (
        lambda s, gamma: log_envelope(dehaze_rf(s.loop[0], gamma)[0], 1),
        (0, 0.5, 1, 2),
    ),
    "low-rank temporal filter": (low_rank, (0, 0.5, 0.8, 1)),
    "supervised network": (network_method, (0, 0.5, 0.8, 1)),
}
if "--bm3d" in sys.argv:
    from bm3d import bm3d

    METHODS["BM3D"] = lambda s, sigma: bm3d(log_envelope(s.loop[0], 1), sigma), (0.03, 0.07, 0.15)

paths = sorted((data() / "echo/val").glob("clean-*.mkv"))[:PATIENTS]
figure = new_figure(12, 3.6)
for axes, level in zip(figure.subplots(1, len(LEVELS)), LEVELS, strict=True):
    scenes = [Scene(path, level) for path in paths]
    for name, (method, strengths) in METHODS.items():
        rows = [averages(scene.judge(method(scene, x)) for scene in scenes) for x in strengths]
        for strength, row in zip(strengths, rows, strict=True):
            show(f"haze at {level} dB, {name} {strength}", **row)
        axes.plot([row["width"] for row in rows], [row["gcnr"] for row in rows], "o-", label=name)
    axes.set(title=f"haze at {level} dB", xlabel="speckle width, over the truth's", ylabel="gCNR")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig(DOCS / "haze.png")

for path in sorted((data() / "rf").glob("*.mha")):
    real = read_rf(path)
    assert real is not None
    clean = standardise(real[0])[0]
    clean /= np.percentile(abs(clean), PEAK)
    hazy = clean + simulate.haze(clean.shape, -26, rng)
    before, after = (
        errors(log_envelope(x, 1), log_envelope(clean, 1))["psnr"]
        for x in (hazy, dehaze_rf(hazy)[0])
    )
    show(path.name, psnr_before=before, psnr_after=after)
frame = simulate.tissue(np.ones((1024, 128)), rng)
show("1024x128", ms=median_ms(lambda: dehaze_rf(frame), 1))
