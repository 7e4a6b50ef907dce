"""The part of an estimate whose work grows with the voxels, in PyTorch, for a GPU."""

import numpy as np
import torch

from sonoloop.networks.weights import own_settings


class OnDevice:
    """`dense.OnCpu`, on a PyTorch device. Each column crosses to it once for a frame."""

    def __init__(self, columns: np.ndarray, index: np.ndarray, device: str) -> None:
        self.device = device
        self.columns = self._sent(columns)[self._sent(index).long()]

    def _sent(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        with own_settings():
            return (self._sent(weights) @ self.columns).cpu().numpy()

    def weighted_along(
        self, weights: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        with own_settings():
            tilt = self._sent(slopes)
            sums = self._sent(weights) @ _sheared(self.columns, self._sent(offsets) @ tilt)
            return _sheared(sums, -self._sent(targets) @ tilt).cpu().numpy()


def _sheared(columns: torch.Tensor, shift: torch.Tensor) -> torch.Tensor:
    """`columns` (..., depth), read deeper by `shift` through a Catmull-Rom spline."""
    last = columns.shape[-1] - 1
    place = (torch.arange(last + 1, device=columns.device) + shift).clamp(0, last)
    at, t = place.long(), place.frac()
    a, b, c, d = (columns.gather(-1, (at + n).clamp(0, last)) for n in (-1, 0, 1, 2))
    cubic = 3 * (b - c) + d - a
    return b + t / 2 * (c - a + t * (a + c - 2 * b - cubic + t * cubic))
