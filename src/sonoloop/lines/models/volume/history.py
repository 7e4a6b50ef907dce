"""The lines measured in recent frames, and how alike those frames were."""

from typing import NamedTuple, Self

import numpy as np

from sonoloop.lines.measurement import Measurement

FRAMES = 64  # that are told apart: over a heartbeat, at up to 60 volumes a second
COPIES = 3  # earlier measurements that are kept of each line


class History(NamedTuple):
    """Frames are counted from the oldest that is kept, which also stands for all before it."""

    lateral: tuple[int, ...]
    lines: np.ndarray  # (site,)
    frames: np.ndarray  # (site,), ascending
    columns: np.ndarray  # (site, depth) float32
    noise: np.ndarray  # (site,): the mean variance of each column's samples
    thumbnails: tuple[np.ndarray, ...] = ()  # a coarse volume for each frame, from it alone
    unlikeness: np.ndarray = np.zeros((0, 0))  # (frame, frame): their mean squared differences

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
        kept = ~past | (rank_on_line(self.lines, np.where(past, -self.frames, 1)) < COPIES)
        dropped = int(self.length - waiting >= FRAMES)
        earlier = self.thumbnails[dropped:]
        unlikeness = np.pad(self.unlikeness[dropped:, dropped:], (0, 1))
        for frame, other in enumerate(earlier):
            gap = other - thumbnail
            unlikeness[frame, -1] = unlikeness[-1, frame] = np.einsum("i,i", gap, gap) / gap.size
        noise = np.zeros(len(lines)) if variance is None else variance.mean(0)
        return History(
            self.lateral,
            np.concatenate([self.lines[kept], lines], dtype=np.int32),
            np.append((self.frames[kept] - dropped).clip(0), [len(earlier)] * len(lines)).astype(
                "i4"
            ),
            np.concatenate([self.columns[kept], columns.T], dtype=np.float32),
            np.concatenate([self.noise[kept], noise]),
            (*earlier, thumbnail),
            unlikeness,
        )


def rank_on_line(lines: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each site, how many sites of its line come before it by `order`, or tie and are newer."""
    by_line = np.lexsort((-np.arange(len(lines)), order, lines))
    place = np.arange(len(lines))
    starts = np.maximum.accumulate(place * (np.diff(lines[by_line], prepend=-1) != 0))
    rank = np.empty(len(lines), int)
    rank[by_line] = place - starts
    return rank
