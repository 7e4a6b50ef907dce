"""Reads what the B-mode estimator learns from, and puts it on scan lines."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.conversion import to_lines
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.survey import survey

SHAPE = 192, 160  # (depth, line): finer than the estimator's square wherever haze lies
FRAMES_A_LOOP = 16  # that are kept of a loop without marks
VENTRICLE, MYOCARDIUM, ATRIUM = 1, 2, 3  # the values in a still's mask, as in CAMUS
READERS = 4  # threads


class Examples(NamedTuple):
    """Each is uint8 (n, 3, depth, line): a frame, its marked cavities, and its marked walls."""

    hazy: np.ndarray  # frames of hazy apical loops, marked on the cavity and the septum
    clean: np.ndarray  # frames of apical loops with little haze, and no marks
    outlined: np.ndarray  # apical stills, with their ventricle, myocardium and atrium
    other: np.ndarray  # frames of other organs and views, which are to be left alone


def marks_of(path: Path) -> Path:
    """The file that marks the cavity and the septum in some frames of the loop `path`."""
    return path.with_name(f"{path.stem}-regions.npz")


def read_example(path: Path, geometry: str | None, kind: str) -> np.ndarray:
    """One file's part of the field `kind` of `Examples`."""
    found = survey(path, geometry)
    convert = to_lines(found.geometry, SHAPE, found.usable)
    triples = []
    if kind == "hazy":
        frames = list(found.frames())
        with blaming(marks_of(path), "marked regions"), np.load(marks_of(path)) as marks:
            for time, *masks in zip(marks["frames"], marks["cavity"], marks["septum"], strict=True):
                regions = [255 * convert(_fitting(mask, found.usable) > 0) for mask in masks]
                for shift in (-1, 0, 1):  # a mark nearly holds for the frames beside it
                    frame = frames[np.clip(int(time) + shift, 0, len(frames) - 1)]
                    triples.append([convert(frame), *regions])
    elif kind == "outlined":
        with blaming(mask_path := path.with_stem(f"{path.stem}_gt"), "a mask"):
            mask = _fitting(read_picture(mask_path), found.usable)
        masks = [np.isin(mask, [VENTRICLE, ATRIUM]), mask == MYOCARDIUM]
        triples.append([convert(found.preview), *(255 * convert(mask) for mask in masks)])
    else:
        for frame in islice(found.frames(), 0, None, -(-found.length // FRAMES_A_LOOP)):
            triples.append([convert(frame), np.zeros(SHAPE), np.zeros(SHAPE)])
    return np.rint(np.array(triples, np.float32)).astype(np.uint8).reshape(-1, 3, *SHAPE)


def _fitting(mask: np.ndarray, picture: np.ndarray) -> np.ndarray:
    if mask.shape != picture.shape:
        raise InputError(f"its masks are {mask.shape}, but the pictures are {picture.shape}")
    return mask


def read_examples(
    loops: Sequence[Path], stills: Sequence[Path], others: Sequence[Path], geometry: str | None
) -> Examples:
    """A loop with `NAME-regions.npz` beside it is hazy; one without is taken to be clean.

    `geometry` holds for `loops` alone.
    """
    hazy = [path for path in loops if marks_of(path).exists()]
    clean = [path for path in loops if path not in hazy]

    def read(paths: Sequence[Path], region: str | None, kind: str) -> np.ndarray:
        with ThreadPoolExecutor(READERS) as pool:
            parts = pool.map(read_example, paths, repeat(region), repeat(kind))
            return np.concatenate([np.zeros((0, 3, *SHAPE), np.uint8), *parts])

    return Examples(
        read(hazy, geometry, "hazy"),
        read(clean, geometry, "clean"),
        read(stills, None, "outlined"),
        read(others, None, "other"),
    )
