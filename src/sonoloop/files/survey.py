"""A first pass over a recording: its length, its scale, and which of its pixels are echoes."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sonoloop.acoustics import geometry as geometries
from sonoloop.errors import InputError
from sonoloop.files.blame import FileError
from sonoloop.files.cine import locate, open_cine
from sonoloop.files.pixels import USUAL_RATE as USUAL_RATE
from sonoloop.files.pixels import Box, Cine
from sonoloop.regions import finder
from sonoloop.regions.text import TextFinder

DEPTHS = (1.0, 1000.0)  # millimetres; outside these, the user meant another unit
HATCH_GREYS = (112, 56)
SAMPLED_FRAMES = 32  # at most; at least half as many, spread over the whole recording
WAITING_FRAMES = 4  # that may be decoded ahead of the search for text
ASPECTS = (0.2, 5.0)  # a stated aspect outside these is a placeholder
FITTING = 0.7  # of an image that must lie in a stated region, for the statement to be believed
HINT = "; give it with --geometry, such as lines for the whole picture"


@dataclass(frozen=True)
class Survey:
    """What one reading of a recording found. The masks hold for every frame."""

    cine: Cine
    length: int
    geometry: geometries.Geometry
    usable: np.ndarray  # (row, column): inside the region, and under no text in any frame
    preview: np.ndarray  # a frame, 0 where it is not usable
    pixel_size: tuple[float, float] | None = None  # metres: a pixel's height, and its width
    others: tuple[geometries.Geometry, ...] = ()  # the further images of a split screen
    notes: tuple[str, ...] = ()  # sentences that the user should see
    view: np.ndarray | None = field(
        default=None, repr=False
    )  # small and not blanked: never show it

    def frames(self) -> Iterator[np.ndarray]:
        """Streams the uint8 pictures (row, column), with 0 where they are not usable."""
        keep = self.usable.view(np.uint8)
        return (frame * keep for frame in self.cine.frames())

    @cached_property
    def blanked(self) -> np.ndarray:
        """The pixels (row, column) of the region that are withheld. Show them with `hatch`."""
        rows, columns = self.usable.shape
        return geometries.inside(self.geometry, (rows, columns)) & ~self.usable

    @cached_property
    def echo_outside(self) -> np.ndarray:
        """Where (row, column) there seem to be echoes outside the region. It shows no text."""
        if self.view is None:
            return np.zeros_like(self.usable)
        seen = Image.fromarray(finder.examine(self.view).inside.astype(np.float32))
        echo = np.asarray(seen.resize(self.usable.shape[::-1], Image.Resampling.BILINEAR))
        return (echo > finder.CERTAIN) & ~self.usable & ~self.blanked

    @property
    def share_outside(self) -> float:
        """The share of the imaged area that the region leaves out."""
        outside = int(self.echo_outside.sum())
        return outside / (outside + int(self.usable.sum() + self.blanked.sum()))

    @property
    def times(self) -> np.ndarray | None:
        """Each frame's time in seconds from the first, if the file states times or a rate."""
        if self.cine.times is not None and len(self.cine.times) == self.length:
            return np.array(self.cine.times)
        return np.arange(self.length) / self.cine.rate if self.cine.rate else None

    @property
    def layout(self) -> geometries.Geometry | None:
        """Where the scan lines lie, with millimetres in place of pixels, if that is known."""
        if self.cine.layout is not None and self.geometry == _whole(self.usable.shape):
            return self.cine.layout
        if self.pixel_size is None:
            return None
        return geometries.scaled(self.geometry, 1e3 * self.pixel_size[0], 1e3 * self.pixel_size[1])

    @property
    def playback_rate(self) -> float:
        return self.cine.rate or USUAL_RATE


def _whole(size: tuple[int, ...]) -> geometries.Geometry:
    return geometries.parse("lines", (size[0], size[1]))


def hatch(picture: np.ndarray, blanked: np.ndarray) -> np.ndarray:
    """A copy of a uint8 picture, grey or RGB, with stripes wherever `blanked` (row, column) is set.

    No tissue looks like them, whereas black would pass for fluid.
    """
    rows, columns = np.nonzero(blanked)
    stripes = np.where((rows + columns) % 6 < 2, *HATCH_GREYS)
    marked = picture.copy()
    marked[rows, columns] = stripes if picture.ndim == 2 else stripes[:, None]
    return marked


class _Choice(NamedTuple):
    """The image that is used."""

    geometry: geometries.Geometry
    box: Box | None = None  # to which the screen clips it
    pixel_size: tuple[float, float] | None = None
    others: tuple[geometries.Geometry, ...] = ()
    notes: tuple[str, ...] = ()


def check_depth(depth: object) -> None:
    """Refuses a scan line's length, if one is given, that is not a likely number of millimetres."""
    if depth is not None and not (
        isinstance(depth, Real) and DEPTHS[0] <= float(depth) <= DEPTHS[1]
    ):
        raise InputError(f"the depth is in millimetres, from {DEPTHS[0]:g} to {DEPTHS[1]:g}")


def survey(
    path: Path, geometry: str | None = None, axes: str | None = None, depth: float | None = None
) -> Survey:
    """Reads `path` through once, and examines every frame for text.

    `geometry`, as `geometry.parse` reads it, skips the search for the region. `depth` is the length
    of a scan line in millimetres, in place of the scale that the file states.
    """
    check_depth(depth)
    cine, file = open_cine(path, axes), locate(path)[0]
    if geometry is None and cine.is_lines:
        geometry = "lines"
    if geometry is not None:
        geometries.parse(geometry, (2, 2))  # a slip of the pen is reported before the long read
    elif cine.colourful:
        raise FileError(file, "it is a colour picture, not ultrasound (--geometry overrides this)")
    length, frames, text = _read(cine)
    rows, columns = size = frames[0].shape
    try:
        choice = _find(cine, frames) if geometry is None else _given(cine, geometry, size)
    except InputError as error:
        raise FileError(file, f"{error}{HINT if geometry is None else ''}") from error
    usable = geometries.inside(choice.geometry, size)
    if choice.box is not None:
        usable &= _mask(size, [choice.box])
        usable &= ~_mask(size, [s for s in cine.strips if not _covers(s, choice.box)])
    if not usable.any():
        raise FileError(file, f"the geometry lies outside the {columns}x{rows} picture")
    if text is not None:
        usable &= ~text.finish(frames, _bounds(usable))
        if not usable.any():
            raise FileError(file, "text or marks cover all of its imaged region")
    if geometry is None and not finder.has_speckle(frames, usable):
        raise FileError(file, f"it has no speckle, so it does not look like ultrasound{HINT}")
    pixel_size = choice.pixel_size
    if depth is not None:
        height = 1e-3 * depth / geometries.line_length(choice.geometry)
        pixel_size = height, height * getattr(choice.geometry, "aspect", cine.aspect or 1)
    whole = 0, rows - 1, 0, columns - 1
    view = None if cine.is_lines else finder.view_of(frames, whole, _aspect(cine.aspect))
    preview = frames[len(frames) // 2] * usable
    return Survey(
        cine,
        length,
        choice.geometry,
        usable,
        preview,
        pixel_size,
        choice.others,
        choice.notes,
        view,
    )


def _read(cine: Cine) -> tuple[int, list[np.ndarray], TextFinder | None]:
    """The number of frames, some of them, and a text finder that has watched them all."""
    kept: list[np.ndarray] = []
    waiting: deque[Future[None]] = deque()
    length, stride, text = 0, 1, None
    with ThreadPoolExecutor(1) as watcher:  # beside the decoder, so that it adds little time
        for length, frame in enumerate(cine.frames(), 1):
            if not cine.echoes_only:
                text = text or TextFinder(frame.shape)
                waiting.append(watcher.submit(text.watch, frame))
                if len(waiting) > WAITING_FRAMES:
                    waiting.popleft().result()
            if (length - 1) % stride == 0:
                kept.append(frame)
            if len(kept) > SAMPLED_FRAMES:
                kept, stride = kept[::2], 2 * stride
        for result in waiting:
            result.result()
    return length, kept, text


def _aspect(stated: float | None) -> float | None:
    return stated if stated and ASPECTS[0] <= stated <= ASPECTS[1] else None


def _mask(size: tuple[int, int], boxes: Sequence[Box]) -> np.ndarray:
    mask = np.zeros(size, bool)
    for top, bottom, left, right in boxes:
        mask[max(top, 0) : bottom + 1, max(left, 0) : right + 1] = True
    return mask


def _bounds(mask: np.ndarray) -> Box:
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return int(rows[0]), int(rows[-1]), int(columns[0]), int(columns[-1])


def _covers(box: Box, image: Box) -> bool:
    return finder.shared_share(image, box) > FITTING


def _given(cine: Cine, text: str, size: tuple[int, int]) -> _Choice:
    """The user's region, with the scale of the stated region in which its middle lies."""
    geometry = geometries.parse(text, size)
    row, column = geometry.to_picture(np.array(0.5), np.array(0.5))
    for stated in cine.regions:
        top, bottom, left, right = stated.box
        if top <= row <= bottom and left <= column <= right:
            clip = stated.box if len(cine.regions) > 1 else None
            return _Choice(geometry, clip, stated.pixel_size or cine.pixel_size)
    return _Choice(geometry, None, cine.pixel_size)


def _stated_images(cine: Cine, frames: Sequence[np.ndarray]) -> list[_Choice]:
    """An image for each region that the file states, if one is found there."""
    images = []
    for stated in cine.regions:
        scale = stated.pixel_size or cine.pixel_size
        if stated.geometry is not None:
            images.append(_Choice(stated.geometry, stated.box, scale))
            continue
        aspect = _aspect(scale[1] / scale[0] if scale else cine.aspect)
        with suppress(InputError):
            found = finder.find_regions(frames, aspect, stated.box)
            boxes = [image.box for image in found] if len(found) > 1 else [stated.box]
            images += [_Choice(f.geometry, b, scale) for f, b in zip(found, boxes, strict=True)]
    return images


def _find(cine: Cine, frames: Sequence[np.ndarray]) -> _Choice:
    """What the file states comes first, unless its picture has since been cropped or resized."""
    images, notes = _stated_images(cine, frames), []
    try:
        seen = finder.find_regions(frames, _aspect(cine.aspect))
    except InputError:
        if not images:
            raise
        seen = []
    scale = cine.pixel_size
    if len(cine.regions) == len(seen) == 1 and not _covers(cine.regions[0].box, seen[0].box):
        stated = cine.regions[0]
        if stated.geometry is None and finder.shared_share(stated.box, seen[0].box) > 0:
            images, scale = [], None
            notes.append("The region and scale that the file states do not fit its picture.")
    images = images or [_Choice(s.geometry, s.box if len(seen) > 1 else None, scale) for s in seen]
    others = tuple(image.geometry for image in images[1:])
    if others:
        options = " or ".join(f"--geometry {geometries.describe(other)}" for other in others)
        notes.append(
            f"This is a split screen with {len(images)} images, and the first is used. "
            f"For another, give {options}"
        )
    return images[0]._replace(others=others, notes=tuple(notes))
