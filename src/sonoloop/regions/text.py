"""Finds what is drawn on a recording, in any of its frames: text, counters, traces and calipers.

A small network glances at every frame. Wherever it sees something new, a larger one takes a close
look, and decides. The larger one also looks at all of a few frames and of their mean, in which
faint text that stands still rises out of the moving speckle.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy import ndimage

from sonoloop.networks.runtime import load_network
from sonoloop.regions.sizes import GLANCE_CELL, LOOK_CELL, Box

if TYPE_CHECKING:
    from sonoloop.regions.networks import TextNetwork

# Logits. Clean echoes seldom reach 0, and legible text reaches 5 or more.
SUSPECT = -1.0  # from the glance: worth a close look
NOVELTY = 0.7  # by which the glance must then rise, for the same place to get another
FORGETTING = 0.003  # by which that bar sinks again with each frame
SURE = 3.2  # from the look: certainly ink
DOUBTFUL = 0.5  # from the look: worth another at twice the size
SURE_MAGNIFIED = 6.0  # from that: certainly ink
LIKELY = -1.0  # from the look: ink, if it touches some that is certain
POSSIBLE = -2.5  # from the look: ink, if it borders on a line of it
LINE_END = 1  # cells that are always blanked to each side of a line
LONE_MARK = 8  # cells: ink that is no longer gets no margin

GLANCE_PIXELS = 800_000  # a larger picture is shrunk: 1024x768 is not, and 1080p is halved
STUDY_PIXELS = 2_400_000  # about as many are looked at closely, whatever the glance says
LEAST_SIDE = 96  # a smaller picture is enlarged: a heart of a few pixels looks like a letter
STUDIED_FRAMES = 4  # at most
CONTEXT = (32, 48)  # pixels above and beside a suspect that the look needs
MULTIPLE = 32  # of a side that the networks take
_LOOKS_A_GLANCE = GLANCE_CELL // LOOK_CELL  # cells a side
_NEIGHBOURS = np.ones((3, 3), bool)


def _definition() -> "type[TextNetwork]":
    from sonoloop.regions.networks import TextNetwork

    return TextNetwork


def _logits(part: str, picture: np.ndarray) -> np.ndarray:
    # The glance runs beside the decoder, which needs a core of its own.
    threads = 1 if part == "glance" else None
    function = load_network("text", None, _definition).function(part, threads=threads)
    return function(pictures=np.ascontiguousarray(picture)[None, None])["logits"][0]


def _look(picture: np.ndarray) -> np.ndarray:
    """A logit for each cell. What stays in doubt may be small print, so it is also magnified."""
    logits = _logits("look", picture)
    if logits.max() <= DOUBTFUL:
        return logits
    doubtful = (logits > DOUBTFUL) & ~_touching_ink(logits)
    for window in _windows(_pooled(doubtful, _LOOKS_A_GLANCE)):
        part, cells = Image.fromarray(picture[window]), _scaled(window, LOOK_CELL)
        larger = part.resize((2 * part.width, 2 * part.height), Image.Resampling.BICUBIC)
        sure = _pooled(_logits("look", np.asarray(larger)), 2) >= SURE_MAGNIFIED
        logits[cells][sure & doubtful[cells]] = SURE
    return logits


def _pooled(cells: np.ndarray, side: int) -> np.ndarray:
    """The largest of each `side` by `side` cells."""
    return cells.reshape(len(cells) // side, side, -1, side).max((1, 3))


def _touching_ink(logits: np.ndarray) -> np.ndarray:
    return ndimage.binary_propagation(logits >= SURE, _NEIGHBOURS, logits > LIKELY)


def _ink(logits: np.ndarray) -> np.ndarray:
    """The cells to blank, from the `logits` of a look."""
    if logits.max() < SURE:
        return logits >= SURE
    ink = _touching_ink(logits)
    labels = ndimage.label(ink, _NEIGHBOURS)[0]
    # A lone mark, such as a probe's marker, has no faint end or outline that could be read.
    long = [max(s.stop - s.start for s in box) > LONE_MARK for box in ndimage.find_objects(labels)]
    lines = np.array([False, *long])[labels]
    around = ndimage.binary_dilation(lines, _NEIGHBOURS) & (logits > POSSIBLE)
    return around | ndimage.maximum_filter(lines, (1, 2 * LINE_END + 1)) | (ink & (logits > 0))


def _halved(picture: np.ndarray) -> np.ndarray:
    """The mean of each 2 by 2 pixels, in under half of Pillow's time, for the sake of 1080p."""
    pairs = np.ascontiguousarray(picture).view(np.uint16)
    sums = (pairs & 255) + (pairs >> 8)
    return (sums[::2] + sums[1::2]) >> 2


class _Canvas:
    """A part of the screen, sized and padded for the networks, with the ink found on it so far."""

    def __init__(self, box: Box, most_pixels: int) -> None:
        self.top, bottom, self.left, right = box
        self.size = rows, columns = bottom + 1 - self.top, right + 1 - self.left
        room = np.sqrt(most_pixels / (rows * columns))
        self.shrink = int(np.ceil(1 / room))
        self.enlarge = max(1, min(-(-LEAST_SIDE // min(self.size)), int(room)))
        sides = (-(-n * self.enlarge // (self.shrink * MULTIPLE)) * MULTIPLE for n in self.size)
        self.picture = np.zeros(tuple(sides), np.uint8)
        self.ink = self.picture[::LOOK_CELL, ::LOOK_CELL] > 0

    def crop(self, frame: np.ndarray) -> np.ndarray:
        return frame[self.top : self.top + self.size[0], self.left : self.left + self.size[1]]

    def show(self, part: np.ndarray) -> np.ndarray:
        """Puts a result of `crop` on the canvas."""
        if self.shrink == 2 and not self.size[0] % 2 and not self.size[1] % 2:
            part = _halved(part)
        elif self.shrink > 1:
            part = np.asarray(Image.fromarray(part).reduce(self.shrink))
        elif self.enlarge > 1:
            larger = self.enlarge * self.size[1], self.enlarge * self.size[0]
            part = np.asarray(Image.fromarray(part).resize(larger, Image.Resampling.BICUBIC))
        self.picture[: part.shape[0], : part.shape[1]] = part
        return self.picture

    def is_clear(self, part: np.ndarray) -> bool:
        """Whether a result of `crop` that is to be enlarged shows no ink at its own size.

        Enlarged noise looks like letters too, but only ink does at both sizes.
        """
        if self.enlarge == 1:
            return False
        return bool(
            _logits("look", np.pad(part, [(0, -n % MULTIPLE) for n in self.size])).max() < 0
        )

    def mark(self, mask: np.ndarray) -> None:
        """Sets the pixels to blank in `mask`, which has the size of a frame."""
        if self.ink.any():
            rows, columns = (
                (np.arange(n) * self.enlarge + self.enlarge // 2) // (LOOK_CELL * self.shrink)
                for n in self.size
            )
            # A narrow gap between two marks is most likely a stroke that joins them.
            ink = self.ink | ndimage.binary_closing(self.ink, _NEIGHBOURS)
            self.crop(mask)[:] |= ink[rows][:, columns]


class TextFinder:
    """Gathers the ink within `box` of frames of one `size`. Give every frame to `watch`."""

    def __init__(self, size: tuple[int, int], box: Box | None = None) -> None:
        self._size = size
        self._canvas = _Canvas(self._with_context(box), GLANCE_PIXELS)
        self._previous = self._canvas.picture.copy()
        cells = self._canvas.picture[::GLANCE_CELL, ::GLANCE_CELL].shape
        self._bar = np.full(cells, SUSPECT, np.float32)  # what the glance must exceed in each

    def _with_context(self, box: Box | None) -> Box:
        rows, columns = self._size
        top, bottom, left, right = box or (0, rows, 0, columns)
        above, beside = CONTEXT
        return (
            max(top - above, 0),
            min(bottom + above, rows - 1),
            max(left - beside, 0),
            min(right + beside, columns - 1),
        )

    def _changed(self, picture: np.ndarray) -> tuple[slice, ...] | None:
        """The part of the canvas around all that differs from the frame before."""
        differs, self._previous = picture != self._previous, picture.copy()
        rows, columns = (np.flatnonzero(differs.any(axis)) // MULTIPLE for axis in (1, 0))
        if not len(rows):
            return None
        return tuple(
            slice(max(k[0] - 1, 0) * MULTIPLE, (k[-1] + 2) * MULTIPLE) for k in (rows, columns)
        )

    def watch(self, frame: np.ndarray) -> None:
        """Examines one uint8 frame (row, column)."""
        canvas = self._canvas
        if canvas.is_clear(part := canvas.crop(frame)):
            return
        picture = canvas.show(part)
        logits = np.full_like(self._bar, SUSPECT)
        if (changed := self._changed(picture)) is None:
            return
        logits[_scaled(changed, GLANCE_CELL)] = _logits("glance", picture[changed])
        self._bar = np.maximum(self._bar - FORGETTING, SUSPECT)
        if not (suspects := logits > self._bar).any():
            return
        for window in _windows(suspects):
            known = canvas.ink[_scaled(window, LOOK_CELL)]
            if (((seen := _look(picture[window])) >= SURE) & ~known).any():
                # A band as wide as the picture, for the faint ends of a line.
                canvas.ink[_scaled(window, LOOK_CELL)[0]] |= _ink(_look(picture[window[0]]))
            known |= _ink(seen)
        # What has been judged is looked at again only if it comes to look more like text.
        judged = ndimage.maximum_filter(np.where(suspects, logits + NOVELTY, SUSPECT), 3)
        self._bar = np.maximum(self._bar, judged)
        self._bar[~_pooled(~canvas.ink, _LOOKS_A_GLANCE)] = np.inf  # wholly blanked already

    def finish(self, frames: Sequence[np.ndarray], box: Box) -> np.ndarray:
        """The pixels (row, column) to blank, after a study of `box` in some of the `frames`."""
        canvas = _Canvas(self._with_context(box), STUDY_PIXELS)
        parts = [canvas.crop(frame) for frame in frames]
        count = min(len(parts), STUDIED_FRAMES, max(1, STUDY_PIXELS // canvas.picture.size - 1))
        studied = [parts[k] for k in np.linspace(len(parts) - 1, 0, count).astype(int)]
        if len(parts) > 1:
            total = np.zeros(parts[0].shape, np.uint16)
            for part in parts:
                total += part
            studied.append((total // len(parts)).astype(np.uint8))
        for part in studied:
            if not canvas.is_clear(part):
                canvas.ink |= _ink(_look(canvas.show(part)))
        mask = np.zeros(self._size, bool)
        self._canvas.mark(mask)
        canvas.mark(mask)
        return mask


def _scaled(window: tuple[slice, ...], cell: int) -> tuple[slice, ...]:
    return tuple(slice(side.start // cell, side.stop // cell) for side in window)


def _windows(suspects: np.ndarray) -> list[tuple[slice, ...]]:
    """Parts of a canvas, with sides that the networks take, around each group of suspect cells."""
    reach = [2 * n // GLANCE_CELL + 1 for n in CONTEXT]
    groups = ndimage.find_objects(ndimage.label(ndimage.maximum_filter(suspects, reach))[0])
    cells = MULTIPLE // GLANCE_CELL
    return [
        tuple(slice(s.start // cells * MULTIPLE, -(-s.stop // cells) * MULTIPLE) for s in group)
        for group in groups
    ]
