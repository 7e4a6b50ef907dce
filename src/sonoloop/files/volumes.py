"""The one reader of volume series: on scan lines already, or on a grid that holds a pyramid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from sonoloop.acoustics import heart, pyramid, voxels
from sonoloop.acoustics.pyramid import Block, Pyramid, Solid
from sonoloop.acoustics.voxels import FACING_BACKWARDS, Grid
from sonoloop.errors import InputError
from sonoloop.files.arrays import Stack, black_and_white, real_values
from sonoloop.files.blame import blaming
from sonoloop.files.cine import kind_of, locate, open_cine, read_stack
from sonoloop.files.pixels import USUAL_RATE, timing, to_bytes
from sonoloop.files.survey import check_depth
from sonoloop.regions.finder import spread
from sonoloop.regions.text import LEAST_SIDE, TextFinder

USUAL_SHAPE = (96, 48, 48)
HEART_VOLUMES = 64  # a little over two beats
SMALLEST_SIDE = 4
FILLED = 0.9  # the share of a grid that is imaged, from which it holds no pyramid
NO_PYRAMID = "No pyramid was found in this grid, so its lines are taken to be parallel."
TEXT = "Text or marks were found on its slices, and are blanked through the whole volume."
UNKNOWN_LAYOUT = "The coordinates are those of no pyramid or block, so they are not used."


@dataclass(frozen=True)
class Volumes:
    """A series of volumes on scan lines. Each call of `frames` streams it anew."""

    frames: Callable[[], Iterator[np.ndarray]]  # float32 (depth, azimuth, elevation) in [0, 1]
    length: int
    valid: np.ndarray  # like one volume: False where the recording has no echo
    solid: Solid | None = None  # how the lines lie, if that is known
    in_millimetres: bool = False  # or else the solid's lengths are in voxels
    pose: np.ndarray = field(default_factory=FACING_BACKWARDS.copy)  # from the probe to RAS
    grid: Grid | None = None  # the voxels that the lines were resampled from
    rate: float | None = None  # volumes a second
    times: tuple[float, ...] | None = None  # seconds from the first, where each is stated
    notes: tuple[str, ...] = ()  # sentences that the user should see

    @property
    def shape(self) -> tuple[int, ...]:
        return self.valid.shape

    @property
    def geometry(self) -> str:
        """In the form that `--geometry` takes."""
        return pyramid.describe(self.solid) if self.solid else "lines"

    @property
    def seconds(self) -> np.ndarray | None:
        """Each volume's time, if the file states times or a rate."""
        if self.times is not None and len(self.times) == self.length:
            return np.array(self.times)
        return np.arange(self.length) / self.rate if self.rate else None

    @property
    def playback_rate(self) -> float:
        """Without a stated rate, a short series is taken for about one heartbeat."""
        return self.rate or min(USUAL_RATE, self.length)


def open_volumes(
    path: str | Path | None = None,
    shape: tuple[int, ...] | None = None,
    geometry: str | None = None,
    axes: str | None = None,
    depth: float | None = None,
) -> Volumes:
    """Opens a series of volumes, or without a `path`, the generated heart.

    Args:
        shape: (depth, azimuth, elevation) to resample to. By default, lines stay as they are, and
            a pyramid in a grid gets 96 by 48 by 48.
        geometry: How the lines lie, as `pyramid.parse` reads it. `lines` skips the search.
        axes: The order of an array's axes: t (time), z (depth), x (azimuth) and y (elevation).
        depth: The length of a scan line in millimetres, in place of the scale that is stated.
    """
    if shape is not None and (len(shape) != 3 or min(shape) < SMALLEST_SIDE):
        raise InputError(f"a volume's shape is three numbers, at least {SMALLEST_SIDE} each")
    stated = pyramid.parse(geometry) if geometry else None
    if path is None:
        size = shape or USUAL_SHAPE
        volumes = Volumes(
            lambda: heart.beating_heart(size, HEART_VOLUMES),
            HEART_VOLUMES,
            np.ones(size, bool),
            stated or heart.PYRAMID,
            in_millimetres=True,
            rate=heart.RATE,
        )
    else:
        with blaming(locate(path)[0], "a series of volumes"):
            volumes = _read(Path(path), shape, axes, stated, search=bool(stated) or not geometry)
    return volumes if depth is None else with_depth(volumes, depth)


def with_depth(volumes: Volumes, depth: float) -> Volumes:
    """`volumes`, rescaled so that a line is `depth` millimetres long."""
    check_depth(depth)
    if volumes.solid is None:
        raise InputError("a depth does not say how far apart these lines are: pass --geometry")
    factor, grid, pose = depth / volumes.solid.length, volumes.grid, volumes.pose.copy()
    pose[:3, 3] *= factor
    grid = grid and Grid(grid.shape, np.diag([factor, factor, factor, 1]) @ grid.affine)
    solid = volumes.solid.scaled(factor)
    return replace(volumes, solid=solid, in_millimetres=True, pose=pose, grid=grid)


def _read(
    path: Path, shape: tuple[int, ...] | None, axes: str | None, stated: Solid | None, search: bool
) -> Volumes:
    stack, points = _stack(path)
    values = _in_order(stack, axes)
    black, white = black_and_white(values)

    usable = np.ones(values.shape[1:], bool)
    if points is None:  # a file that places its samples holds echoes alone
        usable = ~_text_on_slices(values, black, white, stack.from_matlab)

    def stored() -> Iterator[np.ndarray]:
        return (to_bytes(volume, black, white) * usable for volume in values)

    imaged = reduce(np.maximum, stored()) > 0
    if not imaged.any():
        raise InputError("it is blank")
    rate, times = timing(stack.rate, stack.times)
    volumes = Volumes(stored, len(values), imaged, rate=rate, times=times)
    volumes = _as_stated(volumes, stack, None if axes else points)
    volumes = replace(volumes, notes=volumes.notes + (TEXT,) * (not usable.all()))
    if search and not isinstance(volumes.solid, Pyramid) and imaged.mean() < FILLED:
        grid = volumes.grid or Grid(imaged.shape, FACING_BACKWARDS)
        if found := voxels.find_pyramid(imaged, grid.affine):
            volumes = replace(volumes, solid=stated or found[0], pose=found[1], grid=grid)
            return _from_pyramid(volumes, shape or USUAL_SHAPE, usable)
        if volumes.grid and not stated:
            volumes = replace(volumes, notes=(*volumes.notes, NO_PYRAMID))
    if stated:
        volumes = replace(volumes, solid=stated, in_millimetres=True, grid=None)
    return _from_lines(volumes, shape, usable)


def _text_on_slices(values: np.ndarray, black: float, white: float, matlab: bool) -> np.ndarray:
    """The voxels (x, y, z) to blank, where `values` (t, x, y, z) is a stack of a scanner's screens.

    The screens are the slices that lie whole in the file. The first and last volumes are examined.
    """
    order = np.argsort(-abs(np.array(values.strides[1:])), stable=True)
    order = order[[0, 2, 1]] if matlab else order  # which stores a picture column by column
    _, rows, columns = np.take(values.shape[1:], order).tolist()
    if min(rows, columns) < LEAST_SIDE:
        return np.zeros(values.shape[1:], bool)
    finder = TextFinder((rows, columns))
    for time in {0, len(values) - 1}:
        screens = to_bytes(values[time].transpose(order), black, white)
        for screen in screens:
            finder.watch(screen)
    mask = finder.finish(spread(list(screens)), (0, rows - 1, 0, columns - 1))
    return np.broadcast_to(mask, screens.shape).transpose(order.argsort())


def _stack(path: Path) -> tuple[Stack, np.ndarray | None]:
    """The array, and where the file states them, its samples' places (3, z, x, y) in mm."""
    if (stack := read_stack(path)) is not None:
        return stack, None
    if kind_of(path) != "volumes":
        open_cine(path)  # which names what the file is, if it is not a loop either
        raise InputError("it is a 2D loop, and holds no volumes")
    from sonoloop.files.formats.zea import read_volumes

    return read_volumes(path)


def _in_order(stack: Stack, axes: str | None) -> np.ndarray:
    """The values as (t, x, y, z)."""
    if axes is not None and sorted(axes) not in (list("txyz"), list("xyz")):
        raise InputError(f"--axes of volumes must order t, z, x and y, as in tzxy, not {axes!r}")
    values = real_values(stack).squeeze()
    if axes is None and stack.axes is not None:
        axes = "".join(a for a, n in zip(stack.axes, stack.shape, strict=True) if n > 1)
        axes = axes if "z" in axes else axes.replace("t", "z")
    usual = ("zxyt" if stack.from_matlab else "tzxy") if values.ndim == 4 else "zxy"
    if len(axes := axes or usual) != values.ndim or set(axes) | {"t"} != set("txyz"):
        raise InputError(f"its shape {values.shape} is not that of grey volumes, ordered {usual}")
    if "t" not in axes:
        values, axes = values[None], "t" + axes
    values = values.transpose([axes.index(name) for name in "txyz"])
    if min(values.shape[1:]) < SMALLEST_SIDE:
        raise InputError(f"its volumes are under {SMALLEST_SIDE} samples on a side: check --axes")
    return values


def _as_stated(volumes: Volumes, stack: Stack, points: np.ndarray | None) -> Volumes:
    """`volumes`, still as stored (x, y, z), with the solid and the grid that the header states."""
    sides, placed = volumes.valid.shape, None
    if points is not None:
        placed = voxels.fit_lines(points)
    elif stack.affine is not None and stack.pixel_size is not None:
        corners = np.array(np.meshgrid(*([0, side - 1] for side in sides), indexing="ij"))
        placed = voxels.fit_lines(np.moveaxis(voxels.transformed(stack.affine, corners), 3, 1))
    if placed is None:
        return replace(volumes, notes=() if points is None else (UNKNOWN_LAYOUT,))
    solid, pose = placed
    grid = voxels.grid_around(solid, np.roll(sides, 1).tolist(), pose, max(sides))
    volumes = replace(volumes, solid=solid, in_millimetres=True, pose=pose)
    return replace(volumes, grid=grid) if isinstance(solid, Block) else volumes


def _from_lines(stored: Volumes, shape: tuple[int, ...] | None, usable: np.ndarray) -> Volumes:
    """Volumes (x, y, z) whose lines run along z, as (depth, azimuth, elevation) of `shape`."""
    own = stored.valid.shape[2], *stored.valid.shape[:2]
    block = pyramid.unit_block(own)
    convert: voxels.Resample = partial(np.moveaxis, source=2, destination=0)
    if shape is not None and shape != own:
        grid = voxels.grid_around(block, own, np.eye(4), max(own))
        convert = voxels.to_lines(block, shape, np.eye(4), grid)

    def frames() -> Iterator[np.ndarray]:
        return (np.divide(convert(v), 255, dtype=np.float32, order="C") for v in stored.frames())

    return replace(stored, frames=frames, valid=convert(usable.view(np.uint8)) > 0.5)


def _from_pyramid(stored: Volumes, shape: tuple[int, ...], usable: np.ndarray) -> Volumes:
    """Volumes (x, y, z) on their grid, resampled to the lines of their solid."""
    assert stored.solid is not None and stored.grid is not None
    convert = voxels.to_lines(stored.solid, shape, stored.pose, stored.grid)
    # Echoes may be black in every volume. The pyramid is all that lies between imaged voxels.
    within = usable.copy()
    for axis in range(3):
        for flip in (partial(np.flip, axis=axis), np.asarray):
            within &= flip(np.logical_or.accumulate(flip(stored.valid), axis))
    covered = convert(within.view(np.uint8))
    if not (valid := covered > 0.5).any():
        raise InputError("the geometry lies outside the grid")
    gain = valid / np.maximum(covered, 0.5) / 255  # so that the black outside dims no sample

    def frames() -> Iterator[np.ndarray]:
        return ((convert(volume) * gain).clip(0, 1) for volume in stored.frames())

    return replace(stored, frames=frames, valid=valid)
