"""The ventricle's Dice on CAMUS's validation stills: clean, with haze put on, and dehazed.

One segmenter reads all of them. The dehazer was trained on neither kind of haze. "multipath" is
the envelope of simulated reverberation, and "recorded" is the still part of the near field of
the hazy validation loops. Both are added in power, over a grey scale of 50 dB.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from common import ECHO_SECTOR, data, interval, show
from scipy import ndimage

from sonoloop import dehaze
from sonoloop.acoustics.compression import envelope, log_compress, log_expand
from sonoloop.acoustics.conversion import to_lines, to_picture
from sonoloop.files.collection import list_stills, load_recording
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.survey import survey
from sonoloop.haze.training import simulate
from sonoloop.lines.networks.segmenter import Segmenter

SHAPE, LINES, RANGE = (256, 128), (112, 112), 50.0
VEILS = "hazy-31", "hazy-34", "hazy-35"  # the loops whose near field shows least anatomy


def multipath(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Grey levels (depth, line)."""
    while True:
        power = envelope(simulate.haze((4 * SHAPE[0], SHAPE[1]), -26, rng), "rf") ** 2
        yield log_compress(power.reshape(SHAPE[0], 4, -1).mean(1), RANGE)


def recorded(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The same, from the upper half of a loop, stretched to three quarters of the depth."""
    veils = []
    for name in VEILS:
        loop = load_recording(data() / f"echo/val/{name}.mkv", ECHO_SECTOR).lines(SHAPE)
        still = ndimage.zoom(np.percentile(loop, 25, 0), (1.5, 1), order=1)[: SHAPE[0]]
        still *= np.linspace(4, 0, SHAPE[0]).clip(0, 1)[:, None] ** 2
        veils.append(still / np.percentile(still, 90))
    while True:
        veil = veils[rng.integers(len(veils))][:, :: rng.choice([-1, 1])]
        yield (rng.uniform(0.45, 0.65) * veil).clip(0, 1)


def main() -> None:
    rng, segmenter = np.random.default_rng(0), Segmenter.load()
    hazes = {"multipath": multipath(rng), "recorded": recorded(rng)}
    dice: dict[str, list[float]] = defaultdict(list)
    for path in list_stills([data() / "camus/val"]):
        found, truth = survey(path), read_picture(path.with_stem(f"{path.stem}_gt")) == 1
        pixels = [np.arange(size) for size in truth.shape]
        there = to_lines(found.geometry, LINES, found.usable)
        back, spread = (to_picture(found.geometry, shape, *pixels) for shape in (LINES, SHAPE))
        pictures = {"clean": found.preview / np.float32(255)}
        for name, haze in hazes.items():
            parts = log_expand(pictures["clean"], RANGE), log_expand(spread(next(haze)), RANGE)
            power = sum(parts) - 10 ** (-RANGE / 10)  # black is counted once
            pictures[name] = log_compress(power, RANGE) * found.usable
        for name, picture in pictures.items():
            for label, image in ((name, picture), (f"{name} dehazed", dehaze(picture))):
                mask = back(segmenter(torch.from_numpy(there(image))[None])[0].numpy()) > 0
                dice[label].append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
    for name in ("clean", *hazes):
        before, after = np.array(dice[name]), np.array(dice[f"{name} dehazed"])
        change = interval((after - before).reshape(-1, 2).mean(1))  # a patient has two stills
        show(f"Dice, {name}", before=before.mean(), dehazed=after.mean(), change=change)


if __name__ == "__main__":
    main()
