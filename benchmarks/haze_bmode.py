"""B-mode dehazing: the contrast gained, and what is kept, invented or touched elsewhere.

`haze_bmode.py [MODEL]` measures the shipped model, or the one in that file.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np
from common import data, show
from scipy import ndimage

from sonoloop import Dehazer, dehaze, gcnr, ks
from sonoloop.acoustics.geometry import Sector, inside
from sonoloop.files.cine import open_cine

MODEL = sys.argv[1] if len(sys.argv) > 1 else None
Method = Callable[[np.ndarray], np.ndarray]


def read(path: Path, most: int | None = None) -> np.ndarray:
    return np.stack(list(islice(open_cine(path).frames(), most))) / np.float32(255)


def whole(frames: np.ndarray) -> np.ndarray:
    return dehaze(frames, model=MODEL)


def stream(frames: np.ndarray) -> np.ndarray:
    return np.stack(list(map(Dehazer(model=MODEL), frames)))


def grain(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Speckle about zero, in grey levels of a display of 80 dB."""
    parts = ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (1, 1.8), axes=(-2, -1))
    decibels = 10 * np.log10((parts**2).sum(0))
    return (decibels - decibels.mean()) / 80


def mass_kept(
    method: Method, frames: np.ndarray, plain: np.ndarray, cavity: np.ndarray, radius: float
) -> float:
    """The share of a faint, swaying lump in the cavity that comes through."""
    depth = ndimage.distance_transform_edt(cavity)
    row, column = np.argwhere(depth == depth.max())[0]
    down, across = np.indices(cavity.shape)
    sway = 3 * np.cos(np.arange(len(frames)) / 5)[:, None, None]
    lump = np.hypot(down - row, 1.37 * (across - column) - sway) < radius
    texture = 0.4 * grain(cavity.shape, np.random.default_rng(0))
    marked = (frames + lump * (0.13 + texture)).clip(0, 1)
    return float((method(marked) - plain)[lump].sum() / (marked - frames)[lump].sum())


def hazy_loops(method: Method, masses: bool) -> dict[str, float]:
    rows: dict[str, list[float]] = defaultdict(list)
    for path in sorted((data() / "echo/val").glob("hazy-*.mkv")):
        frames, marks = read(path), np.load(path.with_name(f"{path.stem}-regions.npz"))
        start = perf_counter()
        clear = method(frames)
        rows["ms"].append(1e3 * (perf_counter() - start) / len(frames))
        for time, wall, blood in zip(
            marks["frames"], marks["septum"], marks["cavity"], strict=True
        ):
            before, after = (np.rint(255 * loop[time]) for loop in (frames, clear))
            rows["gcnr"].append(gcnr(after[wall] // 4, after[blood] // 4, 1024))  # 64 grey bins
            rows["ks_septum"].append(ks(before[wall], after[wall]))
        for name, radius in (("small_mass", 5), ("wide_mass", 16)) if masses else ():
            rows[name].append(mass_kept(method, frames, clear, marks["cavity"][0], radius))
    worst = {"wide_mass_worst": min(rows["wide_mass"])} if masses else {}
    return {name: float(np.mean(values)) for name, values in rows.items()} | worst


def harm(method: Method) -> dict[str, float]:
    """The change of clean loops, of even speckle, and of each view that is not apical."""
    loops = map(read, sorted((data() / "echo/val").glob("clean-*.mkv")))
    figures = {
        "clean_psnr": -10 * np.log10(np.mean([np.mean((method(x) - x) ** 2) for x in loops]))
    }
    fan, rng = inside(Sector(128, 0, 8, 240, -32, 32), (256, 256)), np.random.default_rng(0)
    even = [fan * (grey + grain((12, 256, 256), rng)).clip(0, 1) for grey in (0.2, 0.4, 0.6)]
    figures["speckle_changed"] = max(255 * abs(method(x) - x).max() for x in even)
    removed: dict[str, list[float]] = defaultdict(list)
    for name, label in json.loads((data() / "clips/clips.json").read_text()).items():
        if label["view"] != "apical":
            frames = read(data() / "clips" / name, 16)
            removed[label["view"]].append(1 - method(frames).sum() / frames.sum())
    return figures | {f"most_removed_{view}": max(shares) for view, shares in removed.items()}


show("unchanged", **hazy_loops(lambda frames: frames, False))
show("mirrored", **hazy_loops(lambda frames: whole(frames[..., ::-1])[..., ::-1], False))
show("inverted", **hazy_loops(lambda frames: whole(frames[:, ::-1])[:, ::-1], False))
for label, method in (("dehaze", whole), ("Dehazer", stream)):
    show(label, **hazy_loops(method, True), **harm(method))
