"""The steering scenario on the real traces: 16 episodes a policy and SNR, 8 a mismatch."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # one process a core

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import data, show

from sonoloop.doppler.episode import Moment, episode, score
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.files.doppler import read_trace

SEED = 2027
CURVES = {
    "balanced": (-100, -10, -8, -7, -6, -5, 0, 20),
    "peak": (-1, 0),
    "fixed": (20, 22, 24),
    "logdet": (-6, 20),
    "mixture": (-6,),
    "power": (-6,),
    "sweep": (10,),
    "oracle": (-10,),
}
UNEVEN = ((-5e-3, 0.6, 0.08), (0.0, 1.0, 0.12), (12e-3, 0.1, -0.05))
MISMATCHES = {
    "half size, drift, slow sound": Scenario(size=0.5, drift=0.02, speed=1540 * 0.97),
    "twice the size, drift, fast sound": Scenario(size=2, drift=0.02, speed=1540 * 1.03),
    "uneven walls": Scenario(groups=UNEVEN),
}


def one(scenario: Scenario, policy: str, number: int, trace: np.ndarray) -> list[Moment]:
    sequence = Sequence(gates=DEPTH_GATES) if scenario.drift else Sequence()
    return list(episode(scenario, sequence, policy, [SEED, number], trace))


if __name__ == "__main__":
    whole = map(read_trace, sorted((data() / "fetal").glob("trace-*.fhr")))
    traces = [trace[4 * start :][:962] for trace in whole for start in (600, 1200)]
    cases = [
        (f"{p} at {snr} dB", Scenario(snr), p, 1) for p, snrs in CURVES.items() for snr in snrs
    ]
    cases += [(name, scenario, "balanced", 2) for name, scenario in MISMATCHES.items()]
    with ProcessPoolExecutor() as pool:
        for label, scenario, policy, stride in cases:
            runs = pool.map(partial(one, scenario, policy), range(16)[::stride], traces[::stride])
            figures = score(moment for run in runs for moment in run)
            show(label, **{k: v for k, v in figures.items() if not k.startswith("ms")})
