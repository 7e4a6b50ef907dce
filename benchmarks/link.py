"""What the socket adds to a frame, and a soak of 100,000 small frames, on the loopback address."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import psutil
from common import show

from sonoloop import LineAgent, Replay, run
from sonoloop.files.cine import bundled_loop
from sonoloop.files.survey import survey
from sonoloop.lines.replay import resample
from sonoloop.link.client import Link

RECORDING = survey(bundled_loop())


@contextmanager
def served(*options: object) -> Iterator[tuple[Link, psutil.Process]]:
    command = [sys.executable, "-m", "sonoloop", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as server:
        try:
            with closing(Link(port=int(server.stderr.readline().rpartition(":")[2]))) as link:
                yield link, psutil.Process(server.pid)
        finally:
            server.terminate()


def scanner(count: int, shape: tuple[int, int] = (112, 112)) -> Replay:
    return Replay(islice(cycle(list(resample(RECORDING, shape).frames)), count))


with served() as (link, _):
    agents, times = {"python": LineAgent(), "socket": link}, {"python": [], "socket": []}
    for name in [*agents] * 10:  # by turns, so that both see the same machine
        times[name] += [1e3 * step.seconds for step in run(agents[name], scanner(100))]
    show("ms a frame", **{name: np.median(ms) for name, ms in times.items()})

with TemporaryDirectory() as folder:
    options = "--shape", 16, 16, "--budget", 2, "--model", "interpolate", "--policy", "golden"
    with served(*options, "--out", folder) as (link, process):
        for number, _ in enumerate(run(link, scanner(100_000, (16, 16))), 1):
            if number in (10_000, 50_000, 100_000):
                show(
                    f"frame {number}",
                    sequence=link.action["sequence"],
                    mb=process.memory_info().rss >> 20,
                )
    with h5py.File(Path(folder, "run.h5")) as file:
        show("recorded", frames=len(file["mean"]))
