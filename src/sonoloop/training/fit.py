"""The training loop: progress, validation, averaged weights, a time limit and resumption."""

import json
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import reduce
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes
from sonoloop.networks.weights import Stored
from sonoloop.training.optimiser import Optimiser

N = TypeVar("N", bound=Stored)

WARM_UP_STEPS = 50
COOLING = 0.7  # the last share of training, over which the rate falls to zero
AVERAGING = 0.03  # the averaged weights remember about this share of the steps so far
VALIDATIONS = 8
CHECKPOINT_SECONDS = 30.0
TOLERATED_FAILURES = 20  # steps in a row without a finite gradient
HIGHER_IS_BETTER = ("psnr", "dice", "accuracy", "gcnr", "iou")


def usual_merit(figures: dict[str, float]) -> float:
    """The first figure, which is better when lower, unless it is one of `HIGHER_IS_BETTER`."""
    name, value = next(iter(figures.items()))
    return value if name in HIGHER_IS_BETTER else -value


@dataclass(frozen=True)
class Job(Generic[N]):
    """What to train. `losses` yields one batch's loss at a time, without end.

    `merit` turns the figures from `validate` into one number, and the weights with the highest win.
    """

    network: N
    losses: Callable[[N, np.random.Generator], Iterator[Tensor]]
    validate: Callable[[N], dict[str, float]]
    rate: float = 2e-3
    merit: Callable[[dict[str, float]], float] = usual_merit


@dataclass(frozen=True)
class Plan:
    """Training ends at whichever limit comes first, and the learning rate is planned to it.

    Each step averages `batches` batches, shared out among the processes; by default, one each.
    The result depends on that number, and not on how many processes there are.
    """

    minutes: float
    steps: int | None = None
    seed: int = 0
    batches: int | None = None

    def share(self, steps: int, seconds: float) -> float:
        """How much is done. With `steps`, the plan does not depend on the clock."""
        by_time = seconds / (60 * self.minutes)
        return min(1.0, steps / self.steps if self.steps and by_time < 1 else by_time)


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    share: float = 0.0
    loss: float = 0.0
    validation: dict[str, float] | None = None  # the latest; at the end, of the weights kept
    start: dict[str, float] | None = None  # the validation before any step
    best: dict[str, float] | None = None
    best_step: int = 0  # 0 if nothing has improved on the start


def checkpoint_of(out: Path) -> Path:
    return out.with_name(out.name + ".checkpoint")


def _restore(path: Path, tensors: dict[str, Tensor], identity: str) -> Progress:
    if not path.exists():
        return Progress()
    with safe_open(path, "pt") as file:
        if file.metadata()["identity"] != identity:
            raise InputError(f"{path} is from other data or settings: delete it, or change --out")
        for name, tensor in tensors.items():
            tensor.copy_(file.get_tensor(name))
        return Progress(**json.loads(file.metadata()["progress"]))


def fit(
    job: Job[N],
    out: Path,
    plan: Plan,
    identity: str = "",
    watch: Callable[[Progress], None] = lambda _: None,
) -> Progress:
    """Trains, and writes to `out` the averaged weights that validated best, the start included.

    A checkpoint beside `out` lets the same call go on after a kill. `identity` describes the
    data, so that a checkpoint of another job is refused. Under torchrun, every process calls
    this with the same network.
    """
    team = PartialState(cpu=job.network.device.type == "cpu")
    network = job.network.place(team.device) if team.use_distributed else job.network
    average = deepcopy(network).eval().requires_grad_(False)
    best, optimiser = deepcopy(average), Optimiser(network)
    tensors = {
        **network.state_dict(prefix="network/"),
        **average.state_dict(prefix="average/"),
        **best.state_dict(prefix="best/"),
        **optimiser.state,
    }
    identity = json.dumps([network.kind, network.settings, plan.seed, identity])
    progress = _restore(checkpoint_of(out), tensors, identity)
    progress.share = plan.share(progress.steps, progress.seconds)
    if (batches := plan.batches or team.num_processes) % team.num_processes:
        raise InputError(f"{batches} batches cannot be shared by {team.num_processes} processes")
    mine = range(team.process_index, batches, team.num_processes)
    rngs = [np.random.default_rng([plan.seed, progress.steps, batch]) for batch in mine]
    streams = [(rng, _seeded(rng, job.losses, network.train(), rng)) for rng in rngs]
    if team.is_main_process and progress.start is None:
        progress.start = progress.best = job.validate(average)
    saved, failures = progress.seconds, 0
    began = monotonic() - progress.seconds
    while progress.share < 1:
        loss = _backward(network, streams)
        seconds = monotonic() - began
        if team.use_distributed:
            loss, seconds = _agree(list(optimiser.weights.values()), loss, seconds)
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            if (failures := failures + 1) > TOLERATED_FAILURES:
                raise InputError("training diverged: the loss is not finite")
            continue
        failures, before = 0, progress.share
        progress.steps += 1
        pace = min(progress.steps / WARM_UP_STEPS, 1, (1 - progress.share) / COOLING)
        optimiser.step(job.rate * pace, progress.steps)
        _blend(average, network, 1 / (1 + AVERAGING * (progress.steps - 1)))
        progress.loss += (loss - progress.loss) / min(progress.steps, 100)
        progress.seconds, progress.share = seconds, plan.share(progress.steps, seconds)
        if not team.is_main_process:
            continue
        if int(progress.share * VALIDATIONS) > int(before * VALIDATIONS):
            progress.validation = job.validate(average)
            merit, record = job.merit(progress.validation), job.merit(progress.best or {})
            if merit >= record or np.isnan(record):
                progress.best, progress.best_step = progress.validation, progress.steps
                best.load_state_dict(average.state_dict())
        if progress.seconds - saved >= CHECKPOINT_SECONDS:
            notes = {"identity": identity, "progress": json.dumps(asdict(progress))}
            packed = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
            write_bytes(checkpoint_of(out), save(packed, notes))
            saved = progress.seconds
        watch(progress)
    if team.is_main_process:
        progress.validation = progress.best
        write_bytes(out, best.dumps())
        checkpoint_of(out).unlink(missing_ok=True)
    team.destroy_process_group()
    return progress


def _seeded(rng: np.random.Generator, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` with PyTorch seeded from `rng`, so that no stream disturbs another."""
    torch.manual_seed(int(rng.integers(2**63)))
    return function(*arguments)


def _backward(
    network: Stored, streams: list[tuple[np.random.Generator, Iterator[Tensor]]]
) -> float:
    """Leaves the mean gradient of one batch from each stream, and returns the mean loss."""
    network.zero_grad()
    total = 0.0
    for rng, losses in streams:
        loss = _seeded(rng, next, losses) / len(streams)
        loss.backward()
        total += loss.item()
    return total


def _agree(weights: list[nn.Parameter], *numbers: float) -> list[float]:
    """Averages the gradients, and `numbers`, over all processes in one message."""
    parts = [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in weights]
    flat = reduce(torch.cat([*parts, parts[0].new_tensor(numbers)]), "mean")
    *gradients, rest = flat.split([*map(len, parts), len(numbers)])
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.view(weight.shape)
    return list(rest.tolist())


@torch.no_grad()
def _blend(average: Stored, network: Stored, share: float) -> None:
    torch._foreach_lerp_(list(average.parameters()), list(network.parameters()), share)
    for kept, current in zip(average.buffers(), network.buffers(), strict=True):
        kept.copy_(current)
