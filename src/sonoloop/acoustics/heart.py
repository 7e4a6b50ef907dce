"""A generated beating heart, as a matrix probe at the apex would show it.

Four chambers are ellipsoids that shorten and narrow in systole, with a mitral valve that opens in
diastole. Speckle moves with the tissue, and is new in every volume in the blood. It is a picture
for trying the software, and no model of physiology. Lengths are in millimetres.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from sonoloop.acoustics.pyramid import Pyramid, Triple, sample_points

PYRAMID = Pyramid(near=10, far=150, azimuth=64, elevation=64)
RATE, BEATS_A_MINUTE = 35.0, 72.0  # 144 lines of 200 microseconds allow 35 volumes a second
CHAMBERS = {  # the centre (x, y, z), the semi-axes and the wall's thickness, at end-diastole
    "left ventricle": ((8, 0, 68), (22, 22, 42), 9),
    "right ventricle": ((-31, 4, 80), (12, 20, 28), 4),
    "left atrium": ((9, 0, 122), (19, 19, 20), 3),
    "right atrium": ((-31, 4, 122), (15, 17, 18), 3),
}
APEX_DEPTH, VALVE_DEPTH = 20.0, 102.0
SHORTENING, NARROWING, SYSTOLE = 0.13, 0.22, 0.38  # shares of length, of width, and of a beat
BLOOD, SURROUNDINGS, WALL, LEAFLET = 0.08, 0.3, 0.58, 0.8  # grey levels
SPECKLE_CELL, SPECKLE_CONTRAST, NOISE = 1.5, 0.3, 0.1  # its size; then shares of the brightness
BEAM_WIDTH = (0.007, 0.017, 0.017)  # the deviation of the blur, as a share of each axis
BEAT_VARIATION = 0.04  # the deviation of a beat's length, as a share of it


def beating_heart(
    shape: tuple[int, ...] = (96, 48, 48), count: int = 64, rate: float = RATE, seed: int = 0
) -> Iterator[np.ndarray]:
    """`count` volumes of `shape` (depth, azimuth, elevation) on `PYRAMID`, float32 in [0, 1].

    `rate` is in volumes a second. `seed` sets the speckle, and the heart's place and turn.
    """
    rng = np.random.default_rng(seed)
    x, y, z = sample_points(PYRAMID, shape).astype(np.float32)
    turn, (right, up) = float(rng.uniform(-0.4, 0.4)), rng.uniform(-4, 4, 2).tolist()
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    x, y = cos * x + sin * y + right, cos * y - sin * x + up
    texture = sum(
        strength * (field := gaussian_filter(rng.normal(size=(64,) * 3), size, mode="wrap"))
        / field.std()
        for size, strength in ((0.6, 0.9), (3.0, 0.4))
    )  # fmt: skip
    texture, blur = np.asarray(texture, np.float32), np.multiply(BEAM_WIDTH, shape)
    phase, pace = 0.0, 1.0
    for _ in range(count):
        at_rest = _at_rest(x, y, z, phase)
        echo = _anatomy(*at_rest, phase)
        cells = tuple(np.floor(axis / SPECKLE_CELL).astype(np.intp) % 64 for axis in at_rest)
        speckle = SPECKLE_CONTRAST * texture[cells] * (echo - BLOOD)
        noise = NOISE * rng.standard_normal(shape, np.float32) * np.sqrt(echo)
        yield gaussian_filter(echo + speckle + noise, blur).clip(0, 1)
        if (phase := phase + pace * BEATS_A_MINUTE / 60 / rate) >= 1:
            phase, pace = phase % 1, 1 + BEAT_VARIATION * float(rng.normal())


def _at_rest(x: np.ndarray, y: np.ndarray, z: np.ndarray, phase: float) -> Triple:
    """Where the tissue that is now at each point lies at end-diastole."""
    progress = phase / SYSTOLE if phase < SYSTOLE else ((1 - phase) / (1 - SYSTOLE)) ** 2
    squeeze = float(np.sin(np.pi / 2 * progress) ** 2)
    near_heart = np.exp(-(x**2 + y**2) / 55**2)
    lever = np.interp(z, [APEX_DEPTH, VALVE_DEPTH, 150], [0, VALVE_DEPTH - APEX_DEPTH, 0])
    z = z + SHORTENING * squeeze * lever.astype(np.float32) * near_heart
    widening = 1 + NARROWING * squeeze * near_heart * np.tanh((VALVE_DEPTH + 5 - z) / 12)
    return x * widening, y * widening, z


def _anatomy(x: np.ndarray, y: np.ndarray, z: np.ndarray, phase: float) -> np.ndarray:
    """The mean brightness at each point of the heart at rest."""
    wall, blood = np.zeros_like(z), np.zeros_like(z)
    for (cx, cy, cz), (a, b, c), thickness in CHAMBERS.values():
        radius = np.sqrt(((x - cx) / a) ** 2 + ((y - cy) / b) ** 2 + ((z - cz) / c) ** 2)
        outside = (radius - 1) * min(a, b)
        wall = np.maximum(wall, (thickness - outside).clip(0, 2) / 2)
        blood = np.maximum(blood, (-outside).clip(0, 2) / 2)
    echo = SURROUNDINGS + (WALL - SURROUNDINGS) * wall
    echo += (BLOOD - echo) * blood
    opening = max(float(np.sin(np.pi * (phase - SYSTOLE) / (1 - SYSTOLE))), 0) ** 0.5
    (cx, cy, _), (reach, _, _), _ = CHAMBERS["left ventricle"]
    from_axis = np.hypot(x - cx, 0.6 * (y - cy))
    sheet = VALVE_DEPTH - 1.5 * opening * (0.7 * reach - from_axis)
    leaflet = (
        (2 - abs(z - sheet)).clip(0, 1) * (from_axis > 7 * opening) * (from_axis < 0.7 * reach)
    )
    return echo + (LEAFLET - echo) * leaflet * blood
