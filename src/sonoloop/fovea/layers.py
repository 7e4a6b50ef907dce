"""The two foveal networks, as functions of their weights.

Their layers depend on the image's size and on the number of classes, so no fixed graph could run
every model file. Instead each is written once, in operations that NumPy and PyTorch both have:
NumPy runs it on a CPU, and PyTorch trains it, or runs it on another device.
"""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from sonoloop.fovea.sensor import Pyramid

Array = Any  # of NumPy or of PyTorch
Weights = Mapping[str, Array]

FEATURES = 4  # of a triplet: its three values, and a mark that it has been read
READ_MARK = 0.5
GAIN_OFFSET = 2.0  # makes an untrained network expect little of each triplet
EPSILON = 1e-5  # PyTorch's, in layer normalisation


class NumpyOperations:
    """The few functions of `torch.nn.functional` that the networks use, and `torch.cat`."""

    cat = staticmethod(np.concatenate)

    @staticmethod
    def linear(x: Array, weight: Array, bias: Array = None) -> Array:
        y = (x.reshape(-1, x.shape[-1]) @ weight.T).reshape(*x.shape[:-1], -1)
        return y if bias is None else np.add(y, bias, out=y)

    @staticmethod
    def layer_norm(x: Array, shape: tuple[int], weight: Array, bias: Array) -> Array:
        y = x - np.einsum("ij->i", x)[:, None] / shape[0]
        y *= (np.einsum("ij,ij->i", y, y)[:, None] / shape[0] + EPSILON) ** -0.5
        y *= weight
        return np.add(y, bias, out=y)

    @staticmethod
    def glu(x: Array) -> Array:
        half = x.shape[1] // 2
        y = np.negative(x[:, half:])
        with np.errstate(over="ignore"):
            np.exp(y, out=y)
        y += 1
        return np.divide(x[:, :half], y, out=y)

    @staticmethod
    def relu(x: Array) -> Array:
        return np.maximum(x, 0)

    @staticmethod
    def softplus(x: Array) -> Array:
        return np.maximum(np.log1p(np.exp(np.minimum(x, 20))), x)


def level_scales(pyramid: Pyramid) -> np.ndarray:
    """(triplet, 1): what brings each coefficient from grey levels to about unit size."""
    spread = 255 * 0.4 * 1.6 ** np.arange(pyramid.levels, -1, -1)  # as MNIST's levels have
    return np.repeat(1 / spread, pyramid.sizes)[:, None].astype(np.float32)


def perceptron(weights: Weights, features: Array, ops: Any) -> tuple[Array, Array]:
    """A residual perceptron. Gives logits (batch, class) and gains (batch, triplet).

    `features` is (batch, triplet * FEATURES), zero where unread, and may be sparse. A gain is the
    information that a triplet is expected to give, as a share of the present entropy.
    """

    def pair(name: str) -> tuple[Array, Array]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    x = features @ weights["embed.weight"]
    for block in takewhile(lambda n: f"blocks.{n}.0.weight" in weights, count()):
        y = ops.layer_norm(x, x.shape[1:], *pair(f"blocks.{block}.0"))
        y = ops.glu(ops.linear(y, *pair(f"blocks.{block}.1")))
        x = x + ops.linear(y, *pair(f"blocks.{block}.3"))
    x = ops.layer_norm(x, x.shape[1:], *pair("norm"))
    return ops.linear(x, *pair("out")), ops.softplus(ops.linear(x, *pair("gain")) - GAIN_OFFSET)


def hierarchy(weights: Weights, values: Array, pyramid: Pyramid, ops: Any) -> Array:
    """The paper's network (its figure 4). Gives logits (batch, class).

    `values` (batch, triplet, 3) are scaled by `level_scales`, and zero where unread.
    """
    starts, n, side = pyramid.starts.tolist(), len(values), pyramid.side
    x = values[:, starts[-2] :]
    for merge, level in enumerate(range(pyramid.levels - 1, 0, -1)):
        side //= 2
        # A 2x2 convolution of stride 2 is a linear map of each block, and is quicker as one.
        blocks = x.reshape(n, side, 2, side, 2, -1).swapaxes(2, 3).reshape(n, side**2, -1)
        merged = ops.relu(ops.linear(blocks, weights[f"merge.{merge}.weight"]))
        x = ops.cat([merged, values[:, starts[level] : starts[level + 1]]], 2)
    hidden = ops.linear(ops.cat([x[:, 0], values[:, 0, :1]], 1), weights["hidden.weight"])
    return ops.linear(ops.relu(hidden), weights["out.weight"])


def worth(gains: Array, unread: Array, exposure: Array) -> Array:
    """The predicted information (batch, fixation) for each triplet that a fixation newly reads."""
    return ((gains * unread) @ exposure) / (unread @ exposure).clip(1)
