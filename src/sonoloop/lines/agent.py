"""The agent that chooses scan lines."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sonoloop.errors import InputError, TurnError, lookup
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.budgets import Ledger, spending
from sonoloop.lines.coverage import overdue
from sonoloop.lines.models import LineModel, load_model
from sonoloop.lines.policies import POLICIES, Policy
from sonoloop.lines.surprise import humble, watch
from sonoloop.lines.tasks import Task, assess

MAX_DEPTH, MAX_LINES = 8192, 2048
ROUNDING = 1e-5  # by which resampling may carry a value past 0 or 1


def _ventricle(device: str) -> Task:
    from sonoloop.lines.ventricle import Segmenter, VentricleArea

    return VentricleArea(Segmenter.load(device=device))


TASKS = {"ventricle": _ventricle}


def check_shape(shape: tuple[int, int]) -> tuple[int, int]:
    sides = np.asarray(shape)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(f"shape must be two positive whole numbers, (depth, line), not {shape}")
    if sides[0] > MAX_DEPTH or sides[1] > MAX_LINES:
        raise InputError(f"shape {shape} is past the limit of ({MAX_DEPTH}, {MAX_LINES})")
    return int(sides[0]), int(sides[1])


class LineAgent:
    """Reconstructs frames of `shape` (depth, line) from `budget` lines each, which it chooses.

    In place of `budget`, `mean_budget` holds an average, and `target_error` a mean absolute error,
    with a number of lines that varies. `task` is "ventricle" or a `Task`, for which the default
    policy then scans. `model` is a name, the path of trained weights, or a `LineModel`. `policy`
    is a name or a `Policy`. The same `seed` gives the same run.
    """

    def __init__(
        self,
        shape: tuple[int, int] = (112, 112),
        budget: int | None = None,
        *,
        mean_budget: float | None = None,
        target_error: float | None = None,
        task: str | Task | None = None,
        model: str | Path | LineModel = "neural",
        policy: str | Policy = "information",
        seed: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.shape = check_shape(shape)
        self.spending = spending(self.shape[1], budget, mean_budget, target_error)
        self.policy = lookup("policy", policy, POLICIES) if isinstance(policy, str) else policy
        self.model = load_model(model, str(device)) if isinstance(model, str | Path) else model
        self.task = lookup("task", task, TASKS)(str(device)) if isinstance(task, str) else task
        self.seed = seed
        self.reset()

    @property
    def budget(self) -> int:
        """Lines in the coming frame. Setting it fixes the number from the next `act` on."""
        wish = round(self.spending.lines(self._ledger, self.forecast))
        return min(max(wish, 1), self.shape[1])

    @budget.setter
    def budget(self, lines: int) -> None:
        self.spending = spending(self.shape[1], lines, None, None)

    def reset(self) -> None:
        """Starts a new exam."""
        self._rng, model_rng = np.random.default_rng(self.seed).spawn(2)
        self._state, self.forecast = self.model.start(self.shape, model_rng)
        self._expected, self._surprise, self._ledger = self.forecast, 1.0, Ledger()
        self._age = np.zeros(self.shape[1], int)
        self._asked: np.ndarray | None = None

    def act(self) -> np.ndarray:
        """The distinct lines to fire next, ascending. Until `perceive`, the answer is the same."""
        if self._asked is None:
            budget = self.budget
            forecast = replace(self.forecast, overdue=overdue(self._age, budget))
            chosen = self.policy(forecast, budget, self._rng)
            self._asked = np.sort(self._check_lines(chosen, "the policy's lines"))
        return self._asked.copy()

    def perceive(self, columns: ArrayLike, lines: ArrayLike | None = None) -> LineBelief:
        """Takes `columns` (depth, k) in [0, 1], one for each line that `act` asked for.

        `lines` names the lines that really arrived, where the scanner dropped or changed some.
        After an error the agent is unchanged, and still awaits this frame.
        """
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each frame")
        fired = self._asked if lines is None else self._check_lines(lines, "lines")
        values = self._check_columns(columns, len(fired))
        state, modelled = self.model.update(self._state, fired, values)
        surprise = watch(self._surprise, self._expected, fired, values)
        belief = humble(modelled, surprise)
        if self.task is not None:
            belief = assess(self.task, belief)
        self._state, self._expected, self._surprise = state, modelled.forecast, surprise
        self._ledger = self.spending.settle(self._ledger, belief)
        self._age += len(fired)
        self._age[fired] = 0
        self.forecast, self._asked = belief.forecast, None
        return belief

    def _check_lines(self, lines: ArrayLike, what: str) -> np.ndarray:
        index = np.asarray(lines)
        if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
            raise InputError(f"{what} must be a flat list of whole numbers")
        if len(set(index.tolist())) < len(index) or ((index < 0) | (index >= self.shape[1])).any():
            raise InputError(f"{what} must be distinct, and from 0 to {self.shape[1] - 1}")
        return index.astype(np.int64)

    def _check_columns(self, columns: ArrayLike, count: int) -> np.ndarray:
        values = np.asarray(columns)
        if values.shape != (expected := (self.shape[0], count)):
            raise InputError(
                f"columns must have shape {expected}, (depth, line), not {values.shape}"
            )
        if values.dtype.kind not in "fiub":
            raise InputError(f"columns must hold real numbers, not {values.dtype}")
        if not np.isfinite(values).all():
            raise InputError("columns hold NaN or infinite values")
        if count and not -ROUNDING <= values.min() <= values.max() <= 1 + ROUNDING:
            raise InputError(f"columns must lie in [0, 1], not [{values.min()}, {values.max()}]")
        return np.ascontiguousarray(values.clip(0, 1), np.float32)
