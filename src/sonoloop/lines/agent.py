"""The agent that chooses scan lines."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike

from sonoloop.errors import InputError, TurnError
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.choosing import Policy, policy_named, rules_for
from sonoloop.lines.choosing.budgets import Ledger, spending_rule
from sonoloop.lines.measurement import check_lines, measurement_of
from sonoloop.lines.models import LineModel, update
from sonoloop.lines.models.calibration import inflate_variance, innovation_ratio
from sonoloop.lines.models.catalogue import load_model
from sonoloop.lines.specification import AgentSpec
from sonoloop.lines.tasks.catalogue import Task, TaskFunction, load_task
from sonoloop.networks.threads import one_blas_thread
from sonoloop.plugins import import_object, names_code
from sonoloop.settings import checked

if TYPE_CHECKING:
    from sonoloop.acoustics.geometry import Geometry

NARROW = 128  # lines, up to which a policy's products are too small to wake BLAS's threads


class LineAgent:
    """Reconstructs each frame from a few transmits, which it chooses.

    Args:
        shape: (depth, line) of a frame, or (depth, azimuth, elevation) of a volume.
        budget: Transmits a frame: by default 7, or a sixteenth of a volume.
        mean_budget: In place of `budget`, an average to hold with a number that varies.
        target_error: In place of `budget`, a mean absolute error to hold, of the [0, 1] scale.
        group: The neighbouring lines that one transmit gives; in a volume, (azimuth, elevation).
        noise: The standard deviation of a measured sample, on the [0, 1] scale.
        task: "ventricle", its segmenter's file, or a function from a PyTorch image to a number.
        model: A name, the path of trained weights, or a `LineModel`.
        policy: A name or a `Policy`.
        seed: The same seed gives the same run.
        device: "cpu", or a PyTorch device such as "cuda".
    """

    def __init__(
        self,
        shape: tuple[int, ...] = (112, 112),
        budget: int | None = None,
        *,
        mean_budget: float | None = None,
        target_error: float | None = None,
        group: int | tuple[int, ...] = 1,
        noise: float = 0.0,
        task: str | Path | Task | TaskFunction | None = None,
        model: str | Path | LineModel | None = None,
        policy: str | Policy = "information",
        seed: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.spec = checked(
            AgentSpec,
            {
                "shape": shape,
                "budget": budget,
                "mean_budget": mean_budget,
                "target_error": target_error,
                "group": group,
                "noise": noise,
                "task": _name(task),
                "model": _name(model),
                "policy": _name(policy),
                "seed": seed,
                "device": str(device),
            },
        )
        self.shape, self.seed, self.actions = self.spec.shape, seed, self.spec.actions
        self.spending = spending_rule(self.spec)
        self.policy = policy_named(policy, self.shape) if isinstance(policy, str) else policy
        if model is None or isinstance(model, str | Path):
            model = load_model(self.spec.model_name, self.spec.device, self.shape)
        self.model = model
        self.task = None if task is None else load_task(task, self.spec.device)
        self.reset()

    @classmethod
    def from_spec(
        cls,
        spec: AgentSpec,
        home: Path | None = None,
        geometry: "Geometry | None" = None,
        objects: Mapping[str, Any] | None = None,
        in_millimetres: bool = False,
    ) -> Self:
        """The agent that `spec` describes. A part that is `module:object` is imported.

        So `spec` must come from the user, and never from the wire or a run file. Modules are
        sought in the folder `home` first. `geometry` tells a task how the lines are laid out,
        and `in_millimetres` that it is to scale.
        `objects` are parts that the caller has already, under the names that `spec` gives them.
        """
        options: dict[str, Any] = asdict(spec)
        for part in ("model", "policy", "task"):
            if objects and options[part] in objects:
                options[part] = objects[options[part]]
            elif names_code(options[part]):
                options[part] = import_object(options[part], home)
        if (samples := options.pop("samples")) is not None:
            options["model"] = load_model(spec.model_name, spec.device, spec.shape, samples)
        if options["task"] is not None:
            options["task"] = load_task(options["task"], spec.device, geometry, in_millimetres)
        agent = cls(**options)
        agent.spec = spec
        return agent

    def configure(
        self,
        *,
        budget: int | None = None,
        mean_budget: float | None = None,
        target_error: float | None = None,
        policy: str | None = None,
    ) -> None:
        """Changes the budget, or switches to a shipped policy, from the next choice on."""
        spending = {"budget": budget, "mean_budget": mean_budget, "target_error": target_error}
        changes: dict[str, Any] = {"policy": policy or self.spec.policy}
        if any(value is not None for value in spending.values()):
            changes |= spending
        spec = checked(AgentSpec, asdict(self.spec) | changes)
        if spec.policy != self.spec.policy:
            self.policy = policy_named(spec.policy, self.shape)
        self.spec, self.spending = spec, spending_rule(spec)

    @property
    def budget(self) -> int:
        """Transmits in the coming frame. Setting it fixes the number from the next choice on."""
        wish = round(self.spending.transmits(self._ledger, self.forecast))
        return min(max(wish, 1), self.actions.most)

    @budget.setter
    def budget(self, transmits: int) -> None:
        self.configure(budget=transmits)

    def reset(self) -> None:
        """Starts a new exam."""
        self._rng, model_rng = np.random.default_rng(self.seed).spawn(2)
        self._state, self._expected = self.model.start(self.shape, model_rng)
        self._task_state = self.task.start() if self.task else None
        self._surprise, self._ledger = 1.0, Ledger()
        age = np.zeros(prod(self.shape[1:]), int)
        self.forecast = replace(self._expected, actions=self.actions, age=age).read_only()
        self._asked: np.ndarray | None = None

    def act(self) -> np.ndarray:
        """The distinct lines to fire next, ascending: every line that the transmits give.

        In a volume they are numbered row by row. Until `perceive`, the answer stays the same.
        """
        if self._asked is None:
            budget = self.budget
            overdue = rules_for(self.shape).overdue(self.forecast, budget)
            with one_blas_thread() if self.shape[1] > NARROW else nullcontext():
                chosen = self.policy(replace(self.forecast, overdue=overdue), budget, self._rng)
            aims = check_lines(chosen, prod(self.shape[1:]), "the policy's lines")
            if len(set(aims.tolist())) < len(aims) or len(aims) > self.actions.most:
                raise InputError("the policy's lines must be distinct, and one for each transmit")
            self._asked = self.actions.fire(aims)
        return self._asked.copy()

    def perceive(
        self, columns: ArrayLike, lines: ArrayLike | None = None, noise: ArrayLike | None = None
    ) -> LineBelief:
        """Takes `columns` (depth, k) in [0, 1], one for each line that `act` asked for.

        `lines` (k,) names the lines that really arrived, where the scanner dropped, changed or
        repeated some. `noise` replaces the agent's for this frame: a standard deviation for all
        samples, for each line (k,), or for each sample (depth, k). After an error the agent is
        unchanged, and still awaits this frame.
        """
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each frame")
        measurement = measurement_of(
            self.shape,
            self._asked if lines is None else lines,
            columns,
            self.spec.noise if noise is None else noise,
        )
        state, modelled = update(self.model, self._state, measurement)
        surprise = innovation_ratio(self._surprise, self._expected, measurement)
        belief = replace(inflate_variance(modelled, surprise), measurement=measurement)
        if self.task is not None:
            self._task_state, belief = self.task.assess(self._task_state, belief)
        age = self.forecast.age + len(measurement.lines)
        age[measurement.lines] = 0
        self.forecast = replace(belief.forecast, actions=self.actions, age=age).read_only()
        belief = replace(belief, forecast=self.forecast.copy())
        self._state, self._expected, self._surprise = state, modelled.forecast, surprise
        self._ledger = self.spending.settle(self._ledger, belief)
        self._asked = None
        return belief


def _name(part: object) -> str | None:
    """What a specification calls a part that may have been given as an object."""
    if part is None or isinstance(part, str | Path):
        return None if part is None else str(part)
    return getattr(part, "__name__", type(part).__name__)
