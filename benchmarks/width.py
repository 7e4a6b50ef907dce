"""Every feature through Python, the command line and the socket, small and large, with peak memory.

It needs no data: the inputs are pydicom's echo loop, enlarged and repeated. Name `python`,
`commands`, `video` or `socket` to run one part. speed.py and doppler_speed.py time the peers.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice, product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

import av
import numpy as np
from common import bundled_frames, median_ms, peak_mb, served, show
from PIL import Image

import sonoloop
from sonoloop import LineAgent, Replay, run
from sonoloop.doppler.episode import episode, score
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import Sequence
from sonoloop.files.cine import bundled_loop, open_cine
from sonoloop.files.formats.video import write_video
from sonoloop.fovea.pictures import own_digit, prepare
from sonoloop.haze import simulate

SIDES = 64, 112, 256, 512  # a sixteenth of the lines is fired
PICTURES = {"240p": (320, 240), "1080p": (1920, 1080)}
rng = np.random.default_rng(0)


def pictures(size: str, count: int) -> Iterable[np.ndarray]:
    loop = [Image.fromarray(frame) for frame in open_cine(bundled_loop()).frames()]
    return islice(cycle([np.asarray(frame.resize(PICTURES[size])) for frame in loop]), count)


def step_ms(steps: Iterable[sonoloop.Step]) -> float:
    return 1e3 * float(np.median([step.seconds for step in steps]))


def lines(side: int, **options: Any) -> float:
    agent = LineAgent((side, side), side // 16, **options)
    return step_ms(run(agent, Replay(bundled_frames(20_000 // side, agent.shape))))


def dehazing(size: str, count: int) -> float:
    frames = np.stack(list(pictures(size, count))) / np.float32(255)
    return median_ms(lambda: sonoloop.dehaze(frames), 1) / count


def streaming(size: str) -> float:
    stream, frames = sonoloop.Dehazer(), cycle([x / np.float32(255) for x in pictures(size, 8)])
    return median_ms(lambda: stream(next(frames)), 59)


def rf(*shape: int) -> float:
    frame = simulate.tissue(np.ones(shape), rng)
    return median_ms(lambda: sonoloop.dehaze_rf(frame), 1)


def steering(particles: int) -> float:
    moments = episode(Scenario(steps=60), Sequence(), "balanced", [0], particles=particles)
    return score(moments)["ms_per_step"]


def listening(seconds: int) -> float:
    audio = rng.standard_normal(8000 * seconds)
    return median_ms(lambda: sonoloop.heart_rate(audio, 8000), 3)


def foveating(model: str) -> float:
    image, agent = prepare(own_digit(), (28, 28), extent=20), sonoloop.FovealAgent(model=model)
    return median_ms(lambda: (agent.reset(), list(run(agent, sonoloop.FovealScanner(image)))))


def _with_memory(work: Callable[[], float]) -> dict[str, float]:
    return {"ms": work(), "peak_mb": peak_mb()}


def python() -> None:
    """Each case has a process of its own, so that its peak memory is its own."""
    cases = {
        f"{model}, {side} lines, a frame": partial(lines, side, model=model)
        for side in SIDES
        for model in ("neural", "kalman")
    }
    cases["ventricle task, a frame"] = partial(lines, 112, task="ventricle")
    for size, count in (("240p", 30), ("240p", 3000), ("1080p", 60)):
        cases[f"dehaze, {count} frames of {size}, a frame"] = partial(dehazing, size, count)
    cases |= {f"Dehazer, {size}, a frame": partial(streaming, size) for size in PICTURES}
    cases |= {f"dehaze_rf, {n}x{n // 8}": partial(rf, n, n // 8) for n in (1024, 2048)}
    cases |= {f"Doppler, {n} particles, a step": partial(steering, n) for n in (2000, 20_000)}
    cases |= {f"heart_rate, {n} s of audio": partial(listening, n) for n in (4, 400)}
    cases |= {
        f"fovea, {name}, an image": partial(foveating, name) for name in ("learned", "gaussian")
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for label, work in cases.items():
            show(label, **pool.submit(_with_memory, work).result())


def command(*arguments: object) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints."""
    with TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "sonoloop", *map(str, arguments)]
        start = perf_counter()
        process, peak = subprocess.Popen(line, stdout=subprocess.PIPE, text=True, cwd=folder), 0
        while process.poll() is None:
            peak = max(peak, peak_mb(process.pid))
            sleep(0.01)
        seconds = perf_counter() - start
    assert process.returncode == 0
    label = " ".join(x.name if isinstance(x, Path) else str(x) for x in arguments)
    show(label, seconds=seconds, peak_mb=peak)
    return seconds, process.communicate()[0]


def recording(size: str, count: int) -> Path:
    if not (path := Path(FOLDER, f"{size}-{count}.mp4")).exists():
        write_video(path, pictures(size, count), 30)
    return path


def commands() -> None:
    for name in ("--help", "scan", "doppler", "dehaze", "fovea"):
        command(name)
    for side in (64, 512):
        command("scan", "--shape", side, side, "--budget", side // 16)
    command("doppler", "--particles", 20_000)
    plan = Path(FOLDER, "4-runs.toml")
    files = f'files = ["{recording("240p", 300).name}"]'
    plan.write_text(f'{files}\npolicies = ["information"]\nbudgets = [2, 4, 7, 14]')
    command("study", plan)


def codec_ms(source: Path, result: Path, colours: str) -> float:
    """The baseline, for one frame: FFmpeg alone decodes the input and encodes the output."""
    with av.open(source) as video:
        start = perf_counter()
        decoding = sum(1 for _ in video.decode(video=0)) ** -1 * (perf_counter() - start)
    with av.open(result) as video:
        frames = [frame.to_ndarray(format=colours) for frame in islice(video.decode(video=0), 300)]
    encoding = median_ms(lambda: write_video(Path(FOLDER, "again.mp4"), frames, 30), 1)
    return 1e3 * decoding + encoding / len(frames)


def video() -> None:
    """Start-up and the baselines' 200 frames cancel in the difference between two lengths."""
    command("scan", recording("240p", 30))
    sizes = ("240p", (300, 3000)), ("1080p", (300, 900))
    for name, (size, counts) in product(("scan", "dehaze"), sizes):
        beside, out = [], Path(FOLDER, name)
        for count in counts:
            seconds, printed = command(
                name, recording(size, count), "--out", out, "--overwrite", "--json"
            )
            if name == "scan":  # it prints the median, and this needs the sum
                beside.append(seconds - sonoloop.load_run(out / "run.h5").seconds.sum())
            else:
                beside.append(seconds - count * json.loads(printed)["ms_per_frame"] / 1e3)
        ours = 1e3 * (beside[1] - beside[0]) / (counts[1] - counts[0])
        plain = codec_ms(
            recording(size, counts[0]), out / f"{name}.mp4", "rgb24" if name == "scan" else "gray"
        )
        show(f"{name}, {size}, ms a frame", all_but_the_model=ours, codec=plain, ratio=ours / plain)


def socket() -> None:
    for side in SIDES:
        shape, budget = (side, side), side // 16
        with served("--shape", *shape, "--budget", budget) as (link, server):
            agents = {"python": LineAgent(shape, budget), "socket": link}
            steps: dict[str, list[sonoloop.Step]] = {name: [] for name in agents}
            for name in [*agents] * 10:  # by turns, so that both see the same machine
                steps[name] += run(agents[name], Replay(bundled_frames(5000 // side, shape)))
            figures = {f"{name}_ms": step_ms(each) for name, each in steps.items()}
            show(f"{side} lines", **figures, server_mb=server.memory_info().rss >> 20)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, commands, video, socket)}
    with TemporaryDirectory() as FOLDER:
        for name in sys.argv[1:] or parts:
            parts[name]()
