"""The left ventricle in an apical four-chamber view: its outline, area and volume in one frame."""

from dataclasses import dataclass, field, replace
from math import hypot
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.special import expit
from torch import Tensor

from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.measurement import Measurement
from sonoloop.lines.networks.segmenter import Segmenter as Segmenter
from sonoloop.lines.networks.view import ViewNetwork
from sonoloop.lines.tasks.gradient import aimed, deviation, value_and_slope
from sonoloop.lines.tasks.simpson import samples, simpson_volume
from sonoloop.lines.tasks.view import Evidence, View, weigh
from sonoloop.networks.weights import own_settings

USUAL_SECTOR = Sector(0, 0, 0.05, 1, -40, 40)
SMALLEST_AREA = 0.02  # of the imaged region; CAMUS's smallest ventricle fills 0.05
OWN_ERROR = 0.09  # the segmenter's deviation from CAMUS's cardiologists, as a share of the area
REASONS = {
    "undecided": "too few lines have been measured to check the view",
    "other": "the measured lines do not show an apical four-chamber view of a heart",
}
NO_OUTLINE = "no ventricle could be outlined"


@dataclass(frozen=True)
class Finding:
    """What the ventricle task found in one frame. It is a belief's `finding`.

    Attributes:
        view: "apical", "mirrored" (apical, with left and right swapped), "other" or "undecided".
        reason: Why there are no numbers. It is empty where there are, and else they are None.
        settled: Whether enough lines have been measured, since the start, to time a beat by.
        mask: (depth, line), True inside the ventricle.
        area: As a share of the imaged region.
        area_std: Its deviation from the area that a cardiologist would draw.
        sampling_std: The part of that deviation which comes from the lines that were not fired.
        volume: By Simpson's single-plane rule, in the unit of the task's sector, cubed.
        area_cm2, volume_ml: The same in those units, where the scale is known.
    """

    view: View
    reason: str = ""
    settled: bool = True
    mask: np.ndarray | None = field(default=None, repr=False)
    area: float | None = None
    area_std: float | None = None
    sampling_std: float | None = None
    volume: float | None = None
    area_cm2: float | None = None
    volume_ml: float | None = None


class Ventricle:
    """The task of measuring the left ventricle. Its value is the area, as a share of the region.

    Args:
        geometry: How the lines are laid out. Unless it is a sector, one of 80 degrees is assumed.
        in_millimetres: Whether the sector's radii are millimetres, which gives cm² and mL.
        segmenter, view_check: Files from `sonoloop train`, in place of the shipped ones.
        device: "cpu", or a PyTorch device such as "cuda".
    """

    def __init__(
        self,
        geometry: Geometry | None = None,
        in_millimetres: bool = False,
        *,
        segmenter: str | Path | None = None,
        view_check: str | Path | None = None,
        device: str = "cpu",
    ) -> None:
        self.sector = geometry if isinstance(geometry, Sector) else USUAL_SECTOR
        self.in_millimetres = in_millimetres and isinstance(geometry, Sector)
        self.segmenter = Segmenter.load(segmenter, device)
        self.view_check = ViewNetwork.load(view_check, device)

    def start(self) -> Evidence:
        return Evidence()

    def assess(self, state: Evidence, belief: LineBelief) -> tuple[Evidence, LineBelief]:
        if belief.mean.ndim != 2 or min(belief.mean.shape) < 2:
            raise InputError("the ventricle task needs a 2D image")
        measurement = belief.measurement or Measurement(belief.lines, belief.mean[:, belief.lines])
        state = weigh(self.view_check, state, measurement, belief.mean.shape)
        if not state.accepted:  # without a focus, lines are spread as the check needs them
            return state, replace(belief, finding=Finding(state.view, REASONS[state.view]))
        finding, slope = self.read(belief.mean, belief.std, state.view)
        finding = replace(finding, settled=state.settled)
        if finding.area is not None:
            belief = replace(aimed(belief, slope), value=finding.area, value_std=finding.area_std)
        return state, replace(belief, finding=finding)

    def read(
        self, mean: np.ndarray, std: np.ndarray, view: View, slope: np.ndarray | None = None
    ) -> tuple[Finding, np.ndarray]:
        """Measures an image (depth, line) whose `view` is accepted. Gives the area's gradient too.

        Passing the `slope` of a like image saves working that out again.
        """
        _, areas = samples(self.sector, mean.shape)
        region, seen = float(areas.sum()), []

        def share_of_region(image: Tensor) -> Tensor:
            mirrored = view == "mirrored"
            odds = self.segmenter((image.flip(1) if mirrored else image)[None])[0].cpu()
            seen.append(odds.flip(1) if mirrored else odds)
            return seen[0].sigmoid().sum(1) @ torch.tensor(areas[:, 0] / region).float()

        if slope is None:
            area, slope = value_and_slope(share_of_region, mean)
        else:
            with own_settings():
                area = share_of_region(torch.tensor(mean)).item()
        odds = seen[0].numpy(force=True)
        mask = _largest_piece(odds > 0)
        if areas[mask].sum() < SMALLEST_AREA * region:
            return Finding(view, NO_OUTLINE), slope
        near = ndimage.maximum_filter(mask, [1 + 2 * round(n / 56) for n in mask.shape])
        volume, sampling = simpson_volume(expit(odds) * near, self.sector), deviation(slope, std)
        total = hypot(sampling, OWN_ERROR * area)
        finding = Finding(view, "", True, mask, area, total, sampling, volume)
        if self.in_millimetres:
            finding = replace(finding, area_cm2=area * region / 100, volume_ml=volume / 1000)
        return finding, slope


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return pieces == 1 + np.bincount(pieces[mask] - 1).argmax() if count > 1 else mask
