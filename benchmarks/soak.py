"""100,000 small frames through the socket, on the loopback address: none lost, and flat memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
from common import bundled_frames, served, show

from sonoloop import Replay, run

with TemporaryDirectory() as folder:
    options = "--shape", 16, 16, "--budget", 2, "--model", "interpolate", "--policy", "golden"
    with served(*options, "--out", folder) as (link, server):
        for number, _ in enumerate(run(link, Replay(bundled_frames(100_000, (16, 16)))), 1):
            if number in (10_000, 50_000, 100_000):
                megabytes = server.memory_info().rss >> 20
                show(f"frame {number}", sequence=link.action["sequence"], mb=megabytes)
    with h5py.File(Path(folder, "run.h5")) as file:
        show("recorded", frames=len(file["mean"]))
