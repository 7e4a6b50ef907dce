"""Scanning for a purpose: any differentiable function of the image says where lines matter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief

Task = Callable[[Tensor], Tensor]
"""From an image (depth, line) in [0, 1] to the one number that the exam is for."""

GRAIN = np.array([0.7, 1.2]) / 112  # how far errors go together, as shares of depth and width
BLUR = np.array([2.0, 1.5]) / 112
MEMORY = 0.7  # of the focus, since one frame's gradient is patchy
ELSEWHERE = 0.02  # the focus on pixels that the task ignores, relative to its mean


def assess(task: Task, belief: LineBelief, focus: np.ndarray | None) -> LineBelief:
    """Adds the task's value and deviation to `belief`, and its focus to the forecast.

    Both come from the task's gradient at the mean. `focus` is the last forecast's.
    """
    with torch.inference_mode(False), torch.enable_grad():
        image = torch.tensor(belief.mean, requires_grad=True)
        value = task(image)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise InputError("a task must return one number, as a tensor that has a gradient")
        slope = torch.autograd.grad(value.sum(), image)[0].numpy()
    if not np.isfinite(slope).all():
        raise InputError("the task's gradient is not finite")
    grain = GRAIN * slope.shape
    area = np.prod(np.maximum(2 * np.sqrt(np.pi) * grain, 1))
    variance = area * np.square(gaussian_filter(slope * belief.std, grain)).sum()
    now = gaussian_filter(slope**2, BLUR * slope.shape)
    now = now / (now.mean() + 1e-30) + ELSEWHERE
    focus = now if focus is None else MEMORY * focus + (1 - MEMORY) * now
    forecast = replace(belief.forecast, focus=focus)
    return replace(belief, forecast=forecast, value=value.item(), value_std=float(variance**0.5))
