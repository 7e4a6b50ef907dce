"""The time of a line agent's frame, and of its first one. It needs no data.

`python line_speed.py FOLDER` also times the sonoloop in FOLDER, such as an earlier commit's src/,
taking turns with this one.
"""

import json
import os
import subprocess
import sys
from time import perf_counter

import numpy as np
from common import show

TURNS = 3
CASES = {
    "7 of 112 lines": {},
    "28 of 112 lines": {"budget": 28},
    "7 of 128 lines, 512 samples": {"shape": (512, 128)},
    "7 groups of 4": {"group": 4},
    "28 noisy lines of 128, 512 samples": {"shape": (512, 128), "group": 4, "noise": 0.05},
    "all 128 lines, noisy, 512 samples": {"shape": (512, 128), "budget": 128, "noise": 0.2},
}
FRAMES = """
import json, sys, time, numpy as np, sonoloop
medians = {}
for name, options in json.loads(sys.argv[1]).items():
    shape = tuple(options.pop("shape", (112, 112)))
    try:
        agent, seconds = sonoloop.LineAgent(shape, **options), []
    except TypeError:  # an option that this version lacks
        continue
    down, across = np.indices(shape)
    for t in range(3_000_000 // down.size):
        frame = (0.3 + 0.2 * np.sin(down / 5 + t / 4) * np.cos(across / 7)).astype(np.float32)
        start = time.perf_counter()
        agent.perceive(frame[:, agent.act()])
        seconds.append(time.perf_counter() - start)
    medians[name] = 1e3 * np.median(seconds[3:])
print(json.dumps(medians))
"""
FIRST = """
import numpy as np, sonoloop
agent = sonoloop.LineAgent()
agent.perceive(np.zeros((112, len(agent.act()))))
"""


def turn(environment: dict[str, str]) -> dict[str, float]:
    start = perf_counter()
    subprocess.run([sys.executable, "-c", FIRST], env=environment, check=True)
    first = {"from starting Python to its end, after one frame": 1e3 * (perf_counter() - start)}
    command = [sys.executable, "-c", FRAMES, json.dumps(CASES)]
    return json.loads(subprocess.check_output(command, env=environment)) | first


versions = {"ms": dict(os.environ)}
if sys.argv[1:]:
    versions["other_ms"] = os.environ | {"PYTHONPATH": sys.argv[1]}
turns = [{name: turn(environment) for name, environment in versions.items()} for _ in range(TURNS)]
for case in turns[0]["ms"]:
    show(
        case, **{v: np.median([t[v][case] for t in turns]) for v in versions if case in turns[0][v]}
    )
