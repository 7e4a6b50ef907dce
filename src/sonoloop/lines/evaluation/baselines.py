"""What an agent is compared with: fixed schedules, and a conventional scanner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay

CONVENTIONAL = "hold with sweep"
SCHEDULES = ("golden", "random", "equispaced")


def run_baselines(
    agent: LineAgent,
    frames: Sequence[np.ndarray],
    scored: Record,
    policies: Sequence[str] = SCHEDULES,
) -> dict[str, Record]:
    """`agent`'s model under each of the other `policies`, and a conventional scanner, on `frames`.

    `scored` is the agent's own record. Each baseline fires as many lines as that did, on average.
    """
    spec = agent.spec
    spent = scored.summary(len(frames))["lines_per_frame"] / agent.actions.lines_each
    # Whole budgets that add up to the same total, where the agent's own varied.
    budgets = np.diff(np.rint(spent * np.arange(len(frames) + 1))).astype(int).clip(1)
    shared = {name: asdict(spec)[name] for name in ("shape", "group", "noise", "seed", "device")}
    methods: dict[str, tuple[Any, str]] = {
        policy: (agent.model, policy) for policy in policies if policy != spec.policy
    }
    if (spec.model, spec.policy) != ("hold", "sweep"):
        methods[CONVENTIONAL] = "hold", "sweep"
    records = {}
    for name, (model, policy) in methods.items():
        other = LineAgent(model=model, policy=policy, **shared)
        records[name] = Record(scored.valid, scored.metrics)
        steps = replay(other, frames, spec.noise, spec.seed)
        for budget in budgets:
            if budget != other.budget:
                other.budget = budget
            records[name].add(*next(steps))
    return records
