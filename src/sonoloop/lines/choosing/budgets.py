"""How many lines to fire in each frame. Every rule is causal, and its state is one small tuple."""

from dataclasses import dataclass
from math import exp, log
from typing import NamedTuple

import numpy as np

from sonoloop.lines.belief import Forecast, LineBelief
from sonoloop.lines.models.calibration import TOLERATED
from sonoloop.lines.specification import AgentSpec

# A mean budget follows the image's variance, or a task's deviation, to these powers.
EAGERNESS, TASK_EAGERNESS = 0.6, 0.7
USUAL_MEMORY = 0.7  # of the variance that counts as usual
REPAYMENT = 15.0  # frames over which overspending is paid back
OPENING = 4.0  # times the mean budget, in the first frame
ERROR_A_STD = 0.75  # the mean absolute error over the mean standard deviation; 0.8 if Gaussian
HEED = 0.4  # the exponent of surprise in the expected error
ELASTICITY = 2.0  # halving the error takes about 2^2 times the lines
CORRECTION = 0.5  # share of the last frame's miss that is made good at once


class Ledger(NamedTuple):
    owed: float = 0.0  # lines fired beyond the mean budget
    usual: float | None = None  # the running mean of the forecast's log uncertainty
    log_lines: float | None = None  # what a target error is found to need


def _spent(belief: LineBelief) -> float:
    """The transmits that arrived."""
    return len(belief.lines) / belief.forecast.actions.lines_each


def _log_variance(forecast: Forecast) -> float:
    return log(float(forecast.variance.mean()) + 1e-9)


def _log_uncertainty(forecast: Forecast) -> float:
    """Of the task's value, where there is a task, and else of the image."""
    if forecast.value_std is None:
        return EAGERNESS * _log_variance(forecast)
    return TASK_EAGERNESS * log(forecast.value_std + 1e-30)


def _urgency(ledger: Ledger, now: float) -> float:
    """The logarithm of how much more uncertain than usual the next frame is."""
    return 0.0 if ledger.usual is None else min(max(now - ledger.usual, -2), 2)


def _remember(ledger: Ledger, belief: LineBelief, now: float) -> Ledger:
    memory = min(USUAL_MEMORY, 1 - 3 / (belief.forecast.frame + 2))  # soon past the first frames
    return ledger._replace(usual=memory * (ledger.usual or 0) + (1 - memory) * now)


@dataclass(frozen=True)
class Fixed:
    budget: int

    def transmits(self, ledger: Ledger, forecast: Forecast) -> float:
        return self.budget

    def settle(self, ledger: Ledger, belief: LineBelief) -> Ledger:
        return ledger


@dataclass(frozen=True)
class Mean:
    """Holds a long-run average, and spends more when the forecast is less sure than usual."""

    mean_budget: float

    def transmits(self, ledger: Ledger, forecast: Forecast) -> float:
        if ledger.usual is None:
            return OPENING * self.mean_budget
        wish = self.mean_budget * exp(_urgency(ledger, _log_uncertainty(forecast)))
        return wish - ledger.owed / REPAYMENT

    def settle(self, ledger: Ledger, belief: LineBelief) -> Ledger:
        # Lines that the scanner dropped are not saved up without end.
        owed = max(ledger.owed + _spent(belief) - self.mean_budget, -REPAYMENT * self.mean_budget)
        return _remember(ledger._replace(owed=owed), belief, _log_uncertainty(belief.forecast))


@dataclass(frozen=True)
class Target:
    """Holds the mean absolute error that the belief expects of itself at the target."""

    target_error: float

    def transmits(self, ledger: Ledger, forecast: Forecast) -> float:
        if ledger.log_lines is None:
            return forecast.actions.most * min(1.0, 0.2 * 0.02 / self.target_error)
        return exp(ledger.log_lines + 0.5 * _urgency(ledger, _log_variance(forecast)))

    def settle(self, ledger: Ledger, belief: LineBelief) -> Ledger:
        width = belief.forecast.actions.most
        # Surprise shows how far the spread is off here. Any above TOLERATED is in it already.
        error = ERROR_A_STD * float(belief.std.mean()) * min(belief.surprise, TOLERATED) ** HEED
        miss = float(np.clip(error / self.target_error - 1, -0.7, 0.7))
        before = log(max(_spent(belief), 1) / 2) if ledger.log_lines is None else ledger.log_lines
        # With most lines fired, each further one removes much of the error that is left.
        step = CORRECTION * ELASTICITY * miss * max(1 - _spent(belief) / width, 0.03)
        ledger = ledger._replace(log_lines=float(np.clip(before + step, 0, log(width))))
        return _remember(ledger, belief, _log_variance(belief.forecast))


Spending = Fixed | Mean | Target


def spending_rule(spec: AgentSpec) -> Spending:
    """The rule that the specification's budget names."""
    if spec.target_error is not None:
        return Target(spec.target_error)
    if spec.mean_budget is not None:
        return Mean(spec.mean_budget)
    return Fixed(spec.fixed_budget or 1)
