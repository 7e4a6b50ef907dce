"""Made-up images of no class, which teach the answer "none of these".

Images are (n, row, column) in grey levels from 0 to 255, on any device.
"""

from collections.abc import Sequence
from math import pi

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonoloop.files.labelled import Labelled
from sonoloop.training.augment import Device, smooth_field, sometimes, uniform

MOST_ALIKE = 0.635  # correlation with a class's mean image, above which a turned class may be it


def _outline(n: int, shape: Sequence[int], device: Device) -> Tensor:
    """Filled figures from 0 to 1: ovals and boxes, often dented, and often symmetric."""
    axes = torch.linspace(-1, 1, shape[0], device=device)[:, None]
    axes = torch.broadcast_tensors(axes, torch.linspace(-1, 1, shape[1], device=device))
    longer = torch.where(sometimes(n, 0.5, device), 0.72, 1.02) * uniform(n, 0.9, 1.1, device)
    shorter, upright = longer * uniform(n, 0.35, 1, device), sometimes(n, 0.5, device)
    down = axes[0].abs() / torch.where(upright, longer, shorter)
    across = axes[1].abs() / torch.where(upright, shorter, longer)
    power = uniform(n, 2, 8, device)
    dents = smooth_field(n, 6, shape, device)
    dents = torch.where(sometimes(n, 0.5, device), (dents + dents.flip(2)) / 2**0.5, dents)
    radius = (down**power + across**power) ** (1 / power)
    return (8 * (1 - radius - uniform(n, 0, 0.45, device) * dents.clamp(min=-0.3)) + 0.5).clamp(
        0, 1
    )


def _levels(images: Tensor) -> Tensor:
    """From about [0, 1] to whole grey levels. Many are brightened, as `pictures.prepare` does."""
    n, device = len(images), images.device
    images = images.clamp(min=0)
    brightest = images.amax((1, 2), keepdim=True).clamp(min=0.02) / uniform(n, 1, 2, device) ** 0.7
    images = torch.where(sometimes(n, 0.5, device), images / brightest, images)
    return (255 * images.clamp(max=1)).round()


def objects(n: int, shape: Sequence[int], device: Device) -> Tensor:
    """Figures of any grey, plain, mottled or grainy. Some are cut to a wedge, or to a tangle."""
    texture = torch.randn(n, *shape, device=device) * 0.5 * uniform(n, 0, 1, device) ** 3
    for cells in (4, 10):
        texture += smooth_field(n, cells, shape, device) * 0.7 * uniform(n, 0, 1, device) ** 2.5
    down, across = (torch.linspace(-1, 1, size, device=device) for size in shape)
    turn = uniform(n, 0, 2 * pi, device)
    beyond = down[:, None] * turn.cos() + across * turn.sin() - uniform(n, -0.1, 1.2, device)
    waves = smooth_field(n, 6, shape, device)
    wedge = (0.5 - 8 * (beyond + 0.1 * waves)).clamp(0, 1)
    tangle = (1.5 - waves.abs() / uniform(n, 0.2, 0.5, device)).clamp(0, 1)
    figure = _outline(n, shape, device) * wedge * tangle.maximum(sometimes(n, 0.75, device) * 1.0)
    return _levels(figure * uniform(n, 0.15, 1, device) * (1 + texture))


def noise(n: int, shape: Sequence[int], device: Device) -> Tensor:
    """Uniform, normal, sparse or smooth noise, over all of the image or a part. Some are blank."""
    even, normal = torch.rand(n, *shape, device=device), torch.randn(n, *shape, device=device)
    smooth = 2 * F.avg_pool2d(normal[:, None], 3, 1, 1)[:, 0]
    normal = torch.where(sometimes(n, 0.4, device), smooth, normal)
    normal = uniform(n, -0.3, 0.8, device) + uniform(n, 0, 0.5, device) * normal
    even = torch.where(
        sometimes(n, 0.5, device), even, (even < uniform(n, 0, 0.8, device) ** 2) * 1
    )
    images = torch.where(sometimes(n, 0.5, device), normal, even * uniform(n, 0.1, 1, device))
    return _levels(images * _outline(n, shape, device).maximum(sometimes(n, 0.6, device) * 1.0))


def turned_images(data: Labelled) -> np.ndarray:
    """Images laid on their sides, from those classes that then look like no class.

    They keep a model from taking the mere style of the training images as proof of a class.
    """
    if data.images.shape[1] != data.images.shape[2]:
        return data.images[:0]
    members = [data.images[data.labels == label] for label in np.unique(data.labels)]
    means = np.array([images.mean(0) for images in members])
    kept = [data.images[:0]]
    for quarters in (1, 3):
        pairs = np.concatenate([np.rot90(means, quarters, (1, 2)), means])
        with np.errstate(invalid="ignore", divide="ignore"):  # a flat mean is like anything
            alike = np.corrcoef(pairs.reshape(len(pairs), -1))[: len(means), len(means) :].max(1)
        kept += [np.rot90(members[n], quarters, (1, 2)) for n in np.flatnonzero(alike < MOST_ALIKE)]
    return np.concatenate(kept)
