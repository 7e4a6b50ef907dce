"""Where things lie on a made-up screen. The ranges span what probes and scanners commonly show."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sonoloop.acoustics.geometry import Geometry, Linear, Sector, scaled
from sonoloop.training.screens.chance import SIDE

T = TypeVar("T")
FAR_AWAY = 1e4  # pixels
_DEPTHS, _LINES = np.array([[0.0], [1.0]]), np.linspace(0, 1, 17)


class Layout(NamedTuple, Generic[T]):
    """One screen in numbers, or a batch of them in tensors. Lengths are in pixels."""

    rows: T  # the picture, which starts at the top left of the square
    columns: T
    linear: T  # 1 for a linear array
    x: T  # the apex, or the middle of a linear array's face
    y: T
    near: T
    far: T
    middle: T  # radians from straight down
    span: T  # radians, or a linear array's width
    aspect: T
    top: T  # the window to which the image is clipped
    bottom: T
    left: T
    right: T
    fold_row: T  # a split screen repeats the layout beyond these
    fold_column: T
    panel_top: T  # a spectrum, or a picture that is not ultrasound
    panel_bottom: T
    panel_left: T
    panel_right: T
    strip: T  # 1 if that panel is a spectrum or an M-mode sweep


def _probe(rng: np.random.Generator) -> Geometry:
    """A probe's field of view, one unit deep."""
    kind = rng.random()
    if kind < 0.22:
        return Linear(0, np.exp(rng.uniform(-0.8, 0.9)), 0, 1)
    if kind < 0.52:  # a phased array
        near, half = rng.uniform(0, 0.35) ** 2, rng.triangular(14, 43, 52)
    elif kind < 0.86:  # a curved array
        near, half = rng.triangular(0.12, 0.28, 0.6), rng.triangular(18, 31, 46)
    elif kind < 0.9:  # a linear array that steers outwards
        near, half = rng.uniform(0.5, 0.8), rng.uniform(8, 20)
    else:  # a tightly curved one
        near, half = rng.uniform(0, 0.3), rng.uniform(40, 100)
    tilt = rng.uniform(-25, 25) if rng.random() < 0.08 else 0
    turn = rng.choice([0, 180, 90, -90], p=[0.88, 0.1, 0.01, 0.01])
    return Sector(0, 0, near, 1, turn + tilt - half, turn + tilt + half)


def _margins(rng: np.random.Generator, linear: bool) -> np.ndarray:
    """Above, below, left and right of the image, as shares of its size. Negative ones crop it."""
    kind = rng.random()
    if kind < 0.36:  # cropped by someone who wanted only the echoes
        sides = rng.uniform(0, 0.27) + rng.uniform(-0.06, 0.06, 2)
        margins = -np.array([rng.uniform(0, 0.13) - 0.02, rng.uniform(0, 0.2) - 0.04, *sides])
        return np.where(rng.random(4) < 0.8, -0.01, 0.02) if linear else margins
    if kind < 0.66:
        return rng.uniform(-0.04, 0.12, 4)
    sides = rng.uniform(0.02, 0.8 if linear else 0.35) * rng.uniform(0.5, 1.5, 2)
    return np.array([rng.uniform(0.03, 0.3), rng.uniform(0, 0.6) ** 1.5, *sides])


def draw_layout(rng: np.random.Generator, probe: Geometry | None = None) -> Layout[float]:
    """A random screen, for a random probe unless one is given."""
    geometry = probe or _probe(rng)
    if rng.random() < (0.4 if probe else 0.2):  # resized with no care for its shape
        geometry = scaled(geometry, 1, np.exp(rng.uniform(-0.55, 0.4)))
    linear = isinstance(geometry, Linear)
    rows, columns = np.broadcast_arrays(*geometry.to_picture(_DEPTHS, _LINES))
    window = np.array([rows.min(), rows.max(), columns.min(), columns.max()])
    outward = np.array([-1, 1, -1, 1])
    margins = _margins(rng, linear)
    if not linear and margins.min() > 0 and rng.random() < 0.3:
        cuts = rng.uniform(0, [0.06, 0.3, 0.2]) * (rng.random(3) < [0.2, 0.6, 0.6])
        window -= outward * cuts[[0, 1, 2, 2]] * np.diff(window)[[0, 0, 2, 2]]
    kind = rng.random()
    copies = (1, 2) if kind < 0.07 else (2, 1) if kind < 0.075 else (2, 2) if kind < 0.085 else None
    if copies:
        margins = rng.uniform(-0.05, 0.15, 4)[[0, 1, 2, 2]]
    frame = window + outward * margins * np.diff(window)[[0, 0, 2, 2]]
    height, width = np.diff(frame)[[0, 2]]
    panel, strip = np.zeros(4), 0.085 <= kind < 0.15
    if strip:
        extra, wider = height * rng.uniform(0.5, 1.6), width * rng.uniform(0, 0.6)
        frame[2] -= wider
        width += 2 * wider
        panel = np.array([height + 0.05 * extra, height + 0.95 * extra, 0.04 * width, 0.94 * width])
        height += extra
    down, across = copies or (1, 1)
    zoom = SIDE / max(height * down, width * across)
    size = round(zoom * height * down), round(zoom * width * across)
    panel *= zoom
    window = zoom * (window - frame[[0, 0, 2, 2]])
    if 0.15 <= kind < 0.24:  # no ultrasound at all
        window[:] = -FAR_AWAY
        inset = rng.uniform(0, 0.3, 4) * (rng.random() < 0.5)
        panel = (
            np.repeat(size, 2) * (np.array([0, 1, 0, 1]) - outward * inset) * (rng.random() < 0.8)
        )
    placed = scaled(geometry, zoom, zoom, -zoom * frame[0], -zoom * frame[2])
    folds = (
        length / 2 if count > 1 else FAR_AWAY
        for length, count in zip(size, (down, across), strict=True)
    )
    return Layout._make([*size, *_numbers(placed), *window, *folds, *panel, strip])


def _numbers(geometry: Geometry) -> tuple[float, ...]:
    """The fields of a `Layout` from `linear` to `aspect`."""
    width, middle = geometry.right - geometry.left, (geometry.left + geometry.right) / 2
    if isinstance(geometry, Linear):
        return 1, middle, geometry.top, 0, geometry.bottom - geometry.top, 0, width, 1
    angles = np.radians([middle, width])
    return 0, geometry.x, geometry.y, geometry.near, geometry.far, *angles, geometry.aspect
