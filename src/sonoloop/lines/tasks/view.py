"""Whether the probe shows an apical heart, judged from the measured lines alone."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from sonoloop.lines.measurement import Measurement
from sonoloop.lines.networks.view import APICAL, MIRRORED, OTHER, ViewNetwork
from sonoloop.networks.weights import own_settings

View = Literal["undecided", "apical", "mirrored", "other"]

# ACCEPT lies between the scores of apical views and those of clips that a network never saw.
ACCEPT, KEEP = 4.5, 2.0  # log-odds of an apical view at which it is accepted, and then kept
MEMORY = 0.6  # of the log-odds, from one frame to the next
ENOUGH = 0.35  # the share of lines after which a view that is not yet accepted counts as another
LEAST_LIKENESS = 0.4  # correlation of new lines with held ones, below which the probe has moved
FEWEST_COMPARED = 4  # lines; with fewer, a beating heart too often falls below that
RECHECK = 3  # frames between checks of an accepted view


class Evidence(NamedTuple):
    """What has been measured of the present view, and what follows from it."""

    held: np.ndarray | None = None  # (depth, line): each line as it was last measured
    measured: np.ndarray | None = None  # (line,): which have been
    frames: int = 0
    apical: float = 0.0  # log-odds against any other view, averaged over recent frames
    mirrored: float = 0.0  # log-odds against the usual way round, likewise
    view: View = "undecided"

    @property
    def accepted(self) -> bool:
        return self.view in ("apical", "mirrored")

    @property
    def settled(self) -> bool:
        """Whether enough lines have been measured for the picture to be trusted."""
        return self.measured is not None and self.measured.mean() >= ENOUGH


def _moved(held: np.ndarray, measured: np.ndarray, measurement: Measurement) -> bool:
    """Whether the new lines look unlike the nearest that are held."""
    if len(measurement.lines) < FEWEST_COMPARED:
        return False
    known = np.flatnonzero(measured)
    nearest = known[abs(known[:, None] - measurement.lines).argmin(0)]
    old, new = (
        np.sqrt(uniform_filter1d(x, max(len(x) // 12, 1), 0).clip(0)).ravel()
        for x in (held[:, nearest], measurement.columns)
    )
    old, new = old - old.mean(), new - new.mean()
    return bool(old @ new <= LEAST_LIKENESS * np.sqrt((old @ old) * (new @ new)))


def weigh(
    network: ViewNetwork, before: Evidence, measurement: Measurement, shape: tuple[int, ...]
) -> Evidence:
    """The evidence after one more frame, of `shape` (depth, line)."""
    if not len(measurement.lines):
        return before
    held, measured = before.held, before.measured
    if (
        held is None
        or measured is None
        or (before.accepted and before.settled and _moved(held, measured, measurement))
    ):
        before, held, measured = Evidence(), np.zeros(shape, np.float32), np.zeros(shape[1], bool)
    held, measured = held.copy(), measured.copy()
    held[:, measurement.lines], measured[measurement.lines] = measurement.columns, True
    now = before._replace(held=held, measured=measured, frames=before.frames + 1)
    if before.accepted and before.settled and now.frames % RECHECK:
        return now
    with own_settings():
        logits = network(torch.from_numpy(held)[None], torch.from_numpy(measured)[None])[0].tolist()
    apical = float(np.logaddexp(logits[APICAL], logits[MIRRORED])) - logits[OTHER]
    mirrored = logits[MIRRORED] - logits[APICAL]
    memory = min(MEMORY, before.frames / (before.frames + 2))  # the first frames know the least
    apical += memory * (before.apical - apical)
    mirrored += memory * (before.mirrored - mirrored)
    view: View = "other" if now.settled else "undecided"
    if apical > (KEEP if before.accepted and before.settled else ACCEPT):
        view = "mirrored" if mirrored > 0 else "apical"
    return now._replace(apical=apical, mirrored=mirrored, view=view)
