"""Sheets of what scanners and people draw on a picture: text, traces and calipers."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from sonoloop.files.blame import blaming
from sonoloop.training.screens.chance import SIDE

FONT_SUFFIXES = (".ttf", ".otf", ".ttc")
FONT_SIZES = np.unique(np.geomspace(7, 110, 32).round().astype(int))
FINE_SIZES = (8, 16)  # of small print, which is the hardest to tell from speckle
PADDING = 2  # pixels around the ink that are to be blanked with it
LETTER_WEIGHTS = "eeeeettttaaaaooooiiiinnnsssrrrhhllddccumm" + string.ascii_lowercase


def bundled_fonts() -> list[Path]:
    """The fonts that come with Matplotlib."""
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return sorted(folder.glob("DejaVuS*[!y].ttf")) + sorted(folder.glob("STIXGeneral*.ttf"))


@cache
def _alphabets(font: Path) -> list[str]:
    """The letters beyond ASCII that `font` has, in groups that roughly follow the scripts."""
    with blaming(font, "a font"):
        codes = sorted(FT2Font(str(font)).get_charmap())
    groups: dict[int, str] = {}
    for code in codes:
        if code > 127 and chr(code).isalpha():
            block = code >> 7 if code < 0x3000 else code >> 13 << 6
            groups[block] = groups.get(block, "") + chr(code)
    return [letters for letters in groups.values() if len(letters) > 20]


@cache
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def _words(rng: np.random.Generator, font: Path, most: int) -> str:
    """A line like a name, a date or a reading, of at most `most` characters."""
    alphabets = _alphabets(font)
    foreign = alphabets and rng.random() < (0.25 if len(alphabets) > 2 else 0.7)
    letters = alphabets[rng.integers(len(alphabets))] if foreign else LETTER_WEIGHTS
    case = (str.upper, str.upper, str.title, str.title, str.lower)[rng.integers(5)]
    text = ""
    for _ in range(rng.integers(1, 6)):
        pool, longest = (string.digits, 5) if rng.random() < 0.35 else (letters, 9)
        word = "".join(pool[i] for i in rng.integers(len(pool), size=rng.integers(1, longest)))
        text += case(word) + (" ", " ", " ", ", ", "-", "/", ":", ".", "^")[rng.integers(9)]
    return text[:most].rstrip(" ,-/:.^")


class _Sheet:
    """Ink, and beside it the area that must be blanked to hide it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.layers = [Image.new("L", (SIDE, SIDE)) for _ in range(2)]
        self.ink, self.cover = map(ImageDraw.Draw, self.layers)

    def write(self, font: Path, size: int, left: int, top: int, most: int) -> None:
        """One line of at most `most` characters."""
        line = Image.new("L", (SIDE, SIDE))
        pen = ImageDraw.Draw(line)
        pen.fontmode = "1" if self.rng.random() < 0.15 else "L"
        pen.text((left, top), _words(self.rng, font, most), 255, _font(font, size))
        if box := line.getbbox():
            self.layers[0].paste(255, line)
            corners = np.add(box, [-PADDING, -PADDING, PADDING - 1, PADDING - 1])
            self.cover.rectangle(corners.tolist(), 255)

    def text(self, font: Path) -> None:
        rng = self.rng
        size = int(FONT_SIZES[int(rng.beta(1.3, 2.0) * len(FONT_SIZES))])
        left, top = rng.integers([-20, -size // 2], [SIDE - 60, SIDE - size // 2]).tolist()
        for row in range(rng.integers(2, 5) if size < 24 and rng.random() < 0.3 else 1):
            self.write(font, size, left, top + row * round(size * 1.3), 2 + 450 // size)

    def fine_print(self, fonts: Sequence[Path]) -> None:
        """Short lines of small letters, scattered so that no line gives another away."""
        rng, top = self.rng, -10
        while (top := top + int(rng.integers(18, 50))) < SIDE:
            size, font = int(rng.integers(*FINE_SIZES)), fonts[int(rng.integers(len(fonts)))]
            self.write(font, size, int(rng.integers(-10, SIDE - 50)), top, 24)

    def stroke(self, columns: np.ndarray, rows: np.ndarray, width: int, smooth: bool) -> None:
        points = np.stack([columns, rows], 1)
        self.cover.line(points.ravel().tolist(), 255, width + 2 * PADDING, "curve")
        if smooth:
            large = Image.new("L", (2 * SIDE, 2 * SIDE))
            ImageDraw.Draw(large).line((2 * points + 0.5).ravel().tolist(), 255, width + 1)
            self.layers[0].paste(255, large.reduce(2))
        else:
            self.ink.line(points.ravel().tolist(), 255, width)

    def trace(self) -> None:
        """An ECG: P, Q, R, S and T waves on a wandering baseline, with a cursor."""
        rng = self.rng
        columns = np.arange(rng.integers(-100, 100), rng.integers(160, 400), 1.5)
        phase = (columns / rng.uniform(35, 260) + rng.random()) % 1
        waves = [(0.2, 0.03, 0.2), (0.37, 0.01, -0.3), (0.4, 0.013, 1), (0.43, 0.012, -0.6)]
        beat = sum(
            height * rng.uniform(0.3, 1) * np.exp(-(((phase - at) / width) ** 2))
            for at, width, height in [*waves, (0.7, 0.06, 0.4)]
        )
        noise = np.convolve(rng.normal(size=len(columns)), [0.5, 1, 0.5], "same")
        baseline = rng.uniform(10, SIDE - 5)
        rows = baseline - beat * rng.uniform(5, 45) * rng.choice([-1, 1, 1])
        width, smooth = int(rng.choice([1, 1, 1, 2, 3])), rng.random() < 0.7
        self.stroke(columns, rows + noise * rng.uniform(0, 1) ** 2, width, smooth)
        if rng.random() < 0.5:
            reach = rng.uniform(4, 20) * np.array([-1, 1])
            self.stroke(np.full(2, rng.choice(columns)), baseline + reach, width, smooth)

    def calipers(self) -> None:
        """Two crosses, and perhaps a dotted line between them."""
        rng = self.rng
        ends = rng.integers(0, SIDE, (2, 2))
        arm, width = rng.integers(3, 10) * np.array([-1, 1]), int(rng.integers(1, 3))
        arms = [(1, 0), (0, 1)] if rng.random() < 0.6 else [(1, 1), (1, -1)]
        for column, row in ends:
            for across, down in arms:
                self.stroke(column + across * arm, row + down * arm, width, False)
        if rng.random() < 0.6:
            dots = 2 + int(np.ptp(ends, 0).max() / 7)
            for column, row in np.linspace(ends[0], ends[1], dots).astype(int):
                self.ink.rectangle([column, row, column + width - 1, row + width - 1], 255)
            self.cover.line(ends.ravel().tolist(), 255, width + 2 * PADDING)

    def anything(self, fonts: Sequence[Path]) -> None:
        """Text of any size, and now and then a trace or calipers."""
        rng = self.rng
        for _ in range(rng.integers(1, 4)):
            self.text(fonts[int(rng.integers(len(fonts)))])
        if rng.random() < 0.25:
            self.trace()
        if rng.random() < 0.1:
            self.calipers()


def draw_sheets(
    count: int, fonts: Sequence[Path], rng: np.random.Generator, fine: bool = False
) -> np.ndarray:
    """(count, 2, row, column) uint8: the ink, and the area that hides it.

    With `fine`, the sheets hold small print alone.
    """
    sheets = np.empty((count, 2, SIDE, SIDE), np.uint8)
    for number in range(count):
        sheet = _Sheet(rng)
        (sheet.fine_print if fine else sheet.anything)(fonts)
        sheets[number] = [np.asarray(layer) for layer in sheet.layers]
    return sheets
