"""What the benchmarks share. SONOLOOP_DATA names the folder of real data."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from width_cases import median_ms as median_ms

from sonoloop.acoustics.geometry import parse
from sonoloop.files.cine import bundled_loop, open_cine
from sonoloop.files.collection import Recording
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import resample
from sonoloop.link.client import Link
from sonoloop.studies.statistics import half_interval

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
ECHO_SECTOR = "sector:x=127,y=-5,near=10,far=232,left=-40,right=40,aspect=1.37"


def data() -> Path:
    return Path(
        os.environ.get("SONOLOOP_DATA") or sys.exit("set SONOLOOP_DATA: see docs/benchmarks.md")
    )


def echo_loops(split: str = "val") -> list[np.ndarray]:
    """As (time, 112, 112)."""
    sector = parse(ECHO_SECTOR, (256, 256))
    paths = sorted((data() / "echo" / split).glob("*.mkv"))
    return [
        Recording(np.stack([*open_cine(path).frames()]), sector).lines((112, 112)) for path in paths
    ]


@cache
def _bundled(shape: tuple[int, int]) -> list[np.ndarray]:
    return list(resample(survey(bundled_loop()), shape).frames)


def bundled_frames(count: int, shape: tuple[int, int] = (112, 112)) -> Iterator[np.ndarray]:
    """pydicom's echo loop as lines, over and over."""
    return islice(cycle(_bundled(shape)), count)


@contextmanager
def served(*options: object) -> Iterator[tuple[Link, psutil.Process]]:
    """A client of `sonoloop serve` on the loopback address, and the server's process."""
    command = [sys.executable, "-m", "sonoloop", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as server:
        try:
            with closing(Link(port=int(server.stderr.readline().rpartition(":")[2]))) as link:
                yield link, psutil.Process(server.pid)
        finally:
            server.terminate()


def peak_mb(process: int | str = "self") -> int:
    """From Linux's /proc, since getrusage would count a parent's peak too. 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) >> 10 if found else 0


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
