"""The figures of a replay, frame by frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sonoloop.lines.evaluation.metrics import Metric, calibration, errors, similarity
from sonoloop.lines.evaluation.replay import LineStep


@dataclass
class Record:
    """Errors count only the `valid` samples: black beyond the picture would flatter them.

    `series` holds each figure for each frame. `metrics` are further ones, by name.
    """

    valid: np.ndarray
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)
    lines: list[np.ndarray] = field(default_factory=list)

    def add(self, step: LineStep, truth: np.ndarray) -> None:
        """Scores one step of the loop against the frame that it was meant to reconstruct."""
        belief = step.belief
        own = {name: float(metric(belief, truth)) for name, metric in self.metrics.items()}
        self.add_images(belief.mean, belief.std, belief.lines, truth, ms=1e3 * step.seconds, **own)

    def add_images(
        self,
        mean: np.ndarray,
        std: np.ndarray,
        lines: np.ndarray,
        truth: np.ndarray | None,
        **figures: float,
    ) -> None:
        """Adds a frame's `figures`, and its errors if the `truth` is known."""
        if truth is not None:
            shown, spread, true = (image[self.valid] for image in (mean, std, truth))
            figures |= errors(shown, true) | calibration(shown, spread, true)
            figures["ssim"] = similarity(mean * self.valid, truth * self.valid, self.valid)
        for name, value in figures.items():
            self.series.setdefault(name, []).append(value)
        self.lines.append(lines)

    def summary(self, frames: int | None = None) -> dict[str, float]:
        """Averages over the first `frames`, or all. A figure that no frame has is left out."""
        lines = self.lines[:frames]
        summary: dict[str, float] = {"frames": len(lines)}
        for name, series in self.series.items():
            values = [value for value in series[:frames] if np.isfinite(value)]
            if name == "ms":
                summary["ms_per_frame"] = float(np.median(values))
                summary["ms_p99"] = float(np.percentile(values, 99))
            elif values:
                summary[name] = float(np.mean(values))
        return summary | {"lines_per_frame": float(np.mean([len(fired) for fired in lines]))}
