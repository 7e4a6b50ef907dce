"""Which measurements each tile of 4 by 4 lines is estimated from."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sonoloop.lines.models.volume import kernels
from sonoloop.lines.models.volume.covariance import Covariance
from sonoloop.lines.models.volume.history import COPIES, History, rank_on_line
from sonoloop.lines.models.volume.kernels import SECTORS, TILE

FROM_NOW, FROM_OTHERS = 14, 28  # neighbours from the frame itself, and from other frames
REACH = 32  # lines, beyond which no neighbour is sought
CENTRE = (TILE - 1) / 2
STEP_UNITS = 4  # of a squared distance, so that those from a tile's centre are whole numbers
REPEATED = 6.0  # squared lines: how much further a line counts for each better copy of it
NO_SITE, ABSENT_NOISE = -1, 1e6  # a place that stays empty has the variance of no measurement


class Tiles(NamedTuple):
    counts: tuple[int, int]  # along azimuth and elevation
    corners: np.ndarray  # (tile, 2) int32
    lines: np.ndarray  # (tile, 16, 2) int32; past the volume's edge they repeat the last
    steps: np.ndarray  # (n, 4) int32 from a corner: azimuth, elevation, sector, squared distance

    def sites(self, frame: int) -> np.ndarray:
        """(tile, 16, 3): the tiles' own lines in `frame`."""
        return np.pad(self.lines, [(0, 0), (0, 0), (0, 1)], constant_values=frame)


@lru_cache(8)
def tiles_of(lateral: tuple[int, ...]) -> Tiles:
    counts = -(-lateral[0] // TILE), -(-lateral[1] // TILE)
    corners = TILE * np.indices(counts).reshape(2, -1).T
    lines = corners[:, None] + np.indices((TILE, TILE)).reshape(2, -1).T
    steps = np.indices((2 * REACH + TILE,) * 2).reshape(2, -1).T - REACH
    steps = steps[(abs(steps) < lateral).all(1)]
    x, y = (steps - CENTRE).T
    sector = np.rint(np.arctan2(x, y) / (2 * np.pi) * SECTORS) % SECTORS
    steps = np.column_stack([steps, sector, STEP_UNITS * (x**2 + y**2)])
    steps = steps[steps[:, 3].argsort(stable=True)]
    arrays = corners, np.minimum(lines, np.subtract(lateral, 1)), steps
    return Tiles(counts, *(np.ascontiguousarray(array, np.int32) for array in arrays))


class Neighbours(NamedTuple):
    """Each is (tile, n, ...), with those of the frame itself first."""

    chosen: np.ndarray  # indices into the history's sites
    sites: np.ndarray
    noise: np.ndarray


def _gathered(index: np.ndarray, sites: np.ndarray, noise: np.ndarray) -> Neighbours:
    present = index != NO_SITE
    index = np.ascontiguousarray(index.clip(0)[:, present.any(0)])
    noise = np.where(present[:, present.any(0)], noise[index], ABSENT_NOISE)
    return Neighbours(index, sites[index], noise)


def _own(lateral: tuple[int, ...], sites: np.ndarray, own: np.ndarray, count: int) -> np.ndarray:
    tiles, site_at = tiles_of(lateral), np.full(lateral, NO_SITE, np.int32)
    site_at[sites[own, 0], sites[own, 1]] = own
    index = np.full((len(tiles.corners), count), NO_SITE, np.int32)
    kernels.nearest_now(site_at, tiles.corners, tiles.steps, index)
    return index


def in_one_frame(lateral: tuple[int, ...], lines: np.ndarray, count: int) -> Neighbours:
    """Among `lines` alone, as frame 0."""
    sites = np.column_stack([*np.divmod(lines, lateral[1]), 0 * lines]).astype(np.int32)
    return _gathered(
        _own(lateral, sites, np.arange(len(lines)), count), sites, np.zeros(len(lines))
    )


def in_history(history: History, frame: int, covariance: Covariance) -> Neighbours:
    """The sites nearest to each tile in `frame`, where `covariance` weighs time against space."""
    lateral, sites, tiles = history.lateral, history.sites(), tiles_of(history.lateral)
    now = history.frames == frame
    others = np.flatnonzero(~now)
    by_frame = _distance_in_time(covariance, frame)
    distance, order = by_frame[history.frames], by_frame.argsort().argsort()[history.frames]
    rank = rank_on_line(history.lines[others], order[others])
    others, rank = others[rank < COPIES], rank[rank < COPIES]
    distance[others] += REPEATED * rank
    sites_at = np.full((*lateral, COPIES), NO_SITE, np.int32)
    sites_at[sites[others, 0], sites[others, 1], rank] = others
    index = np.full((len(tiles.corners), FROM_OTHERS), NO_SITE, np.int32)
    if len(others):
        kernels.nearest_before(sites_at, STEP_UNITS * distance, tiles.corners, tiles.steps, index)
    own = _own(lateral, sites, np.flatnonzero(now), FROM_NOW)
    return _gathered(np.hstack([own, index]), sites, history.noise)


def _distance_in_time(covariance: Covariance, frame: int) -> np.ndarray:
    """(frame,): the squared gap between two lines that differ as much as that frame does."""
    in_space, in_time = covariance.in_space.astype(float), covariance.in_time[frame]
    gaps = np.arange(min(max(in_space.shape[:2]), 9))
    across = in_space[gaps.clip(max=len(in_space) - 1), 0]
    along = in_space[0, gaps.clip(max=in_space.shape[1] - 1)]
    by_gap = (in_space[0, 0] - (across + along) / 2).sum(1)
    by_frame = (1 - in_time) @ in_space[0, 0]
    return np.interp(by_frame, by_gap, np.square(gaps)) + 1e-3 * abs(
        np.arange(len(in_time)) - frame
    )
