"""Which job trains which line model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoloop.files.collection import Recording
from sonoloop.lines.training.diffusion import diffusion_job
from sonoloop.lines.training.filter import filter_job
from sonoloop.lines.training.kalman import kalman_job
from sonoloop.lines.training.sampler import sampler_job
from sonoloop.lines.training.smoother import smoother_job
from sonoloop.training.fit import Job


def line_job(
    kind: str,
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
    frames: int = 4,
    line_filter: Path | None = None,
) -> Job[Any]:
    """The job for `kind`, new or from the weights `start`.

    A new diffusion prior spans `frames`. A sampler or a smoother learns behind `line_filter`.
    """
    shared = start, train, others, held_out
    match kind:
        case "diffusion":
            return diffusion_job(*shared, frames)
        case "sampler":
            return sampler_job(*shared, line_filter)
        case "smoother":
            return smoother_job(*shared, line_filter)
        case "kalman":
            return kalman_job(*shared)
        case _:
            return filter_job(*shared)
