"""Heartbeats in the curve of the ventricle's area, and the ejection fraction of each."""

from itertools import pairwise
from math import exp, hypot
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

Z90 = 1.645
SMALLEST_BEAT = 0.06  # a fall in area, over the largest area
LEAST_SWING = 0.4  # the same, over the whole range of the curve
SEEN_TURN = 0.1  # how far, over that range, the curve must come back for a turn to have been seen
CERTAINTY = 2.5  # deviations of the sampling error by which a fall must stand out
RATIO_ERROR = 0.125  # the segmenter's deviation from cardiologists, in the log of a volume ratio
VOLUME_POWER = 1.6  # volume goes about as area to this power, between a sphere's 1.5 and a tube's 2


class Fall(NamedTuple):
    """The frames of end-diastole and end-systole, and whether the curve turns at both."""

    diastole: int
    systole: int
    whole: bool = True


def _turns(curve: np.ndarray, least: float) -> list[int]:
    """Peaks and troughs in turn, each at least `least` from the last. An end may be one."""
    turns, high, low, rising = [], 0, 0, None
    for frame, value in enumerate(curve):
        high = frame if value > curve[high] else high
        low = frame if value < curve[low] else low
        if rising is not False and value <= curve[high] - least:
            turns.append(high)
            low, rising = frame, False
        elif rising is not True and value >= curve[low] + least:
            turns.append(low)
            high, rising = frame, True
    return [*turns, high if rising else low] if turns else []


def falls(area: np.ndarray, std: np.ndarray, cut_to_beat: bool = False) -> list[Fall]:
    """Each fall of `area` (frame,) from a peak to the next trough. `std` is its sampling error.

    A fall at either end may be only part of a beat, and is left out. The exception is a curve
    that may have been `cut_to_beat`, and has no other fall: one that spans its range is kept.
    """
    if len(area) < 2 or not np.ptp(area):
        return []
    smooth = gaussian_filter1d(area, min(1, len(area) / 16), mode="nearest")
    swing = np.ptp(smooth)
    turns = _turns(smooth, max(SMALLEST_BEAT * smooth.max(), LEAST_SWING * swing))
    found = []
    for peak, trough in pairwise(turns):
        if area[peak] - area[trough] > CERTAINTY * hypot(std[peak], std[trough]):
            before = smooth[peak] - smooth[: peak + 1].min()
            after = smooth[trough:].max() - smooth[trough]
            found.append(Fall(peak, trough, bool(min(before, after) >= SEEN_TURN * swing)))
    if (whole := [fall for fall in found if fall.whole]) or not cut_to_beat:
        return whole
    return [f for f in found if smooth[f.diastole] - smooth[f.systole] >= (1 - SEEN_TURN) * swing]


def ejection_fraction(
    diastolic: float, systolic: float, area_errors: tuple[float, float] = (0, 0)
) -> tuple[float, float, float]:
    """The fraction from two volumes, from 0 to 1, then the two ends of its 90% interval.

    `area_errors` are the two frames' sampling deviations, as shares of their areas.
    """
    left = systolic / diastolic
    spread = exp(Z90 * hypot(RATIO_ERROR, VOLUME_POWER * hypot(*area_errors)))
    return 1 - left, max(1 - left * spread, 0), 1 - left / spread
