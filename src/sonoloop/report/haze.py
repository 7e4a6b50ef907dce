"""The outputs of `sonoloop dehaze`."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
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
        self._resize = VideoReformatter().reformat

    def fitted(self, picture: np.ndarray) -> np.ndarray:
        frame = VideoFrame.from_numpy_buffer(np.ascontiguousarray(picture), "gray")
        return self._resize(frame, self.columns, self.rows, interpolation="AREA").to_ndarray()

    def draw(
        self, original: np.ndarray, tissue: np.ndarray, haze: np.ndarray | None = None
    ) -> np.ndarray:
        """Takes fitted pictures. By default the haze is the difference of the other two."""
        strip = np.hstack(
            [original, tissue, original - np.minimum(tissue, original) if haze is None else haze]
        )
        canvas = self._canvas[..., 0].copy()
        canvas[HEADER : HEADER + self.rows, : strip.shape[1]] = strip
        return canvas


def write_report(
    path: Path, video: Path, pair: list[np.ndarray], headline: Mapping[str, str], note: str
) -> None:
    """`pair` is one frame, before and after."""
    images = []
    for image in pair:
        Image.fromarray(image).save(buffer := BytesIO(), "png")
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
