"""The figures of a replay, frame by frame."""

from dataclasses import dataclass, field

import numpy as np
from skimage.metrics import structural_similarity

from sonoloop.lines.replay import LineStep, errors

SSIM_WINDOW = 7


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
        for name, value in row.items():
            self.series.setdefault(name, []).append(value)
        self.lines.append(step.belief.lines)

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
