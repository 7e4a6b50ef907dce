"""The entropy coding and prediction of lossless JPEG (ITU-T T.81, annex H), for 16-bit grey."""

import re

import numpy as np
from numba import njit

WIDEST = 16  # bits of the longest code, and the category of the largest difference


def huffman_lookup(counts: bytes, symbols: bytes) -> np.ndarray:
    """(2^16, 2): for the next 16 bits of a stream, the length of their code and its symbol."""
    lengths = np.repeat(np.arange(1, WIDEST + 1), list(counts))
    entries = np.column_stack([lengths, np.minimum(list(symbols), WIDEST)])
    return np.resize(np.repeat(entries, 1 << (WIDEST - lengths), 0), (1 << WIDEST, 2))


def intervals(scan: bytes) -> list[np.ndarray]:
    """The bytes between restart markers, without the zero that follows each 0xFF."""
    parts = re.split(rb"\xff[\xd0-\xd7]", scan)
    return [np.frombuffer(part.replace(b"\xff\0", b"\xff"), np.uint8) for part in parts]


@njit(cache=True)
def decode_rows(
    coded: np.ndarray, lookup: np.ndarray, predictor: int, first: int, out: np.ndarray
) -> None:
    """Fills `out` (row, column), whose first sample is predicted to be `first`."""
    bits = held = at = 0
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            while held < 2 * WIDEST:
                bits = (bits & 0xFFFFFFFF) << 8 | (coded[at] if at < len(coded) else 0)
                held, at = held + 8, at + 1
            length, category = lookup[(bits >> (held - WIDEST)) & 0xFFFF]
            held -= length
            difference = 1 << 15
            if category < WIDEST:
                held -= category
                difference = (bits >> held) & ((1 << category) - 1)
                if 2 * difference < 1 << category:
                    difference -= (1 << category) - 1
            a = np.int64(out[row, column - 1]) if column else first
            b = np.int64(out[row - 1, column]) if row else a
            predicted = b
            if row and column:
                c = np.int64(out[row - 1, column - 1])
                choices = a, b, c, a + b - c, a + ((b - c) >> 1), b + ((a - c) >> 1), (a + b) >> 1
                predicted = choices[(predictor - 1) % 7]
            out[row, column] = (predicted + difference) & 0xFFFF
