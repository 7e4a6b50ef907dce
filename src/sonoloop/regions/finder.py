"""Finds the B-mode images on a scanner's screen.

A network says, for each small cell of the screen, whether it lies in an image and which way the
scan line runs there. A fan or a rectangle is fitted to that, and is given only if it fits.
"""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from sonoloop.acoustics.geometry import Geometry, Linear, Sector, scaled
from sonoloop.errors import InputError
from sonoloop.networks.runtime import load_network
from sonoloop.regions.aspect import better_aspect
from sonoloop.regions.fitting import Evidence, fit_region
from sonoloop.regions.sizes import VIEW_CELL, VIEW_FRAMES, VIEW_SIDE, Box

if TYPE_CHECKING:
    from sonoloop.regions.networks import RegionNetwork

FRAMES = 2 * VIEW_FRAMES  # that are used, spread over those given
SPECKLE_FRAMES = 2  # in which the speckle is examined
SMALLEST_SIDE = 16  # pixels
SMALLEST_CELLS = 30  # of an image: under a hundredth of the screen
COMPARABLE = 0.3  # of the largest image's area: a smaller one is a thumbnail
SMALL = 0.55  # of the screen's longer side: a smaller image gets a second, closer view
CLOSER_MARGIN = 0.2  # of its size, around it in that view
SPECKLED_SHARE = 0.03  # of a region; even a probe in air shows twice as much
CERTAIN = 0.9  # the probability above which a cell is said to hold echoes
# Beyond these a fit is refused. Sound fits to real clips agree by 0.85, and err by 3 degrees.
LEAST_AGREEMENT = 0.7
MOST_ERROR = np.radians(10)


class Found(NamedTuple):
    """One image on the screen."""

    geometry: Geometry
    box: Box  # around what is shown of it
    sure: bool


def _definition() -> "type[RegionNetwork]":
    from sonoloop.regions.networks import RegionNetwork

    return RegionNetwork


def spread(frames: Sequence[np.ndarray], count: int = FRAMES) -> list[np.ndarray]:
    """`count` of the frames, evenly spread, with repeats if there are fewer."""
    return [frames[k] for k in np.linspace(0, len(frames) - 1, count).round().astype(int)]


def view_of(frames: Sequence[np.ndarray], box: Box, aspect: float | None = None) -> np.ndarray:
    """That part of a few frames, as uint8 (FRAMES, row, column) of the size that the network takes.

    Given the `aspect`, the view has square pixels.
    """
    top, bottom, left, right = box
    sides = np.array([(right + 1 - left) * (aspect or 1), bottom + 1 - top])
    cells = np.maximum(np.rint(sides / sides.max() * VIEW_SIDE / VIEW_CELL), 2)
    columns, rows = (VIEW_CELL * int(count) for count in cells)
    parts = (Image.fromarray(f[top : bottom + 1, left : right + 1]) for f in spread(frames))
    return np.stack(
        [np.asarray(p.resize((columns, rows), Image.Resampling.BILINEAR, None, 2)) for p in parts]
    )


def examine(view: np.ndarray) -> Evidence:
    """The network's mean opinion of two sets of the view's frames, and of their mirror images."""
    rows, columns = view.shape[1:]
    frames = np.zeros((4, VIEW_FRAMES, VIEW_SIDE, VIEW_SIDE), np.float32)
    frames[:2, :, :rows, :columns] = view[::2], view[::-2]
    frames[2:, :, :rows, :columns] = view[1::2, :, ::-1], view[-2::-2, :, ::-1]
    shown = np.zeros_like(frames[:, :1])
    shown[..., :rows, :columns] = 1
    maps = load_network("regions", None, _definition).function()(frames=frames, shown=shown)
    maps = {name: x[:, : rows // VIEW_CELL, : columns // VIEW_CELL] for name, x in maps.items()}
    maps["across"][2:] *= -1
    maps["inside"] = 0.5 + 0.5 * np.tanh(maps["inside"] / 2)
    mean = {name: (x[:2] + x[2:, :, ::-1]).mean(0, dtype=float) / 2 for name, x in maps.items()}
    # Opinions that differ shorten their mean direction.
    scatter = np.sqrt(np.maximum(1 - mean["across"] ** 2 - mean["down"] ** 2, 0))
    error = np.maximum(np.exp(mean["log_error"]), scatter)
    direction = np.arctan2(mean["across"], mean["down"])
    return Evidence(mean["inside"], direction, error, mean["log_aspect"])


def _images(frames: Sequence[np.ndarray], box: Box, aspect: float | None) -> list[Found]:
    """The images within `box`, the largest first."""
    view = view_of(frames, box, aspect)
    seen = examine(view)
    labels = ndimage.label(seen.inside > 0.5)[0]
    areas = np.bincount(labels.ravel())[1:]
    down, across = (box[1] + 1 - box[0]) / view.shape[1], (box[3] + 1 - box[2]) / view.shape[2]
    placing = down, across, box[0] - 0.5, box[2] - 0.5
    found = []
    for label in np.argsort(-areas, kind="stable"):
        if areas[label] < max(SMALLEST_CELLS, COMPARABLE * areas.max()):
            break
        own = labels == label + 1
        if not _has_grain(view, own):
            continue
        # The uncertain cells around an image are its own, unless they touch another.
        near = ndimage.maximum_filter(own, 9) & ~ndimage.maximum_filter((labels > 0) & ~own, 3)
        fit = fit_region(seen._replace(inside=seen.inside * (own | near)), aspect is not None)
        if fit is None:
            continue
        geometry, window = scaled(fit.geometry, *placing), scaled(fit.window, *placing)
        assert isinstance(window, Linear)
        if isinstance(geometry, Linear):
            geometry = Linear(*map(float, np.take(_pixels(geometry, box), [2, 3, 0, 1])))
        elif fit.geometry.aspect == 1:  # type: ignore[union-attr]
            geometry = replace(geometry, aspect=aspect or 1.0)  # a view's sides are rounded
        sure = fit.agreement >= LEAST_AGREEMENT and fit.error <= MOST_ERROR
        slack = VIEW_CELL / 2 * down
        edges = np.add(astuple(window), [-slack, slack, -slack, slack])
        found.append(Found(_rounded(geometry), _pixels(Linear(*edges), box), sure))
    return found


def _has_grain(view: np.ndarray, cells: np.ndarray) -> bool:
    """Whether those cells show more than the few flat shades of a drawing or a mask."""
    pixels = view[:, cells.repeat(VIEW_CELL, 0).repeat(VIEW_CELL, 1)]
    return bool(np.sort(np.bincount(pixels.ravel()))[-4:].sum() < 0.95 * pixels.size)


def has_speckle(frames: Sequence[np.ndarray], usable: np.ndarray) -> bool:
    """Whether enough of the `usable` pixels vary both ways, unlike flat fills and their edges."""
    step = 1 + min(usable.shape) // VIEW_SIDE
    grainy = usable[::step, ::step][1:, 1:].copy()
    count = grainy.sum()
    small = np.stack([frame[::step, ::step] for frame in spread(frames, VIEW_FRAMES)])
    here, above, beside = small[:, 1:, 1:], small[:, :-1, 1:], small[:, 1:, :-1]
    grainy &= ((here != above) & (here != beside)).any(0)
    return bool(grainy.sum() >= SPECKLED_SHARE * count)


def _pixels(window: Linear, limits: Box) -> Box:
    """The whole pixels whose centres lie in `window`, and within `limits`."""
    top, left = max(int(np.ceil(window.top)), limits[0]), max(int(np.ceil(window.left)), limits[2])
    bottom, right = min(int(window.bottom), limits[1]), min(int(window.right), limits[3])
    return top, max(bottom, top + 1), left, max(right, left + 1)


def _rounded(geometry: Geometry) -> Geometry:
    if isinstance(geometry, Sector):
        return Sector(*(round(float(value), 2) for value in vars(geometry).values()))
    return geometry


def shared_share(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    rows = min(box[1], other[1]) + 1 - max(box[0], other[0])
    columns = min(box[3], other[3]) + 1 - max(box[2], other[2])
    return max(rows, 0) * max(columns, 0) / ((box[1] + 1 - box[0]) * (box[3] + 1 - box[2]))


def _closer(frames: Sequence[np.ndarray], image: Found, box: Box, aspect: float | None) -> Found:
    """A small image on a large screen, fitted again in a view of its own."""
    top, bottom, left, right = image.box
    if max(bottom - top, right - left) > SMALL * max(box[1] - box[0], box[3] - box[2]):
        return image
    rows, columns = CLOSER_MARGIN * (bottom - top), CLOSER_MARGIN * (right - left)
    around = _pixels(Linear(left - columns, right + columns, top - rows, bottom + rows), box)
    for again in _images(frames, around, aspect):
        same = min(shared_share(again.box, image.box), shared_share(image.box, again.box)) > 0.7
        if again.sure and same:
            return again
    return image


def _fitted(frames: Sequence[np.ndarray], box: Box, aspect: float | None) -> list[Found]:
    return [_closer(frames, image, box, aspect) for image in _images(frames, box, aspect)]


def find_regions(
    frames: Sequence[np.ndarray], aspect: float | None = None, box: Box | None = None
) -> list[Found]:
    """The images in uint8 `frames` (row, column), in reading order. A few frames are enough.

    `aspect`, a pixel's width over its height, and `box` are what the file states, if anything.
    """
    rows, columns = frames[0].shape
    box = _pixels(Linear(0, columns, 0, rows), box or (0, rows - 1, 0, columns - 1))
    box = box[0], min(box[1], rows - 1), box[2], min(box[3], columns - 1)
    if min(box[1] - box[0], box[3] - box[2]) + 1 < SMALLEST_SIDE:
        raise InputError(f"a picture under {SMALLEST_SIDE} pixels a side is too small to scan")
    images = _fitted(frames, box, aspect)
    if aspect is None and images and isinstance(fan := images[0].geometry, Sector):
        stretch = better_aspect(spread(frames, min(len(frames), SPECKLE_FRAMES)), fan)
        if stretch and (again := _fitted(frames, box, stretch)) and again[0].sure:
            images = again
    if not images:
        raise InputError("no imaged region was found: the picture is blank or is not ultrasound")
    if not images[0].sure:
        raise InputError("the outline of the imaged region is too unclear to be found")
    first, *rest = (image for image in images if image.sure)
    ordered = [first]
    for image in rest:
        before = sum(_comes_first(other.box, image.box) for other in ordered)
        ordered.insert(before, image)
    return ordered


def _comes_first(box: Box, other: Box) -> bool:
    side_by_side = max(box[0], other[0]) < min(box[1], other[1])
    return box[2] < other[2] if side_by_side else box[0] < other[0]
