"""The figures of a replay, frame by frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from skimage.metrics import structural_similarity

from sonoloop.lines.evaluation.replay import LineStep, errors
from sonoloop.lines.tasks.ventricle import beats

SSIM_WINDOW = 7
Z90 = 1.645


def similarity(image: np.ndarray, truth: np.ndarray, valid: np.ndarray | None = None) -> float:
    """SSIM, averaged over the `valid` samples."""
    _, local = structural_similarity(image, truth, win_size=SSIM_WINDOW, data_range=1, full=True)
    return float(local.mean() if valid is None else local[valid].mean())


@dataclass
class Record:
    """Errors count only the `valid` samples: black beyond the picture would flatter them."""

    valid: np.ndarray
    series: dict[str, list[float]] = field(default_factory=dict)
    lines: list[np.ndarray] = field(default_factory=list)

    def add(self, step: LineStep, truth: np.ndarray) -> None:
        mean = step.belief.mean * self.valid
        row = errors(mean[self.valid], truth[self.valid])
        row |= {"ssim": similarity(mean, truth, self.valid), "ms": 1e3 * step.seconds}
        if step.belief.value is not None:
            row |= {"area": step.belief.value, "area_std": step.belief.value_std or 0.0}
        for name, value in row.items():
            self.series.setdefault(name, []).append(value)
        self.lines.append(step.belief.lines)

    def ventricle(self) -> dict[str, Any]:
        """The area curve with its 90% interval, and the beats; nothing where no task was set."""
        if "area" not in self.series:
            return {}
        area, std = np.array(self.series["area"]), np.array(self.series["area_std"])
        return {
            "area": area.tolist(),
            "area_low": (area - Z90 * std).clip(0).tolist(),
            "area_high": (area + Z90 * std).clip(0, 1).tolist(),
            "beats": [beat._asdict() for beat in beats(area)],
        }

    def summary(self, frames: int | None = None) -> dict[str, float]:
        """Averages over the first `frames`, or all."""
        series = {name: values[:frames] for name, values in self.series.items()}
        return {
            "frames": len(series["ms"]),
            **{name: float(np.mean(series[name])) for name in ("psnr", "mae", "ssim")},
            "ms_per_frame": float(np.median(series["ms"])),
            "ms_p99": float(np.percentile(series["ms"], 99)),
            "lines_per_frame": float(np.mean([len(x) for x in self.lines[:frames]])),
        }
