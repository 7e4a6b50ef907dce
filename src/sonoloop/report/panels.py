"""Video frames made of labelled panels side by side."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import Geometry
from sonoloop.files.survey import hatch
from sonoloop.report.lines import BRIGHTEST_STD, fired_mask, line_tips

HEADER = 24  # pixels
PANEL = 300, 400  # the most rows and columns
NARROWEST = 200  # columns, which hold any label
FIRED, OUTLINE = (60, 220, 255), (255, 220, 40)
# The viewer's "heat" scale, as in viewer/colours.js.
HEAT_STOPS = np.array([(0, 0, 0), (80, 20, 120), (190, 55, 80), (250, 140, 20), (255, 255, 170)])
HEAT = np.column_stack(
    [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in HEAT_STOPS.T]
).astype(np.uint8)


def labelled_canvas(labels: Sequence[str], rows: int, columns: int) -> np.ndarray:
    """Black RGB with even sides, and a label above each panel of `rows` by `columns`."""
    size = len(labels) * columns, HEADER + rows
    canvas = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2))
    for index, label in enumerate(labels):
        centre = (index + 0.5) * columns, HEADER / 2
        ImageDraw.Draw(canvas).text(centre, label, "#ddd", anchor="mm", font_size=14)
    return np.array(canvas)


class LinePanels:
    """Draws a line agent's frame for a video, scan-converted. `shown` names the inferred picture.

    Samples that are not `valid` (depth, line) are hatched.
    """

    def __init__(self, geometry: Geometry, valid: np.ndarray, shown: str = "Live") -> None:
        depth, width = valid.shape
        along = np.linspace(0, 1, max(valid.shape))
        down, across = geometry.to_picture(along[:, None], along)
        if not valid.all():  # frame only what the picture held
            nearest = valid[np.ix_(*(np.rint(along * (n - 1)).astype(int) for n in valid.shape))]
            down, across = down[nearest], across[nearest]
        aspect = getattr(geometry, "aspect", 1)
        pitch = max(np.ptp(down) / PANEL[0], np.ptp(across) * aspect / (PANEL[1] - 8), 1e-3)
        rows = np.arange(down.min(), down.max() + pitch, pitch)
        count = max(int(np.ptp(across) * aspect / pitch) + 8, NARROWEST)
        middle = (across.min() + across.max()) / 2
        columns = middle + (np.arange(count) - count / 2) * pitch / aspect
        self._convert = to_picture(geometry, (depth, width), rows, columns, valid)
        at_depth, at_line = geometry.to_lines(rows[:, None], columns[None])
        inside = np.maximum(abs(at_depth - 0.5), abs(at_line - 0.5)) < 0.5
        blanked = inside & (self._convert(np.ones(valid.shape, np.float32)) < 0.5)
        self._blanked = np.nonzero(blanked)
        self._stripes = hatch(np.zeros(blanked.shape, np.uint8), blanked)[self._blanked][:, None]
        self._tips, self._shown = line_tips(valid), f"{shown} (inferred)"
        self._canvas: np.ndarray | None = None

    def draw(
        self,
        picture: np.ndarray,
        std: np.ndarray,
        lines: np.ndarray,
        truth: np.ndarray | None = None,
        outline: np.ndarray | None = None,
        reviewed: np.ndarray | None = None,
    ) -> np.ndarray:
        """RGB, from images (depth, line). Give `truth` and `reviewed` in every frame or in none."""
        fired = fired_mask(lines, picture.shape[1])
        offered = {
            "Fired lines (measured)": fired * (0.15 + 0.85 * picture),  # visible where black too
            self._shown: picture,
            "Uncertainty": std / BRIGHTEST_STD,
            "Reviewed (inferred)": reviewed,
            "Original (resampled)": truth,
        }
        panels = {label: image for label, image in offered.items() if image is not None}
        masks = [fired & self._tips, *([] if outline is None else [outline])]
        stack = np.stack([*panels.values(), *masks], -1, dtype=np.float32).clip(0, 1) * 255 + 0.5
        converted = self._convert(stack).astype(np.uint8).transpose(2, 0, 1)
        rows, columns = converted.shape[1:]
        if self._canvas is None:
            self._canvas = labelled_canvas(list(panels), rows, columns)
        canvas = self._canvas.copy()
        for index, (label, levels) in enumerate(zip(panels, converted, strict=False)):
            view = canvas[HEADER : HEADER + rows, index * columns : (index + 1) * columns]
            if label == "Uncertainty":
                view[:] = HEAT.take(levels, 0)
            else:
                for channel in range(3):
                    view[..., channel] = levels
            view[self._blanked] = self._stripes
            if label == self._shown:
                view[converted[len(panels)] > 64] = FIRED
                if outline is not None:
                    view[_rim(converted[-1] > 127)] = OUTLINE
        return canvas


def _rim(mask: np.ndarray) -> np.ndarray:
    """The pixels of `mask` that lie within two of its edge."""
    wide = np.pad(mask, 2)
    return mask & ~(wide[:-4, 2:-2] & wide[4:, 2:-2] & wide[2:-2, :-4] & wide[2:-2, 4:])
