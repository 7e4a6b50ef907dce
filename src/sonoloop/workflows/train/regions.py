"""Fitting the networks that find the imaged region and the text on it."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.errors import InputError, lookup
from sonoloop.files.collection import LOOP_SUFFIXES, Recording, list_files, split
from sonoloop.files.formats import stills
from sonoloop.files.survey import survey
from sonoloop.networks.weights import resolve_device
from sonoloop.regions.networks import RegionNetwork, TextNetwork
from sonoloop.training.fit import Job
from sonoloop.training.screens.ink import FONT_SUFFIXES, bundled_fonts
from sonoloop.training.screens.jobs import region_lesson, screen_job, text_lesson
from sonoloop.training.screens.stock import make_stock
from sonoloop.workflows.train import Training

KINDS: dict[str, Any] = {
    "regions": (RegionNetwork, region_lesson),
    "text": (TextNetwork, text_lesson),
}
KEPT_FRAMES = 24  # of each recording, evenly spread
STOCK = 3072  # simulated loops and ink sheets, unless so few steps could not use them
RATE, FINE_TUNING_RATE = 2e-3, 1e-3
READERS = 4  # files that are decoded at once


def _recordings(sources: Iterable[Path]) -> list[Path]:
    return list_files(sources, (*LOOP_SUFFIXES, *stills.SUFFIXES))


def _load(path: Path, geometries: Mapping[Path, str]) -> Recording | None:
    """Some frames of a recording, or None if no geometry is given and none is found."""
    given = next((text for where, text in geometries.items() if path.is_relative_to(where)), None)
    try:
        found = survey(path, given)
    except InputError:
        if given:
            raise
        return None
    stride = -(-found.length // KEPT_FRAMES)
    frames = [frame for number, frame in enumerate(found.frames()) if number % stride == 0]
    return Recording(np.stack(frames), found.geometry)


def train_finder(
    training: Training,
    kind: str,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    start: str | None = None,
    geometries: Mapping[Path, str] | None = None,
    fonts: Sequence[Path] = (),
    batch: int = 64,
) -> dict[str, Any]:
    """Fits the "regions" or the "text" network to made-up screens that show the echoes of `data`.

    No labels are needed. A recording's echoes are cut out by the present finders, or by its entry
    in `geometries`, whose keys are files or folders. `fonts` are used beside Matplotlib's.
    """
    definition, lesson = lookup("finder", kind, KINDS)
    files, held_out = split(data, validate, _recordings)
    typefaces = bundled_fonts() + (list_files(fonts, FONT_SUFFIXES) if fonts else [])

    def build() -> Job[Any]:
        rng, device = np.random.default_rng(training.seed), resolve_device(training.device)
        stocks = []
        most = min(STOCK, (training.steps or STOCK) * batch)
        for paths, size in ((files, most), (held_out, -(-most // 12))):
            with ThreadPoolExecutor(READERS) as pool:
                loaded = pool.map(lambda path: _load(path, geometries or {}), paths)
                recordings = [recording for recording in loaded if recording is not None]
            if not recordings:
                raise InputError("no imaged region was found in the data: give it with --known")
            stocks.append(make_stock(recordings, typefaces, size, device, rng))
        rate = RATE if start is None else FINE_TUNING_RATE
        return screen_job(definition.for_training(start), lesson, stocks[0], stocks[1], batch, rate)

    return training.run(kind, build, files)
