"""A steering episode as a video, with the marks and the colours of its report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoloop.doppler.sequence import Sequence
from sonoloop.files.formats.video import write_video
from sonoloop.report.doppler.steering import STEPS_A_SECOND, Table, captions, marks

WIDTH, HEIGHT, PIXELS_A_MM = 480, 400, 3.0
SHADES = {"blue": "#60a5fa", "orange": "#fb923c", "green": "#4ade80", "purple": "#c88cff"}


def write_animation(path: Path, table: Table, sequence: Sequence) -> None:
    """`table` is one episode, as `episode.as_table` gives it."""
    write_video(path, _pictures(table, sequence), STEPS_A_SECOND)


def _pictures(table: Table, sequence: Sequence) -> Iterator[np.ndarray]:
    drawn, font = marks(table, sequence), ImageFont.load_default(13)
    legend = Image.new("RGB", (WIDTH, HEIGHT))
    for number, mark in enumerate(drawn):
        ImageDraw.Draw(legend).text((8, 8 + 17 * number), mark.label, SHADES[mark.colour], font)
    for step, text in enumerate(captions(table)):
        draw = ImageDraw.Draw(image := legend.copy())
        for mark in drawn:
            places = PIXELS_A_MM * np.asarray(mark.points[step])[:, ::-1] + [WIDTH / 2, 0]
            (x, y), colour = places[0], SHADES[mark.colour]
            if mark.style == "rings":
                draw.ellipse([x - 11, y - 11, x + 11, y + 11], outline=colour, width=2)
            elif mark.style == "crosses":
                draw.line([x - 7, y, x + 7, y, x, y, x, y - 7, x, y + 7], colour, 2)
            else:
                draw.line(places.ravel().tolist(), colour, 2)
        draw.text((8, HEIGHT - 20), f"step {step}: {text}", "white", font)
        yield np.asarray(image)
