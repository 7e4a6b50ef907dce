"""One case of width.py, in a process of its own. It prints the milliseconds that one step takes.

Only documented names are used, so that an earlier release can run the same file.
"""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

import sonoloop
from sonoloop.files.cine import bundled_loop, open_cine

rng = np.random.default_rng(0)


def pictures(rows: int, columns: int, count: int) -> Iterator[np.ndarray]:
    """pydicom's echo loop, resized and repeated."""
    loop = [Image.fromarray(frame) for frame in open_cine(bundled_loop()).frames()]
    return islice(cycle([np.asarray(frame.resize((columns, rows))) for frame in loop]), count)


def frames(shape: tuple[int, ...], count: int) -> Iterator[np.ndarray]:
    """The same loop on lines. In a volume, its frames also stand side by side."""
    scanner = sonoloop.Replay.from_file(bundled_loop(), shape[:2])
    loop = list(iter_frames(scanner, shape[1]))
    if len(shape) == 3:
        planes = np.arange(shape[2]) * 12 // shape[2]
        loop = [np.stack([loop[time + plane] for plane in planes], -1) for time in range(8)]
    return islice(cycle(loop), count)


def iter_frames(scanner: Any, width: int) -> Iterator[np.ndarray]:
    while (frame := scanner.acquire(np.arange(width))) is not None:
        yield frame


def step_ms(steps: Iterable[sonoloop.Step]) -> float:
    return 1e3 * float(np.median([step.seconds for step in steps]))


def median_ms(work: Callable[[], object], repeats: int = 9) -> float:
    """After one untimed call."""
    work()
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return 1e3 * float(np.median(times))


def lines(shape: tuple[int, ...], budget: int, count: int, **options: Any) -> float:
    agent = sonoloop.LineAgent(shape, budget, **options)
    return step_ms(sonoloop.run(agent, sonoloop.Replay(frames(shape, count))))


def socket(shape: tuple[int, ...], budget: int, count: int) -> float:
    from sonoloop.link.client import Link

    options = ["--port", "0", "--budget", str(budget), "--shape", *map(str, shape)]
    command = [sys.executable, "-m", "sonoloop", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as server:
        try:
            with closing(Link(port=int(server.stderr.readline().rpartition(b":")[2]))) as link:
                return step_ms(sonoloop.run(link, sonoloop.Replay(frames(shape, count))))
        finally:
            server.terminate()


def sample(side: int) -> float:
    agent = sonoloop.LineAgent((side, side), side // 16)
    *_, last = sonoloop.run(agent, sonoloop.Replay(frames(agent.shape, 5)))
    return median_ms(last.belief.sample, 29)


def review(side: int, count: int) -> float:
    agent = sonoloop.LineAgent((side, side), side // 16)
    steps = sonoloop.run(agent, sonoloop.Replay(frames(agent.shape, count)))
    measured = [(step.action, step.measurement) for step in steps]
    return median_ms(lambda: sonoloop.review(measured, shape=agent.shape), 1) / count


def transmits(snr: float) -> float:
    scanner = sonoloop.SimulatedScanner(frames((112, 112), 30), snr=snr)
    return step_ms(sonoloop.run(sonoloop.TransmitAgent(**scanner.settings, budget=7), scanner))


def inspect() -> float:
    return median_ms(lambda: sonoloop.inspect(bundled_loop()), 3)


def dehaze(rows: int, columns: int, count: int) -> float:
    loop = np.stack([*pictures(rows, columns, count)]) / np.float32(255)
    return median_ms(lambda: sonoloop.dehaze(loop), 1) / count


def dehazer(rows: int, columns: int) -> float:
    stream, loop = (
        sonoloop.Dehazer(),
        cycle([x / np.float32(255) for x in pictures(rows, columns, 8)]),
    )
    return median_ms(lambda: stream(next(loop)), 39)


def dehaze_rf(samples: int) -> float:
    speckle = rng.normal(size=(samples, samples // 8))
    frame = (speckle - np.roll(speckle, 2, 0)).astype(np.float32)
    return median_ms(lambda: sonoloop.dehaze_rf(frame), 1)


def steering(particles: int) -> float:
    from sonoloop.doppler.scanners import NarrowBand
    from sonoloop.doppler.scenario import Heart, Scenario
    from sonoloop.doppler.sequence import Sequence

    heart = Heart(Scenario(snr=0, steps=40), Sequence(), np.full(400, 140), rng)
    return step_ms(sonoloop.run(sonoloop.DopplerAgent(particles=particles), NarrowBand(heart, rng)))


def heart_rate(seconds: int) -> float:
    audio = rng.standard_normal(8000 * seconds)
    return median_ms(lambda: sonoloop.heart_rate(audio, 8000), 3)


def fovea(model: str) -> float:
    from sonoloop.fovea.pictures import own_digit, prepare

    image, agent = prepare(own_digit(), (28, 28), extent=20), sonoloop.FovealAgent(model=model)
    return median_ms(
        lambda: (agent.reset(), [*sonoloop.run(agent, sonoloop.FovealScanner(image))]), 19
    )


CASES: dict[str, dict[str, Callable[[], float]]] = {
    "python": {
        "a frame, 64x64": lambda: lines((64, 64), 4, 300),
        "a frame, 112x112": lambda: lines((112, 112), 7, 300),
        "a frame, 512x128": lambda: lines((512, 128), 8, 100),
        "a frame, 512x512": lambda: lines((512, 512), 32, 30),
        "a frame, kalman, 112x112": lambda: lines((112, 112), 7, 300, model="kalman"),
        "a frame, kalman, 512x512": lambda: lines((512, 512), 32, 30, model="kalman"),
        "a frame, ventricle task": lambda: lines((112, 112), 7, 60, task="ventricle"),
        "a sample, 112x112": lambda: sample(112),
        "review, a frame, 112x112": lambda: review(112, 100),
        "a volume, 96x48x48": lambda: lines((96, 48, 48), 144, 30),
        "a volume, 256x64x64": lambda: lines((256, 64, 64), 256, 12),
        "channel data, a frame": lambda: transmits(50),
        "inspect, 30 frames": inspect,
        "dehaze, a frame of 240p": lambda: dehaze(240, 320, 90),
        "dehaze, a frame of 1080p": lambda: dehaze(1080, 1920, 30),
        "Dehazer, 240p": lambda: dehazer(240, 320),
        "Dehazer, 1080p": lambda: dehazer(1080, 1920),
        "dehaze_rf, 1024x128": lambda: dehaze_rf(1024),
        "Doppler, a step": lambda: steering(2000),
        "Doppler, 20,000 particles": lambda: steering(20_000),
        "heart_rate, 4 s": lambda: heart_rate(4),
        "heart_rate, 400 s": lambda: heart_rate(400),
        "fovea, an image": lambda: fovea("learned"),
        "fovea, gaussian": lambda: fovea("gaussian"),
    },
    "socket": {
        "a round trip, 112x112": lambda: socket((112, 112), 7, 300),
        "a round trip, 512x128": lambda: socket((512, 128), 8, 100),
        "a round trip, 96x48x48": lambda: socket((96, 48, 48), 144, 30),
    },
}

if __name__ == "__main__":
    print(CASES[sys.argv[1]][sys.argv[2]]())
