"""Turns batches of episodes that go on from step to step into the losses that `fit` asks for.

A small recurrent network launches thousands of tiny kernels a step, and a GPU would mostly wait
for Python. So there each lane is recorded once as a CUDA graph, and several are replayed at once.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Lane(NamedTuple):
    """`advance(network, carried)` returns what to carry on, detached, and a loss."""

    advance: Callable[[Any, list[Tensor]], tuple[list[Tensor], Tensor]]
    carried: list[Tensor]
    share: float  # of the steps that it takes part in


def lane_losses(
    network: nn.Module, lanes: Sequence[Lane], rng: np.random.Generator
) -> Iterator[Tensor]:
    """Yields the mean loss of some lanes, without end. The shares must sum to a whole number."""
    if next(network.parameters()).is_cuda:
        yield from _replayed(network, lanes, rng)
    while True:
        losses = []
        for lane in (lanes[n] for n in _draw(lanes, rng)):
            lane.carried[:], loss = lane.advance(network, lane.carried)
            losses.append(loss)
        yield torch.stack(losses).mean()


def _draw(lanes: Sequence[Lane], rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling, which keeps both the shares and the number of lanes a step."""
    bounds = np.cumsum([lane.share for lane in lanes])
    return np.unique(np.searchsorted(bounds[:-1], rng.random() + np.arange(round(bounds[-1]))))


class _Recorded:
    """A lane as a CUDA graph, which leaves the flat gradient and then the loss in `result`."""

    def __init__(self, network: nn.Module, lane: Lane) -> None:
        weights = [weight for weight in network.parameters() if weight.requires_grad]

        def step() -> Tensor:
            carried, loss = lane.advance(network, lane.carried)
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            for kept, new in zip(lane.carried, carried, strict=True):
                kept.copy_(new)
            return torch.cat([*(gradient.flatten() for gradient in gradients), loss.detach()[None]])

        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step()  # libraries allocate at their first call, which a recording forbids
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.result = step()

    def launch(self) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.graph.replay()

    def collect(self) -> Tensor:
        torch.cuda.current_stream().wait_stream(self.stream)
        return self.result


def _replayed(
    network: nn.Module, lanes: Sequence[Lane], rng: np.random.Generator
) -> Iterator[Tensor]:
    """The lanes run on a copy of the weights while the optimiser works, so they lag by one step."""
    twin = deepcopy(network)
    recorded = [_Recorded(twin, lane) for lane in lanes]
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    copies = [weight.data for weight in twin.parameters() if weight.requires_grad]
    running: list[_Recorded] = []
    while True:
        results = [lane.collect() for lane in running]
        result = torch.stack(results).mean(0) if results else None
        torch._foreach_copy_(copies, [weight.data for weight in weights])
        for lane in (running := [recorded[n] for n in _draw(lanes, rng)]):
            lane.launch()
        if result is not None:  # a loss with the recorded value and gradient
            flat = torch.cat([weight.flatten() for weight in weights])
            yield result[-1] + (flat - flat.detach()) @ result[:-1]
