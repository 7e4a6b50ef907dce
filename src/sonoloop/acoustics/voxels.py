"""Scan conversion between a volume's lines and a grid of voxels, and finding a pyramid in one.

A pose is a (4, 4) matrix from the probe's frame to the room's, which is RAS in millimetres.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_fill_holes, map_coordinates

from sonoloop.acoustics.pyramid import SWEEPS, Block, Pyramid, Solid, sample_points

Resample = Callable[[np.ndarray], np.ndarray]
FACING_BACKWARDS = np.array([[-1.0, 0, 0, 0], [0, 0, -1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""The pose of a probe on the chest of a supine patient, with its azimuth in an axial slice."""
MOST_TAPS = 4  # points along its line that one sample averages
SEARCHED_SIDE = 80  # voxels, to which a grid is thinned to find a pyramid
LEAST_OVERLAP = 0.85  # of a found pyramid with the imaged voxels, as intersection over union
OUTLIERS = 0.001  # share of the imaged voxels that may lie beyond each face


class Grid(NamedTuple):
    shape: tuple[int, ...]  # (i, j, k)
    affine: np.ndarray  # (4, 4): from a voxel's index to the room


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` (3, ...) through a (4, 4) `matrix`."""
    return (np.tensordot(matrix[:3, :3], points, 1).T + matrix[:3, 3]).T


def grid_around(solid: Solid, shape: tuple[int, ...], pose: np.ndarray, longest: int) -> Grid:
    """A grid that just holds the lines of a volume of `shape`, at most `longest` voxels a side.

    Parallel lines that fit keep their own samples as voxels.
    """
    points = sample_points(solid, (2, 33, 33)).reshape(3, -1)
    low, extent = points.min(1), np.ptp(points, axis=1)
    if isinstance(solid, Block):
        sides = np.roll(shape, -1).clip(2, longest)
        steps = extent / (sides - 1)
    else:
        steps = np.full(3, max(solid.length / max(shape[0] - 1, 1), extent.max() / (longest - 1)))
        sides = np.ceil(extent / steps - 1e-6).astype(int) + 1
    affine = np.diag([*steps, 1])
    affine[:3, 3] = low
    return Grid(tuple(sides.tolist()), pose @ affine)


def to_voxels(solid: Solid, shape: tuple[int, ...], pose: np.ndarray, grid: Grid) -> Resample:
    """A function from (depth, azimuth, elevation) to `grid`'s voxels as (k, j, i), 0 outside."""
    from sonoloop.acoustics.trilinear import interpolate  # Numba is slow to import

    matrix, inside, places = np.linalg.inv(pose) @ grid.affine, [], []
    index = np.zeros((3, *grid.shape[1::-1]))
    index[1::-1] = np.indices(grid.shape[1::-1])
    for index[2] in range(grid.shape[2]):  # a slice at a time, to spare memory
        place = np.array(solid.to_lines(*transformed(matrix, index)), np.float32)
        inside.append((abs(place - 0.5) <= 0.5 + 1e-5).all(0))
        places.append(place[:, inside[-1]].clip(0, 1))
    targets = np.flatnonzero(inside)
    points = np.hstack(places) * np.subtract(shape, 1, dtype=np.float32)[:, None]

    def convert(volume: np.ndarray) -> np.ndarray:
        if volume.shape != tuple(shape):
            raise ValueError(f"a volume of shape {volume.shape} is not one of {shape}")
        voxels = np.zeros(grid.shape[::-1], np.float32)
        padded = np.pad(volume.astype(np.float32, copy=False), (0, 1), "edge")
        interpolate(padded, points, targets, voxels.reshape(-1))
        return voxels

    return convert


def to_lines(solid: Solid, shape: tuple[int, ...], pose: np.ndarray, grid: Grid) -> Resample:
    """A function from `grid`'s voxels (i, j, k) to float32 (depth, azimuth, elevation).

    A sample averages along its line and never across, so a line that was not fired stays unseen.
    """
    matrix = np.linalg.inv(grid.affine) @ pose
    voxels = solid.length * np.linalg.norm(matrix[:3, 2])
    taps = int(np.clip(voxels / shape[0] / 1.5 + 0.5, 1, MOST_TAPS))
    depth, *across = np.ix_(*(np.linspace(0, 1, side) for side in shape))
    depth = depth + (np.arange(taps).reshape(-1, 1, 1, 1) - (taps - 1) / 2) / taps / shape[0]
    points = transformed(matrix, np.array(solid.to_space(depth.clip(0, 1), *across)))
    points = points.round(4).astype(np.float32)  # so that an edge's samples stay inside
    return lambda values: map_coordinates(values, points, np.float32, order=1).mean(0)


def find_pyramid(imaged: np.ndarray, affine: np.ndarray) -> tuple[Pyramid, np.ndarray] | None:
    """The pyramid that fills the `imaged` voxels (i, j, k), and its pose; None if none does.

    The apex is where the sides meet, on whichever face of the grid they run together.
    """
    voxel = float(np.linalg.norm(affine[:3, :3], axis=0).mean())
    stride = -(-max(imaged.shape) // SEARCHED_SIDE)
    imaged = binary_fill_holes(imaged[::stride, ::stride, ::stride])
    affine = affine @ np.diag([stride, stride, stride, 1])
    room = transformed(affine, np.indices(imaged.shape).reshape(3, -1))
    best, found = LEAST_OVERLAP, None
    for pose in _poses(imaged, affine):
        for sweep in SWEEPS:
            if (fit := _fitted(room[:, imaged.ravel()], pose, sweep)) is None:
                continue
            place = np.array(fit[0].to_lines(*transformed(np.linalg.inv(fit[1]), room)))
            within = (abs(place - 0.5) <= 0.5).all(0)
            overlap = (within & imaged.ravel()).sum() / (within | imaged.ravel()).sum()
            if overlap > best:
                best, found = overlap, fit
    return found and (_inset(found[0], voxel), found[1])


def _inset(pyramid: Pyramid, voxel: float) -> Pyramid:
    """Without its outermost voxel, which resampling has often blended with the black outside."""
    voxel = min(voxel, pyramid.length / 10)
    angle = 2 * float(np.degrees(voxel / (pyramid.near + 0.5 * pyramid.length)))
    azimuth, elevation = (max(a - angle, a / 2) for a in (pyramid.azimuth, pyramid.elevation))
    return replace(pyramid, far=pyramid.far - voxel, azimuth=azimuth, elevation=elevation)


def _poses(imaged: np.ndarray, affine: np.ndarray) -> Iterator[np.ndarray]:
    """A pose for each direction along which the imaged voxels widen steadily."""
    for axis, sign in ((axis, sign) for axis in range(3) for sign in (1, -1)):
        lateral = [other for other in range(3) if other != axis]
        view = imaged.transpose(axis, *lateral)[::sign]
        area = view.sum((1, 2))
        sides = [_sides(view[: area.argmax() + 1].max(other)) for other in (2, 1)]
        if sides[0] is None or sides[1] is None:
            continue
        depth = np.mean([(low[1] - high[1]) / (high[0] - low[0]) for low, high in sides])  # type: ignore[misc]
        apex = np.zeros(3)
        apex[lateral] = [np.polyval((low + high) / 2, depth) for low, high in sides]  # type: ignore[misc]
        apex[axis] = depth if sign > 0 else len(view) - 1 - depth
        pose = np.eye(4)
        pose[:3, :3] = affine[:3, [*lateral, axis]] * [1, 1, sign]
        pose[:3, :3] /= np.linalg.norm(pose[:3, :3], axis=0)
        pose[:3, 3] = transformed(affine, apex)
        yield pose


def _sides(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The two straight edges (slope, offset) of `outline` (depth, across), if they diverge."""
    low, high = outline.argmax(1), outline.shape[1] - 1 - outline[:, ::-1].argmax(1)
    depths = np.flatnonzero(outline.any(1) & (low > 0) & (high < outline.shape[1] - 1))
    depths = depths[len(depths) // 5 : len(depths) - len(depths) // 5]  # both ends are rounded
    if len(depths) < 4:
        return None
    left, right = (
        np.polyfit(depths, low[depths] - 0.5, 1),
        np.polyfit(depths, high[depths] + 0.5, 1),
    )
    return (left, right) if right[0] - left[0] > 0.05 else None


def _fitted(room: np.ndarray, pose: np.ndarray, sweep: int) -> tuple[Pyramid, np.ndarray] | None:
    """The pyramid around the points `room` (3, n), with `pose` turned to face their middle."""
    from scipy.spatial.transform import Rotation

    gauge = Pyramid(0, 1, 1, 1, sweep)  # its coordinates are a radius, and degrees plus a half
    for turned in (False, True):
        place = np.array(gauge.to_lines(*transformed(np.linalg.inv(pose), room)))
        (_, *low), (far, *high) = np.quantile(place, [OUTLIERS, 1 - OUTLIERS], 1).tolist()
        near = max(float(np.quantile(place[0], OUTLIERS / 10)), 0)  # the tip has few voxels
        if not turned:
            azimuth, elevation = np.add(low, high) / 2 - 0.5
            turn = np.eye(4)
            turn[:3, :3] = Rotation.from_rotvec([-elevation, azimuth, 0], degrees=True).as_matrix()
            pose = pose @ turn
    angles = np.subtract(high, low).tolist()
    if not (0 <= near < far and 0 < min(angles) <= max(angles) < 180):
        return None
    return Pyramid(near, far, angles[0], angles[1], sweep), pose


def fit_lines(points: np.ndarray) -> tuple[Solid, np.ndarray] | None:
    """The solid whose samples are `points` (3, depth, azimuth, elevation), and its pose.

    None if no solid puts every sample within a hundredth of a line's length of its place.
    """
    few = points[:, :: len(points[0]) - 1]
    heading = few[:, 1] - few[:, 0]
    length = float(np.linalg.norm(heading, axis=0).mean())
    across, along = few[:, 1, -1] - few[:, 1, 0], few[:, 1, :, -1] - few[:, 1, :, 0]
    axes = np.column_stack([across.mean(1), along.mean(1), heading.mean((1, 2))])
    sizes = np.linalg.norm(axes, axis=0)
    if not sizes.all():
        return None
    pose = np.eye(4)
    pose[:3, :3] = axes / sizes
    x, y, z = np.tensordot(np.linalg.pinv(pose[:3, :3]), heading, 1)
    angles = [float(np.degrees(np.ptp(np.arctan2(side, z)))) for side in (x, y)]
    candidates: list[Solid] = [Block(length, float(sizes[0]), float(sizes[1]))]
    if 0.5 < min(angles) <= max(angles) < 179:
        near = (
            max(float(np.ptp(few[:, 0], axis=1).sum() / np.ptp(heading, axis=1).sum()), 0) * length
        )
        for sweep in SWEEPS:
            place = Pyramid(0, 1, 1, 1, sweep).to_lines(x, y, z)
            spans = float(np.ptp(place[1])), float(np.ptp(place[2]))
            candidates.append(Pyramid(near, near + length, *spans, sweep))
    best, found = length / 100, None
    for solid in candidates:
        gap = (points - transformed(pose, sample_points(solid, points.shape[1:]))).reshape(3, -1)
        if (miss := abs(gap - gap.mean(1, keepdims=True)).max()) < best:
            best, found = miss, (solid, pose + np.pad(gap.mean(1)[:, None], [(0, 1), (3, 0)]))
    return found
