"""The lines measured in recent frames, and how alike those frames were."""

from typing import NamedTuple, Self

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import gaussian_filter1d

from sonoloop.lines.measurement import Measurement

FRAMES = 64  # that are told apart: over a heartbeat, at up to 60 volumes a second
COPIES = 3  # earlier measurements that are kept of each line
AXIAL_SHARE = 0.3  # of the noise, that is left to the filter along depth; kriging averages the rest


class History(NamedTuple):
    """Frames are counted from the oldest that is kept, which also stands for all before it."""

    lateral: tuple[int, ...]
    lines: np.ndarray  # (site,)
    frames: np.ndarray  # (site,), ascending
    columns: np.ndarray  # (site, depth) float32
    noise: np.ndarray  # (site,): the mean variance of each column's samples
    thumbnails: tuple[np.ndarray, ...] = ()  # a coarse volume for each frame, from it alone
    unlikeness: np.ndarray = np.zeros((0, 0))  # (frame, frame): their mean squared differences
    blur: float = 0.0  # the variance that denoising took from the newest frame's echoes

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        none = np.zeros(0, np.int32)
        return cls(shape[1:], none, none, np.zeros((0, shape[0]), np.float32), np.zeros(0))

    @property
    def length(self) -> int:
        return len(self.thumbnails)

    def sites(self) -> np.ndarray:
        """(site, 3) int32: azimuth, elevation and frame."""
        return np.column_stack([*np.divmod(self.lines, self.lateral[1]), self.frames]).astype("i4")

    def extended(
        self, measurement: Measurement, thumbnail: np.ndarray, waiting: int = 1
    ) -> "History":
        """With one more frame, and without what is then too old.

        The newest `waiting` frames, this one among them, have yet to be estimated, and stay whole.
        """
        lines, columns, variance = measurement
        past = self.frames <= self.length - waiting
        age = self.length - self.frames * past  # those that wait come last
        kept = np.flatnonzero(~past | (rank_on_line(self.lines, age + ~past) < COPIES))
        dropped = int(self.length - waiting >= FRAMES)
        earlier = self.thumbnails[dropped:]
        unlikeness = np.pad(self.unlikeness[dropped:, dropped:], (0, 1))
        for frame, other in enumerate(earlier):
            gap = other - thumbnail
            unlikeness[frame, -1] = unlikeness[-1, frame] = np.einsum("i,i", gap, gap) / gap.size
        noise, blur = np.zeros(len(lines)), 0.0
        if variance is not None and len(lines):
            columns, noise, blur = _denoised(columns, variance.mean(0))
        pooled = np.empty((len(kept) + len(lines), len(columns)), np.float32)
        self.columns.take(kept, 0, pooled[: len(kept)], "clip")
        pooled[len(kept) :] = columns.T
        return History(
            self.lateral,
            np.concatenate([self.lines[kept], lines], dtype=np.int32),
            np.append((self.frames[kept] - dropped).clip(0), [len(earlier)] * len(lines)).astype(
                "i4"
            ),
            pooled,
            np.concatenate([self.noise[kept], noise]),
            (*earlier, thumbnail),
            unlikeness,
            blur,
        )


def _denoised(columns: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """`columns` (depth, k) after a Wiener filter along depth, their noise, and the signal lost.

    Kriging treats each depth alone, and so could not use that echoes are smooth along a line.
    """
    spectrum = dct(columns, axis=0, norm="ortho")
    power = np.square(spectrum).mean(1)
    signal = np.maximum(gaussian_filter1d(power[1:], 1) - noise.mean(), 0.02 * noise.mean())
    signal = np.append(power[0], signal)[:, None] + 1e-20
    gain = signal / (signal + AXIAL_SHARE * noise)
    blur = float((signal * np.square(1 - gain)).mean())
    return idct(spectrum * gain, axis=0, norm="ortho"), noise * gain.mean(0), blur


def rank_on_line(lines: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each site, how many sites of its line come before it by `order`, or tie and are newer.

    `order` holds whole numbers from 0.
    """
    count = len(lines)
    place = np.arange(count)
    # One key for all three, since sorting plain integers is many times faster than `lexsort`.
    keys = (lines.astype(np.int64) * (order.max(initial=0) + 1) + order) * count + place[::-1]
    by_line = count - 1 - np.sort(keys) % max(count, 1)
    starts = np.maximum.accumulate(place * (np.diff(lines[by_line], prepend=-1) != 0))
    rank = np.empty(count, int)
    rank[by_line] = place - starts
    return rank
