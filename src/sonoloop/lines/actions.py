"""What a scanner can fire. Single lines, groups of receive lines and planes differ only here."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

LINE_SECONDS = 200e-6  # for sound to reach a depth of 15 cm and return


@dataclass(frozen=True)
class Actions:
    """A transmit can be aimed at any line, and gives the block of `group` lines around it.

    `lateral` is the frame's shape without its depth, and `group` has as many axes. Lines are
    numbered row by row.
    """

    lateral: tuple[int, ...]
    group: tuple[int, ...]
    noise: float = 0.0  # the standard deviation of each sample that a transmit gives
    duration: float = LINE_SECONDS  # of one transmit

    @cached_property
    def lines_each(self) -> int:
        """The number of lines that one transmit gives."""
        return prod(self.group)

    @cached_property
    def most(self) -> int:
        """The number of transmits that fit into a frame without overlapping."""
        return prod(side // block for side, block in zip(self.lateral, self.group, strict=True))

    @cached_property
    def blocks(self) -> np.ndarray:
        """(line, lines_each): what a transmit aimed at each line gives, kept inside the frame."""
        offsets = np.ravel_multi_index(tuple(np.indices(self.group)), self.lateral).ravel()
        return np.ravel_multi_index(tuple(self._corners.T), self.lateral)[:, None] + offsets

    @cached_property
    def _corners(self) -> np.ndarray:
        """(line, axis): where each block starts."""
        aims = np.indices(self.lateral).reshape(len(self.lateral), -1).T
        return (aims - np.array(self.group) // 2).clip(0, np.subtract(self.lateral, self.group))

    def fire(self, aims: np.ndarray) -> np.ndarray:
        """The ascending lines of one transmit for each of `aims`, at most `most` of them.

        A block that would overlap an earlier one moves to the nearest free place.
        """
        lines = np.sort(self.blocks[aims], axis=None)
        if (lines[1:] != lines[:-1]).all():
            return lines
        placed = self._place(aims, np.ones(len(self.blocks), bool))
        if len(placed) < len(aims):  # the gaps left were too narrow, so keep to a regular tiling
            placed = self._place(aims, (self._corners % self.group == 0).all(1))
        return np.sort(self.blocks[placed], axis=None)

    def _place(self, aims: np.ndarray, free: np.ndarray) -> list[int]:
        placed = []
        for aim in aims:
            if not free.any():
                break
            distance = np.square(self._corners - self._corners[aim]).sum(1)
            placed.append(nearest := int(np.where(free, distance, np.inf).argmin()))
            free &= (abs(self._corners - self._corners[nearest]) >= self.group).any(1)
        return placed
