"""Muon for weight matrices, Adam for the rest: more progress a step than Adam alone.

PyTorch's own Muon takes only 2-D weights and works in bfloat16, which most CPUs emulate.
"""

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Jordan et al. 2024
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
DECAY = 0.05
SMALLEST_MATRIX = 8  # rows and columns below which orthogonalising does no good


def orthogonalise(matrix: Tensor) -> Tensor:
    """Brings the singular values of a matrix near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimiser:
    """`state` holds every running average, by name, so that a checkpoint can store it."""

    def __init__(self, network: nn.Module) -> None:
        self.weights = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.state = {
            f"{moment}/{name}": torch.zeros_like(weight)
            for name, weight in self.weights.items()
            for moment in ("first", "second")
        }

    @torch.no_grad()
    def step(self, rate: float, number: int) -> None:
        """Applies the gradients. `number` counts steps from 1."""
        for name, weight in self.weights.items():
            if (gradient := weight.grad) is None:
                continue
            first = self.state[f"first/{name}"].lerp_(gradient, 1 - MOMENTUM)
            sides = (len(weight), weight[0].numel()) if weight.ndim > 1 else (0, 0)
            if min(sides) >= SMALLEST_MATRIX:
                ahead = gradient.lerp(first, MOMENTUM).reshape(sides)
                # 0.2 sqrt(side) gives the step the size of Adam's, so one rate serves both.
                change = orthogonalise(ahead).reshape(weight.shape) * 0.2 * max(sides) ** 0.5
                weight.mul_(1 - rate * DECAY)
            else:
                second = self.state[f"second/{name}"].lerp_(gradient**2, 1 - SQUARE_MOMENTUM)
                size = (second / (1 - SQUARE_MOMENTUM**number)).sqrt() + 1e-8
                change = first / (1 - MOMENTUM**number) / size
            weight.sub_(change, alpha=rate)
