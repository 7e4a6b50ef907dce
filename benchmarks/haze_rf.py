"""Joint diffusion on RF, and the paper's figure 4b. `--bm3d` adds BM3D (pip install bm3d),
which is for non-commercial use only.

Tissue is simulated from the clean validation loops, at haze levels between the trained ones.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import DOCS, ECHO_SECTOR, data, median_ms, show
from haze_rf_baseline import WEIGHTS, Supervised
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from sonoloop import dehaze_rf, gcnr, speckle_width
from sonoloop.files.collection import load_recording
from sonoloop.files.rf import read_rf
from sonoloop.haze.rf import PEAK, log_envelope, standardise
from sonoloop.haze.rf_priors import RFPriors, compand, expand
from sonoloop.haze.training import simulate

SHAPE, LEVELS, PATIENTS, LOOP = (512, 64), (-45, -39, -33, -27, -21), 5, 8
TISSUE_MEMORY, HAZE_MEMORY = 0.5, 0.98  # correlation from frame to frame, for the temporal filter
rng = np.random.default_rng(0)


def psnr(picture: np.ndarray, truth: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean((picture - truth) ** 2)))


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
        gain = psnr(picture, truth) - psnr(log_envelope(self.loop[0], 1), truth)
        contrast = gcnr(picture[self.wall], picture[self.cavity], 64)
        return {"gain_db": gain, "gcnr": contrast, "width": widths[0] / widths[1]}


def network_method(scene: Scene, share: float) -> np.ndarray:
    y = torch.tensor(scene.loop[0], dtype=torch.float32)[None, None]
    return log_envelope(y.lerp(expand(NETWORK(compand(y))), share)[0, 0].numpy(), 1)


def low_rank(scene: Scene, share: float) -> np.ndarray:
    """Removes the slowest temporal component of the RF, which is what nearly still haze is."""
    stack = np.reshape(scene.loop, (LOOP, -1))
    slowest = np.linalg.svd(stack @ stack.T)[0][:, 0]
    return log_envelope(scene.loop[0] - share * slowest[0] * (slowest @ stack).reshape(SHAPE), 1)


def first_guess(rf: np.ndarray, share: float = 1) -> np.ndarray:
    """`rf` less `share` of the haze that our sampler starts from."""
    standard = standardise(rf)[0]
    peak = np.percentile(abs(standard), PEAK)
    return rf - share * peak * PRIORS.find_haze(standard / peak, 1, 0, rng)[0]


NETWORK, PRIORS = Supervised.load(WEIGHTS), RFPriors.load()
METHODS: dict[str, tuple[Callable[[Scene, float], np.ndarray], tuple[float, ...]]] = {
    "joint diffusion": (
        lambda s, gamma: log_envelope(dehaze_rf(s.loop[0], gamma)[0], 1),
        (0, 0.5, 1, 2),
    ),
    "our first guess alone": (
        lambda s, share: log_envelope(first_guess(s.loop[0], share), 1),
        (0, 0.8, 1),
    ),
    "low-rank temporal filter": (low_rank, (0, 0.5, 0.8, 1)),
    "supervised network": (network_method, (0, 0.7, 0.8, 0.9, 1)),
}
if "--bm3d" in sys.argv:
    from bm3d import bm3d

    METHODS["BM3D"] = lambda s, sigma: bm3d(log_envelope(s.loop[0], 1), sigma), (0.03, 0.07, 0.15)

paths = sorted((data() / "echo/val").glob("clean-*.mkv"))[:PATIENTS]
figure = Figure((14, 3.6), dpi=80, layout="constrained")
for axes, level in zip(figure.subplots(1, len(LEVELS)), LEVELS, strict=True):
    scenes = [Scene(path, level) for path in paths]
    for name, (method, strengths) in METHODS.items():
        judged = [[scene.judge(method(scene, x)) for scene in scenes] for x in strengths]
        rows = [{key: np.mean([row[key] for row in part]) for key in part[0]} for part in judged]
        for strength, row in zip(strengths, rows, strict=True):
            show(f"haze at {level} dB, {name} {strength}", **row)
        axes.plot([row["width"] for row in rows], [row["gcnr"] for row in rows], "o-", label=name)
    axes.set(title=f"haze at {level} dB", xlabel="speckle width, over the truth's", ylabel="gCNR")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
figure.savefig(DOCS / "haze.png")

for path in sorted((data() / "rf").glob("*.mha")):
    real = read_rf(path)
    assert real is not None
    clean = standardise(real[0])[0]
    clean /= np.percentile(abs(clean), PEAK)
    hazy = clean + simulate.haze(clean.shape, -26, rng)
    results = {"hazy": hazy, "first_guess": first_guess(hazy), "dehazed": dehaze_rf(hazy)[0]}
    truth = log_envelope(clean, 1)
    figures = {name: psnr(log_envelope(x, 1), truth) for name, x in results.items()}
    show(path.name, **figures, power_lost_without_haze=dehaze_rf(clean)[1].var() / clean.var())
frame = simulate.tissue(np.ones((1024, 128)), rng)
show("1024x128", ms=median_ms(lambda: dehaze_rf(frame), 1))
