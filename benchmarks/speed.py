"""The line agent beside zea's, in one run. It needs no data; zea compiles for some minutes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from common import bundled_frames, median_ms, peer, show

from sonoloop import DiffusionModel, LineAgent, Replay, run


def timed(label: str, count: int, **options: Any) -> float:
    ms = [1e3 * step.seconds for step in run(LineAgent(**options), Replay(bundled_frames(count)))]
    show(label, ms=np.median(ms[2:]), p99=np.percentile(ms[2:], 99))
    return float(np.median(ms[2:]))


ours = {
    "neural": timed("neural", 1000),
    "diffusion, 2 samples": timed("diffusion, 2 samples", 10, model=DiffusionModel(samples=2)),
}
*_, last = run(LineAgent(), Replay(bundled_frames(10)))
show("one sample", ms=median_ms(last.belief.sample, 99))
if "--alone" not in sys.argv:
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "frames.npy"), list(bundled_frames(6)))
        zea = peer("zea", ["torch==2.13.0", "zea==0.1.8"], path)
    show("zea", **zea)
    show("times zea's rate", **{name: zea["ms"] / ms for name, ms in ours.items()})
