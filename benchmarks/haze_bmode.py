"""B-mode dehazing: loops against the stream, and the ventricle's Dice under simulated haze."""

from time import perf_counter

import numpy as np
import torch
from common import data, show
from torch.nn import functional as F

from sonoloop import Dehazer, dehaze, gcnr
from sonoloop.acoustics.conversion import to_lines, to_picture
from sonoloop.files.cine import open_cine
from sonoloop.files.collection import list_stills
from sonoloop.files.survey import survey
from sonoloop.haze.estimator import SIDE
from sonoloop.haze.lessons import DECADES, add_haze
from sonoloop.lines.tasks.ventricle import Segmenter
from sonoloop.lines.training.outlines import read_mask

contrast: dict[str, list[float]] = {"input": [], "loop": [], "stream": []}
ms = []
for path in sorted((data() / "echo/val").glob("hazy-*.mkv")):
    frames = np.stack(list(open_cine(path).frames())) / np.float32(255)
    stream, start = Dehazer(), perf_counter()
    live = np.stack([stream(frame) for frame in frames])
    ms.append(1e3 * (perf_counter() - start) / len(frames))
    marks = np.load(path.with_name(f"{path.stem}-regions.npz"))
    for name, loop in (("input", frames), ("loop", dehaze(frames)), ("stream", live)):
        for time, septum, cavity in zip(
            marks["frames"], marks["septum"], marks["cavity"], strict=True
        ):
            levels = (np.rint(loop[time] * 255) // 4).clip(
                0, 63
            )  # 64 grey bins from black to white
            contrast[name].append(gcnr(levels[septum], levels[cavity], 1024))
show(
    "gCNR", **{name: np.mean(values) for name, values in contrast.items()}, stream_ms=np.median(ms)
)

segmenter = Segmenter.load()
dice: dict[str, list[float]] = {"clean": [], "hazy": [], "dehazed": []}
torch.manual_seed(0)
for path in list_stills([data() / "camus/val"]):
    found, truth = survey(path), read_mask(path)
    clean = found.preview / np.float32(255)
    cloud = F.interpolate(
        add_haze(torch.zeros(1, SIDE, SIDE), torch.tensor(0.55))[None], clean.shape
    )
    power = 10 ** (DECADES * clean) + 10 ** (DECADES * cloud[0, 0].numpy()) - 1
    hazy = (np.log10(power) / DECADES).clip(0, 1) * found.usable
    there = to_lines(found.geometry, (112, 112), found.usable)
    back = to_picture(found.geometry, (112, 112), *map(np.arange, clean.shape))
    for name, image in zip(dice, (clean, hazy, dehaze(hazy, geometry=found.geometry)), strict=True):
        mask = back(segmenter(torch.from_numpy(there(image))[None])[0].numpy()) > 0
        dice[name].append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
show("Dice on CAMUS", **{name: np.mean(values) for name, values in dice.items()})
