"""The region finder and the text finder on real recordings.

    python benchmarks/regions.py regions | aspect | speed
    python benchmarks/regions.py text [FONT...]

`speed` uses only what every release has, so PYTHONPATH can point it at another one.
"""

import json
import os
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from time import perf_counter

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoloop.acoustics.geometry import Sector, inside, parse
from sonoloop.errors import InputError
from sonoloop.files.cine import bundled_loop, open_cine
from sonoloop.files.survey import survey
from sonoloop.regions.finder import find_regions

DATA = Path(os.environ.get("SONOLOOP_DATA", "."))
NAMES = "ROE, RICHARD 1958-07-02", "Müller^Anna 04.11.72", "MRN 00418273", "van der Berg"
STYLES = {  # grey level, height as a share of the picture's, frames that show it, pixels a frame
    "white": (255, 0.03, range(12), 0),
    "dim": (110, 0.03, range(12), 0),
    "black": (0, 0.03, range(12), 0),
    "small": (255, 0.018, range(12), 0),
    "large": (255, 0.1, range(12), 0),
    "moving": (255, 0.03, range(12), 4),
    "one frame": (255, 0.03, [5], 0),
    "one frame, dim": (130, 0.03, [5], 0),
    "still": (170, 0.03, [0], 0),
}
VISIBLE = 20  # grey levels by which ink must differ from the echo beneath to count


def labels() -> dict[str, dict[str, str]]:
    return json.loads((DATA / "clips/clips.json").read_text())


def trained_on(name: str) -> bool:
    """The odd-numbered lung clips lent their echoes, though not their labels."""
    return name.startswith("lung") and int(name[6]) % 2 == 1


def bearings(geometry: object, mask: np.ndarray) -> np.ndarray:
    """The scan line's direction on the screen at each pixel of `mask`, as a complex number."""
    rows, columns = np.nonzero(mask)
    if isinstance(geometry, Sector):
        return rows - geometry.y + 1j * (columns - geometry.x)
    return np.ones(len(rows), complex)


def regions() -> None:
    rows = []
    for name, label in labels().items():
        try:
            found = survey(DATA / "clips" / name)
        except InputError as error:
            print(error)
            rows.append((trained_on(name), np.nan, np.nan, 0))
            continue
        size = found.usable.shape
        truth = parse(label["geometry"], size)
        ours, theirs = inside(found.geometry, size), inside(truth, size)
        overlap = (ours & theirs).sum() / (ours | theirs).sum()
        turn = np.angle(bearings(found.geometry, theirs) / bearings(truth, theirs), deg=True)
        echo = sum(frame.astype(float) for frame in found.cine.frames())
        lost = echo[found.blanked].sum() / echo[ours].sum() if label["view"] == "lung" else 0
        rows.append((trained_on(name), overlap, abs(turn).mean(), lost))
        if overlap < 0.8 or abs(turn).mean() > 6 or lost:
            print(f"{name}: overlap {overlap:.2f}, {abs(turn).mean():.1f} degrees, lost {lost:.4f}")
    table = np.array(rows)
    for title, used in (("echoes trained on", 1), ("never seen", 0)):
        _, overlap, turn, lost = table[table[:, 0] == used].T
        print(
            f"{title}: {((overlap >= 0.75) & (turn <= 8)).sum()} of {len(turn)} right, "
            f"{np.isnan(turn).sum()} refused, median overlap {np.nanmedian(overlap):.3f}, "
            f"median turn {np.nanmedian(turn):.1f} degrees, most echo lost {lost.max():.4f}"
        )


def aspect() -> None:
    found = [survey(path).geometry for path in sorted(DATA.glob("echo/val/*.mkv"))]
    print("EchoHaze, 1.37:", sorted(getattr(geometry, "aspect", 0) for geometry in found))
    fans = [name for name, label in labels().items() if label["geometry"].startswith("sector")]
    loops = [list(islice(open_cine(DATA / "clips" / name).frames(), 0, 24, 3)) for name in fans]
    for wanted in (1, 0.75, 1.33):
        errors = []
        for loop in loops:
            size = round(loop[0].shape[1] / wanted), loop[0].shape[0]
            image = find_regions([np.asarray(Image.fromarray(f).resize(size)) for f in loop])[0]
            errors.append(abs(getattr(image.geometry, "aspect", 1) / wanted - 1))
        near = sum(error <= 0.1 for error in errors)
        print(f"clips at {wanted}: {near} of {len(fans)} within 10%, the worst {max(errors):.0%}")


def text(*fonts: str) -> None:
    """The share of a name's visible ink that reaches the output, at random places in the region."""
    rng, left = np.random.default_rng(0), {style: [] for style in STYLES}
    unseen = [item for item in labels().items() if not trained_on(item[0])]
    for name, label in unseen * 2:
        clean = np.stack(list(islice(open_cine(DATA / "clips" / name).frames(), 12)))
        region = inside(parse(label["geometry"], clean.shape[1:]), clean.shape[1:])
        for style, (grey, height, shown, speed) in STYLES.items():
            frames = clean[:1] if style == "still" else clean
            size = max(9, round(height * frames.shape[1]))
            font = ImageFont.load_default(size)
            if fonts:
                font = ImageFont.truetype(rng.choice(fonts), size)
            (row, column), words = rng.choice(np.argwhere(region)), rng.choice(NAMES)
            painted = frames.copy()
            for time in shown:
                page = Image.fromarray(frames[time])
                ImageDraw.Draw(page).text((column + speed * time, row), words, grey, font, "mm")
                painted[time] = page
            visible = (abs(painted.astype(np.int16) - frames) > VISIBLE) & region
            with TemporaryDirectory() as folder:
                np.save(path := Path(folder, "loop.npy"), painted)
                usable = survey(path, label["geometry"]).usable
            if visible.any():
                left[style].append((visible & usable).sum() / visible.sum())
    for style, shares in left.items():
        missed = sum(share > 0.25 for share in shares)
        print(f"{style}: mean {np.mean(shares):.3f}, over a quarter in {missed} of {len(shares)}")


def speed() -> None:
    """Seconds for the survey alone, and with the reading of every blanked frame after it."""
    long = Path(gettempdir(), "sonoloop-benchmark-1080p.mp4")
    if not long.exists():
        from sonoloop.files.formats.video import write_video

        loop = [Image.fromarray(f) for f in open_cine(DATA / "clips/apical-1.mp4").frames()]
        large = [np.pad(f.resize((1440, 1080)), [(0, 0), (240, 240)]) for f in loop]
        write_video(long, islice(cycle(large), 600), 30)
    for title, path in (("30 frames of 240p", bundled_loop()), ("600 frames of 1080p", long)):
        start = perf_counter()
        found = survey(path)
        surveyed = perf_counter() - start
        for frame in found.cine.frames():
            _ = frame * found.usable.view(np.uint8)
        print(f"{title}: survey {surveyed:.2f} s, with reading {perf_counter() - start:.2f} s")


if __name__ == "__main__":
    {"regions": regions, "aspect": aspect, "text": text, "speed": speed}[sys.argv[1]](*sys.argv[2:])
