"""What the benchmarks share. SONOLOOP_DATA names the folder of real data."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from sonoloop.files.collection import load_recording
from sonoloop.lines.jobs import validation_loops
from sonoloop.study.results import half_interval

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
ECHO_SECTOR = "sector:x=127,y=-5,near=10,far=232,left=-40,right=40,aspect=1.37"


def data() -> Path:
    return Path(
        os.environ.get("SONOLOOP_DATA") or sys.exit("set SONOLOOP_DATA: see docs/benchmarks.md")
    )


def echo_loops(split: str = "val") -> list[np.ndarray]:
    """As (time, 112, 112)."""
    paths = sorted((data() / "echo" / split).glob("*.mkv"))
    return validation_loops([load_recording(path, ECHO_SECTOR) for path in paths])


def median_ms(work: Callable[[], object], repeats: int = 9) -> float:
    """After one untimed call."""
    work()
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return 1e3 * float(np.median(times))


def peer(name: str, requirements: list[str], *arguments: object) -> Any:
    """Runs peers/NAME_peer.py in an environment of its own, and returns the JSON that it prints."""
    home = HERE / ".environments" / name
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run(
            [home / "bin/python", "-m", "pip", "install", "-q", *requirements], check=True
        )
        (home / "ready").touch()
    command = [home / "bin/python", HERE / "peers" / f"{name}_peer.py", *map(str, arguments)]
    result = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(result.stdout.splitlines()[-1])


def show(label: str, **figures: Any) -> None:
    rounded = {
        k: float(f"{v:.4g}") if isinstance(v, float | np.floating) else v
        for k, v in figures.items()
    }
    print(label, json.dumps(rounded), flush=True)


def interval(differences: np.ndarray) -> str:
    """The mean over loops, with its 95% interval."""
    return f"{np.mean(differences):+.3f} +- {half_interval(differences):.3f}"
