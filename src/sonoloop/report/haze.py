"""The outputs of `sonoloop dehaze`."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from sonoloop.report.page import Section, embed, embed_video, write_page
from sonoloop.report.panels import HEADER, labelled_canvas

LARGEST = 512  # pixels a side of a panel
LABELS = "Original", "Dehazed (inferred)", "Removed haze (inferred)"


class HazePanels:
    """Draws the original, the result and the haze side by side, each uint8 (row, column)."""

    def __init__(self, size: tuple[int, ...], aspect: float = 1.0) -> None:
        scale = min(LARGEST / max(size[0], size[1] * aspect), 2)
        self.rows, self.columns = (
            max(2, round(size[0] * scale)),
            max(2, round(size[1] * aspect * scale)),
        )
        self._canvas = labelled_canvas(LABELS, self.rows, self.columns)

    def fitted(self, picture: np.ndarray) -> Image.Image:
        size = self.columns, self.rows
        return Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR, reducing_gap=1)

    def draw(self, *pictures: np.ndarray) -> np.ndarray:
        canvas, strip = (
            self._canvas[..., 0].copy(),
            np.hstack([np.asarray(self.fitted(p)) for p in pictures]),
        )
        canvas[HEADER : HEADER + self.rows, : strip.shape[1]] = strip
        return canvas


def write_report(
    path: Path, video: Path, pair: list[Image.Image], headline: Mapping[str, str], note: str
) -> None:
    """`pair` is one frame, before and after."""
    images = []
    for image in pair:
        image.save(buffer := BytesIO(), "png")
        images.append(embed(buffer.getvalue(), "image/png"))
    sections = [
        Section(
            "Before and after",
            "Drag the slider: the original is on its left, the inferred result on its right.",
            compare=images,
        ),
        Section("What was removed", note, video=embed_video(video)),
    ]
    write_page(path, "Dehazing", headline, sections)
