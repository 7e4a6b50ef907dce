"""Every feature through Python, the socket and the command line, small and large, with peak memory.

It needs no data: the inputs are pydicom's echo loop, enlarged and repeated. Each case runs in a
process of its own, and then again with the source of an earlier commit, if that can run it.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep

from common import HERE, peak_mb, show
from width_cases import CASES, pictures

from sonoloop.files.formats.video import write_video

VIDEOS = {
    "240p-300": (240, 320, 300),
    "240p-3000": (240, 320, 3000),
    "1080p-300": (1080, 1920, 300),
}
MOST_ROUNDS, ENOUGH_SECONDS = 3, 8.0  # of one case
STUDY = 'files = "240p-300.mp4"\npolicies = "information"\nbudgets = [2, 4, 7, 14]'
COMMANDS = [
    *("--help", "scan", "dehaze", "doppler", "fovea", "inspect 1080p-300.mp4"),
    *("scan --volume", "scan --scanner channels", "scan --shape 512 512 --budget 32"),
    "doppler --scanner channels --steps 16",
    *(f"{command} {name}.mp4" for command in ("scan", "dehaze") for name in VIDEOS),
    "study study.toml --overwrite",
]


def measure(arguments: list[str], source: Path, folder: Path) -> tuple[float, str, int] | None:
    """The seconds that Python takes, what it prints, and its peak memory; None if it fails.

    The memory includes that of its servers and workers.
    """
    environment, peaks = os.environ | {"PYTHONPATH": str(source)}, Counter[int]()
    with TemporaryFile("w+") as printed:
        start = perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=printed,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=environment,
        )
        while process.poll() is None:
            with suppress(OSError):  # it has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                peaks |= {pid: peak_mb(pid) for pid in (process.pid, *map(int, children.split()))}
            sleep(0.01)
        seconds = perf_counter() - start
        printed.seek(0)
        return None if process.returncode else (seconds, printed.read(), peaks.total())


def compare(label: str, arguments: list[str], sources: dict[str, Path], folder: Path) -> None:
    """Shows each source's quickest run. They take turns, since the host's own speed drifts."""
    unit, began = "s" if arguments[0] == "-m" else "ms", perf_counter()
    runs: dict[str, list[tuple[float, int]]] = {name: [] for name in sources}
    for _ in range(MOST_ROUNDS):
        for name, source in sources.items():
            if result := measure(arguments, source, folder):
                seconds, printed, peak = result
                runs[name].append((seconds if unit == "s" else float(printed), peak))
        if perf_counter() - began > ENOUGH_SECONDS:
            break
    figures: dict[str, object] = {name: "cannot run it" for name in runs if not runs[name]}
    for name in filter(runs.get, runs):
        figures[f"{name}_{unit}"], figures[f"{name}_mb"] = min(runs[name])
    show(label, **figures)


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose labels match these patterns")
    parser.add_argument("--beside", default="3c752b9", help="the earlier commit; '' for none")
    given, sources = parser.parse_args(), {"now": HERE.parent / "src"}
    if given.beside:
        archive = subprocess.check_output(["git", "archive", given.beside, "src"], cwd=HERE.parent)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        sources["before"] = folder / "src"
    for source in sources.values():
        subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
    cases = {
        f"{part}: {name}": [str(HERE / "width_cases.py"), part, name]
        for part, names in CASES.items()
        for name in names
    }
    cases |= {f"command: {text}": ["-m", "sonoloop", *text.split()] for text in COMMANDS}
    (folder / "study.toml").write_text(STUDY)
    for label, arguments in cases.items():
        if not given.only or any(re.search(word, label) for word in given.only):
            for name, size in VIDEOS.items():
                needed = f"{name}.mp4" in label + STUDY * ("study" in label)
                if needed and not (path := folder / f"{name}.mp4").exists():
                    write_video(path, pictures(*size), 30)
            compare(label, arguments, sources, folder)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
