"""Fitting the line models to recordings."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

from sonoloop.files.blame import blaming
from sonoloop.files.collection import list_files, list_stills, load_recording, split
from sonoloop.lines.training.jobs import line_job
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training

READERS = 6  # threads that decode recordings


def train_line_model(
    kind: str,
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    stills: Sequence[Path] | None = None,
    geometry: str | None = None,
    start: str | None = None,
    frames: int = 4,
    others: Path | None = None,
    line_filter: Path | None = None,
) -> dict[str, Any]:
    """Fits a `kind` model to the recordings in `data`, new or from the weights `start`.

    `stills` are set in motion, and make 6% of the clips. `others` make 14%: it is a
    folder of recordings of other views, or a JSON file that gives each one's region, as
    `{"lung.mp4": {"geometry": "sector:..."}}`. A sampler or a smoother learns behind the filter
    in the file `line_filter`, or the shipped one.
    """
    files, held_out = split(data, validate)
    pictures, views = list_stills(stills or []), _list_others(others)

    def build() -> Job[Any]:
        with ThreadPoolExecutor(READERS) as pool:
            train = pool.map(
                load_recording, files + pictures, [geometry] * len(files) + [None] * len(pictures)
            )
            mixed = pool.map(load_recording, views, views.values())
            unseen = pool.map(load_recording, held_out, repeat(geometry))
            return line_job(
                kind, start, list(train), list(mixed), list(unseen), frames, line_filter
            )

    return training.run(kind, build, [*files, *pictures, *views])


def _list_others(source: Path | None) -> dict[Path, str | None]:
    """Each recording, and its geometry if that is given."""
    if source is None or source.suffix.lower() != ".json":
        return dict.fromkeys(list_files([source] if source else []))
    with blaming(source, "a list of recordings and their geometries"):
        entries = json.loads(source.read_bytes())
        return {source.parent / name: entry.get("geometry") for name, entry in entries.items()}
