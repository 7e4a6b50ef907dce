"""Makes a picture as people save it look like a model's training images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from sonoloop.errors import InputError
from sonoloop.files.pixels import grey

WORKING_SIDE = 512
THINNEST = 0.11  # a stroke's width over the figure's size, as in MNIST
BROADEST = 0.15  # the same, of a pen; most of MNIST's digits are thinner
EVEN = 0.9  # a figure's median level over its brightest, below which it is shaded and not printed


def _border(images: np.ndarray) -> np.ndarray:
    return np.concatenate([images[..., [0, -1], :].ravel(), images[..., [0, -1]].ravel()])


def usual_extent(images: np.ndarray) -> int:
    """The median size of the object, if `images` show objects on black; otherwise 0."""
    if np.median(_border(some := images[:1000])) > 0:
        return 0
    return int(np.median(np.maximum(*((some > 0).any(axis).sum(1) for axis in (1, 2)))))


def own_digit(seed: int = 0) -> np.ndarray:
    """A slanted digit in Pillow's built-in font, dark on light."""
    image = Image.new("L", (160, 160), 255)
    font = ImageFont.load_default(120)
    ImageDraw.Draw(image).text((80, 80), str((3 + seed) % 10), 0, font, "mm")
    return np.asarray(image.rotate(-8, Image.Resampling.BICUBIC, fillcolor=255))


def _ink(picture: np.ndarray) -> np.ndarray:
    """The figure as 1 and the ground as 0, whichever of them is the brighter."""
    level = grey(picture).astype(np.float32)
    if picture.shape[2:] == (4,) and np.median(_border(picture[..., 3])) < 128:
        level = picture[..., 3].astype(np.float32)  # on a transparent ground, all that shows is ink
    step = -(-max(level.shape) // WORKING_SIDE)
    level = np.asarray(Image.fromarray(level).reduce(step))
    ground = np.median(_border(level))
    ink = (level - ground) * (1 if level.max() - ground > ground - level.min() else -1)
    # A photograph may be unevenly lit. On pure black, what touches the border is the figure itself.
    if ground > 0 and np.ptp(_border(ink)) > 0.1 * ink.max():
        ink = ndimage.white_tophat(ink, max(3, max(ink.shape) // 3))
    if ink.max() < 8:
        raise InputError("the picture is blank")
    return (ink / ink.max()).clip(0)


def _resized(levels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(levels).resize(shape[::-1], Image.Resampling.LANCZOS))


def prepare(picture: np.ndarray, shape: tuple[int, int], extent: int) -> np.ndarray:
    """uint8 of `shape`. With an `extent`, the figure is that large, and centred on black."""
    levels = grey(picture)
    if not extent:
        return _resized(levels, shape)
    ink = _ink(picture)
    pieces, _ = ndimage.label(ink > 0.35, np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    solid = (sizes > 0.08 * sizes.max())[pieces]  # specks are dropped
    size = max(np.ptp(index) + 1 for index in solid.nonzero())
    stroke = 2 * solid.sum() / abs(np.array(np.gradient(np.pad(solid, 1) * 1.0))).sum() * 1.2
    # A pen's strokes are made evenly white. A broad figure keeps its shading, which is evidence
    # that it is no writing at all.
    broad, typical = stroke >= BROADEST * size, np.median(ink[solid])
    on_black = np.median(_border(levels)) == 0 < levels.max()
    shaded_object = typical < EVEN and (broad or size > 0.9 * max(ink.shape) > max(shape))
    if on_black and (shaded_object or (broad and levels.shape == shape)):
        return _resized(levels, shape)  # redrawing it could only make it look more like writing
    white = 1 if broad else typical
    ink = ((ink - 0.1) / (white - 0.1)).clip(0, 1) * ndimage.maximum_filter(solid, 5)
    if (growth := (THINNEST * size - stroke) / 2) >= 1:
        margin = int(growth) + 2
        distance = ndimage.distance_transform_edt(~np.pad(solid, margin))
        ink = (growth + 1 - distance).clip(0, 1)
    (box,) = ndimage.find_objects((ink > 0.2).astype(int))
    figure = Image.fromarray(ink[box].astype(np.float32))
    scale = min(extent / max(figure.size), shape[0] / figure.height, shape[1] / figure.width)
    width, height = (max(1, round(scale * n)) for n in figure.size)
    small = np.asarray(figure.resize((width, height), Image.Resampling.HAMMING)).clip(0)
    room = np.subtract(shape, small.shape)
    top, left = (
        np.rint(np.divide(shape, 2) - ndimage.center_of_mass(small)).astype(int).clip(0, room)
    )
    result = np.zeros(shape, np.uint8)
    result[top : top + height, left : left + width] = np.rint(255 * small / small.max())
    return result
