"""Scanning for a purpose: any differentiable function of the image says where lines matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief

Task = Callable[[Tensor], Tensor]
"""From an image (depth, line) in [0, 1] to the one number that the exam is for."""

GRAIN = np.array([0.9, 1.25]) / 112  # how far errors go together, as shares of depth and width


def _deviation(effect: np.ndarray) -> float:
    """Of the task's value, from what an error of one deviation at each pixel does to it."""
    grain = GRAIN * effect.shape
    area = np.prod(np.maximum(2 * np.sqrt(np.pi) * grain, 1))
    return float(np.sqrt(area * np.square(gaussian_filter(effect, grain, output=float)).sum()))


def assess(task: Task, belief: LineBelief) -> LineBelief:
    """Adds the task's value and deviation to `belief`, and its gradient to the forecast."""
    with torch.inference_mode(False), torch.enable_grad():
        image = torch.tensor(belief.mean, requires_grad=True)
        value = task(image)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise InputError("a task must return one number, as a tensor that has a gradient")
        slope = torch.autograd.grad(value.sum(), image)[0].numpy()
    if not np.isfinite(slope).all():
        raise InputError("the task's gradient is not finite")
    ahead = _deviation(slope * np.sqrt(belief.forecast.variance))
    forecast = replace(belief.forecast, focus=slope, value_std=ahead)
    return replace(
        belief, forecast=forecast, value=value.item(), value_std=_deviation(slope * belief.std)
    )


@dataclass(frozen=True)
class GradientTask:
    function: Task

    def start(self) -> None:
        return None

    def assess(self, state: None, belief: LineBelief) -> tuple[None, LineBelief]:
        return None, assess(self.function, belief)
