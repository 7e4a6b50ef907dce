"""The viewer in Chromium: a long report, and what watching the live page costs the loop.

python benchmarks/viewer.py report [--height 1080] [--keep report.html]
python benchmarks/viewer.py live [--rate 60] [options of serve]
"""

import argparse
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from playwright.sync_api import sync_playwright
from scipy.ndimage import gaussian_filter

from sonoloop.acoustics.geometry import Sector, inside
from sonoloop.files.pixels import Cine
from sonoloop.files.survey import Survey
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import at_rate
from sonoloop.link.client import Link
from sonoloop.report.scan import ScanReport

FRAMES, SHAPE, ROUNDS, ROUND_SECONDS = 3000, (112, 112), 4, 2
# Presses a key, and waits until the frame has been drawn and the screen has been refreshed.
TIME_KEY = """async key => {
  const player = document.querySelector(".player"), start = performance.now();
  const drawn = new Promise(done => new MutationObserver(done).observe(player, {attributes: true}));
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  await drawn;
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""
COUNT_PICTURES = """seconds => new Promise(done => {
  const seen = new Set(), start = performance.now();
  const look = now => {
    seen.add(document.querySelector(".player").dataset.frame);
    now - start < 1000 * seconds ? requestAnimationFrame(look) : done((seen.size - 1) / seconds);
  };
  requestAnimationFrame(look);
})"""


def speckle(shape, count=16):
    """Speckle everywhere, which compresses worse than a real picture with dark chambers."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(count, *shape)), (0, 1, 2))
    return (0.4 + 0.12 * noise / noise.std()).clip(0, 1).astype(np.float32)


def write_long_report(path, height):
    size = height, height * 4 // 3
    fan = Sector(size[1] / 2, 0, 0.05 * height, 0.95 * height, -40, 40)
    pictures, valid = (255 * speckle(size)).astype(np.uint8), np.ones(SHAPE, bool)
    recording = Survey(Cine(lambda: iter(()), 30), FRAMES, fan, inside(fan, size), pictures[0])
    report, record = ScanReport(fan, valid, FRAMES, {}, recording), Record(valid)
    rng = np.random.default_rng(0)
    for picture, image in islice(zip(cycle(pictures), cycle(speckle(SHAPE))), FRAMES):
        record.lines.append(lines := rng.choice(SHAPE[1], 7, replace=False))
        report.add_original(picture)
        report.add_live(image, image / 8, lines)
        report.add_reviewed(image, image / 8)
    record.series |= {name: rng.random(FRAMES).tolist() for name in ("psnr", "mae", "ssim", "ms")}
    report.write(path, record, record)


def time_report(page, path):
    start = perf_counter()
    page.goto(path.resolve().as_uri(), wait_until="commit")
    page.wait_for_selector(".player[data-frame]")
    first = perf_counter() - start
    page.wait_for_load_state()
    print(f"{path.stat().st_size / 1e6:.0f} MB: first picture after {first:.2f} s,", end=" ")
    print(f"all read after {perf_counter() - start:.2f} s")
    for name, key in (("a step", "ArrowRight"), ("a leap of ten", "]")):
        times = [page.evaluate(TIME_KEY, key) for _ in range(40)]
        print(f"{name}: median {np.median(times):.0f} ms, at most {max(times):.0f} ms")


def time_live(page, rate, options):
    """Rounds with and without a watcher alternate, so that both meet the same machine."""
    command = [sys.executable, "-m", "sonoloop", "serve", "--view", "--port=0", "--view-port=0"]
    server = subprocess.Popen(command + options, stderr=subprocess.PIPE, text=True)
    said = server.stderr.readline() + server.stderr.readline()
    url, port = re.search(r"http://\S+", said)[0], re.search(r"Listening on .*:(\d+)", said)[1]
    times, shown, loop = {False: [], True: []}, [], speckle(SHAPE)

    def scan(link, duration=ROUND_SECONDS):
        seconds, end = [], perf_counter() + duration
        for frame in at_rate(cycle(loop), rate) if rate else cycle(loop):
            columns, start = frame[:, link.act()], perf_counter()
            link.perceive(columns)
            seconds.append(perf_counter() - start)
            if start > end:
                return seconds

    try:
        with closing(Link("127.0.0.1", int(port))) as link, ThreadPoolExecutor() as pool:
            link.reset("sector:x=0,y=0,near=10,far=300,left=-40,right=40", 150)
            scan(link)
            for watched in (False, True) * ROUNDS:
                page.goto(url if watched else "about:blank")
                page.wait_for_selector(".player canvas" if watched else "html", state="attached")
                scan(link, 0.7)  # while the page starts
                scanning = pool.submit(scan, link)
                if watched:
                    shown.append(page.evaluate(COUNT_PICTURES, ROUND_SECONDS))
                times[watched] += scanning.result()
    finally:
        server.terminate()
    alone, watched = (1e3 * np.median(seconds) for seconds in times.values())
    print(
        f"round trip: {alone:.2f} ms alone, {watched:.2f} ms watched ({watched / alone - 1:+.1%})"
    )
    print(f"pictures a second: {np.median(shown):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["report", "live"])
    parser.add_argument("--height", type=int, default=480, help="of the recording, in pixels")
    parser.add_argument("--keep", type=Path, help="a report to time, written if it is not there")
    parser.add_argument("--rate", type=float, default=0, help="of the scanner; 0 is flat out")
    arguments, serve_options = parser.parse_known_args()
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        if arguments.what == "live":
            time_live(page, arguments.rate, serve_options)
        else:
            path = arguments.keep or Path(folder) / "report.html"
            if not path.exists():
                write_long_report(path, arguments.height)
            time_report(page, path)


if __name__ == "__main__":
    main()
