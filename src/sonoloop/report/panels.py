"""Video frames made of labelled panels side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw
from scipy.ndimage import binary_erosion

from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.lines.belief import LineBelief

HEADER = 24  # pixels
PANEL = 300, 400  # the most rows and columns
BRIGHTEST_STD = 0.15
HEAT = colormaps["magma"](np.arange(256), bytes=True)[:, :3]
FIRED, OUTLINE = (60, 220, 255), (255, 220, 40)
TICK = 0.02  # share of the depth that marks a fired line


def labelled_canvas(labels: Sequence[str], rows: int, columns: int) -> np.ndarray:
    """Black RGB with even sides, and a label above each panel of `rows` by `columns`."""
    size = len(labels) * columns, HEADER + rows
    canvas = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2))
    for index, label in enumerate(labels):
        centre = (index + 0.5) * columns, HEADER / 2
        ImageDraw.Draw(canvas).text(centre, label, "#ddd", anchor="mm", font_size=14)
    return np.array(canvas)


class LinePanels:
    """Draws fired lines, reconstruction, uncertainty and original, scan-converted."""

    def __init__(
        self,
        geometry: Geometry,
        valid: np.ndarray,
        shown: str = "Reconstruction",
        dehazed: bool = False,
    ) -> None:
        depth, width = valid.shape
        along = np.linspace(0, 1, max(valid.shape))
        down, across = geometry.to_picture(along[:, None], along)
        if not valid.all():  # frame only what the picture held
            nearest = valid[np.ix_(*(np.rint(along * (n - 1)).astype(int) for n in valid.shape))]
            down, across = down[nearest], across[nearest]
        aspect = geometry.aspect if isinstance(geometry, Sector) else 1
        pitch = max(np.ptp(down) / PANEL[0], np.ptp(across) * aspect / (PANEL[1] - 8), 1e-3)
        rows = np.arange(down.min(), down.max() + pitch, pitch)
        count = max(int(np.ptp(across) * aspect / pitch) + 8, 200)
        columns = (across.min() + across.max()) / 2 + (
            np.arange(count) - count / 2
        ) * pitch / aspect
        self._convert = to_picture(geometry, (depth, width), rows, columns, valid)
        # Ticks sit on each line's deepest valid samples.
        self._tips = valid & (np.cumsum(valid[::-1], 0)[::-1] <= max(1, round(TICK * depth)))
        labels = ["Fired lines (measured)", f"{shown} (inferred)", "Uncertainty", "Original"]
        if dehazed:
            labels[0], labels[3] = "Fired lines (dehazed)", "Original (dehazed)"
        self._canvas = labelled_canvas(labels, len(rows), count)

    def draw(
        self,
        belief: LineBelief,
        shown: np.ndarray,
        truth: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Without `truth` there are three panels. `mask` is outlined on the reconstruction."""
        measured = belief.measured
        fired = np.where(measured, 0.15 + 0.85 * belief.mean, 0)  # visible where it is black too
        layers = [fired, shown, belief.std / BRIGHTEST_STD, shown if truth is None else truth]
        layers += [measured & self._tips, *([] if mask is None else [mask])]
        stack = np.stack(layers, -1, dtype=np.float32).clip(0, 1) * 255 + 0.5
        panels = self._convert(stack).astype(np.uint8).transpose(2, 0, 1)
        canvas, (rows, columns) = self._canvas.copy(), panels.shape[1:]
        views = [canvas[HEADER:][:rows, i * columns : (i + 1) * columns] for i in range(4)]
        for index in (0, 1, 3):
            for channel in range(3):
                views[index][..., channel] = panels[index]
        views[2][:] = HEAT.take(panels[2], 0)
        views[1][panels[4] > 64] = FIRED
        if mask is not None:
            views[1][(inner := panels[5] > 127) & ~binary_erosion(inner, iterations=2)] = OUTLINE
        return canvas[:, : 3 * columns] if truth is None else canvas
