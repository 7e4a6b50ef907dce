"""The area of an outline on scan lines, and its volume by Simpson's method of discs."""

from functools import lru_cache
from math import radians

import numpy as np

from sonoloop.acoustics.geometry import Sector

DISCS = 20  # as echocardiography's guidelines have


@lru_cache(8)
def samples(sector: Sector, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's position (depth, line, 2) and area (depth, line), in the sector's own unit."""
    radius, step = np.linspace(sector.near, sector.far, shape[0], retstep=True)
    angle, turn = np.linspace(radians(sector.left), radians(sector.right), shape[1], retstep=True)
    position = radius[:, None, None] * np.stack([np.cos(angle), np.sin(angle)], -1)
    return position, np.broadcast_to(radius[:, None] * step * turn, shape)


def simpson_volume(inside: np.ndarray, sector: Sector) -> float:
    """The volume of a stack of round discs that has the outline `inside` as its long section.

    `inside` (depth, line) is 1 or True within the outline, and may be a fraction at its edge.
    The discs are stacked along the outline's principal axis. The unit is the sector's, cubed.
    """
    position, area = samples(sector, (inside.shape[0], inside.shape[1]))
    within = inside > 0
    position, area = position[within], area[within] * inside[within]
    if len(area) < 3:
        return 0.0
    offset = position - area @ position / area.sum()
    axis = np.linalg.eigh((offset.T * area) @ offset)[1][:, -1]
    along = position @ axis
    thickness = np.ptp(along) / DISCS
    # A sample is shared between the two nearest discs, or its grid would beat against theirs.
    disc, share = np.divmod((along - along.min()) / thickness, 1)
    sections = sum(
        np.bincount(disc.astype(int) + step, area * part, DISCS + 2)
        for step, part in enumerate((1 - share, share))
    )
    return float(np.pi / 4 * np.square(sections / thickness).sum() * thickness)
