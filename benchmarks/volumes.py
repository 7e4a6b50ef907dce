"""The figures of docs/volumes.md: quality against each baseline, and time against size.

python benchmarks/volumes.py quality [FILE...]    # by default, the generated heart
python benchmarks/volumes.py speed [--device cuda]
"""

import argparse
import resource
from math import prod
from pathlib import Path

import numpy as np

import sonoloop
from sonoloop.acoustics.heart import beating_heart
from sonoloop.files.volumes import open_volumes
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay

PLANES = {"group": (48, 1), "budget": 8}
METHODS = {  # for volumes of 48 by 48 lines
    "144 lines, chosen": {},
    "144 lines, lattice": {"policy": "golden"},
    "144 lines, random": {"policy": "random"},
    "144 lines, conventional sweep": {"policy": "sweep", "model": "hold"},
    "3 planes, interpolated": PLANES | {"budget": 3, "policy": "golden", "model": "interpolate"},
    "8 planes, interpolated": PLANES | {"policy": "golden", "model": "interpolate"},
    "8 planes, chosen": PLANES,
    "144 groups of 2 by 2, chosen": {"group": (2, 2)},
}
SIZES = [((96, 48, 48), 144), ((256, 64, 64), 256), ((240, 96, 96), 576), ((96, 152, 152), 1444)]
TIMED_VOLUMES = 80  # past the 64 at which the model's history is full
DISTINCT_VOLUMES = 8  # that are played to and fro, so that the truth takes little memory


def show(name: str, record: Record) -> None:
    figures = record.summary()
    print(f"  {name:32} {figures['psnr']:6.2f} dB, coverage {figures['coverage90']:.3f}")


def quality(path: Path | None) -> None:
    recording = open_volumes(path)
    volumes = list(recording.frames())
    print(path.name if path else "generated heart", recording.shape)
    for name, options in METHODS.items():
        agent = sonoloop.LineAgent(recording.shape, **{"budget": 144} | options)
        record, measured = Record(recording.valid), []
        for step, truth in replay(agent, volumes):
            record.add(step, truth)
            measured.append((step.action, step.measurement))
        show(name, record)
        if not options:
            past, record = sonoloop.review(measured, recording.shape), Record(recording.valid)
            for mean, std, (lines, _), truth in zip(*past, measured, volumes, strict=True):
                record.add_images(mean, std, lines, truth)
            show(f"{name}, reviewed", record)


def speed(device: str) -> None:
    for shape, budget in SIZES:
        volumes = list(beating_heart(shape, DISTINCT_VOLUMES))
        cycle = volumes + volumes[-2:0:-1]
        played = (cycle[n % len(cycle)] for n in range(TIMED_VOLUMES))
        agent = sonoloop.LineAgent(shape, budget, device=device)
        ms = np.array([1e3 * step.seconds for step, _ in replay(agent, played)])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts in kB
        print(
            f"{shape}, {budget} lines: median {np.median(ms):.1f} ms, worst {ms.max():.1f} ms, "
            f"{1e6 * np.median(ms) / prod(shape):.0f} ns a voxel, peak so far {peak:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.device)
    else:
        for file in arguments.files or [None]:
            quality(file)
