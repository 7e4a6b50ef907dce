"""Scanning for a purpose: any differentiable function of the image says where lines matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from sonoloop.errors import InputError
from sonoloop.lines.belief import LineBelief
from sonoloop.networks.weights import own_settings

# How far errors go together, as shares of depth and width. With it, 90% intervals for
# the ventricle hold its area with every line fired in 94% of the frames of EchoHaze.
GRAIN = np.array([0.9, 1.25]) / 112


def deviation(slope: np.ndarray, std: np.ndarray) -> float:
    """Of a task's value, from its gradient and the image's deviation, both (depth, line)."""
    if slope.ndim != len(GRAIN):
        raise InputError("a task needs a 2D image, not a volume")
    grain = GRAIN * slope.shape
    area = np.prod(np.maximum(2 * np.sqrt(np.pi) * grain, 1))
    return float(np.sqrt(area * np.square(gaussian_filter(slope * std, grain, output=float)).sum()))


def value_and_slope(
    function: Callable[[Tensor], Tensor], image: np.ndarray
) -> tuple[float, np.ndarray]:
    """The one number that `function` gives for `image`, and its gradient."""
    with own_settings(), torch.enable_grad():
        given = torch.tensor(image, requires_grad=True)
        value = function(given)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise InputError("a task must return one number, as a tensor that has a gradient")
        slope = torch.autograd.grad(value.sum(), given)[0].numpy()
    if not np.isfinite(slope).all():
        raise InputError("the task's gradient is not finite")
    return value.item(), slope


def aimed(belief: LineBelief, slope: np.ndarray) -> LineBelief:
    """`belief` with a forecast that draws the next lines to where `slope` is steep."""
    ahead = deviation(slope, np.sqrt(belief.forecast.variance))
    return replace(belief, forecast=replace(belief.forecast, focus=slope, value_std=ahead))


@dataclass(frozen=True)
class GradientTask:
    """A `Task` made of a function from a PyTorch image (depth, line) in [0, 1] to one number."""

    function: Callable[[Tensor], Tensor]

    def start(self) -> None:
        return None

    def assess(self, state: None, belief: LineBelief) -> tuple[None, LineBelief]:
        value, slope = value_and_slope(self.function, belief.mean)
        return None, replace(
            aimed(belief, slope), value=value, value_std=deviation(slope, belief.std)
        )
