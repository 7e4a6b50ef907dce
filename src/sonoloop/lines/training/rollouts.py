"""Closed-loop training episodes: the filter's own forecasts choose the lines that it learns on.

The policy, the overdue lines and the surprise rule are the agent's own functions, here called on
batches of tensors. Nothing waits for the device, so that a GPU can replay a whole call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonoloop.lines.actions import Actions
from sonoloop.lines.choosing.coverage import overdue_sentinels, sentinel_runs
from sonoloop.lines.choosing.policies import POLICIES
from sonoloop.lines.choosing.spacing import Gaps, best_places, gaps_for, line_worth
from sonoloop.lines.models.calibration import evened_variance, running_surprise
from sonoloop.lines.models.hold import Hold
from sonoloop.lines.networks.filter import Estimate, NeuralFilter, State
from sonoloop.lines.training.clips import MASS_CHANCE, Clips, Dice, Footage

# The share of episodes under each fixed schedule. `information` has the rest, as much as `golden`.
SCHEDULES = {"golden": 0.44, "random": 0.09, "sweep": 0.015, "equispaced": 0.015}
SCHEDULE_FRAMES = 144  # after which a schedule repeats; a Fibonacci number, for `golden`'s sake
FOCUS_CHANCE = 0.1  # of an episode whose information policy serves a task, in a band of lines
RESTART_CHANCE = 0.012  # a frame, besides the restarts where a recording ends
MASS_WEIGHT = 6.0  # in a loss: to wipe away a finding is worse than to show a passing one too long
CUT_CHANCE = 0.05  # of a restart that the filter is not told of


@dataclass(frozen=True)
class Scanner:
    """What a batch of episodes shares. `budgets` repeat, and 0 is a frame of all lines, noisy."""

    budgets: tuple[int, ...] = (7,)
    group: int = 1
    shape: tuple[int, int] = (112, 112)
    noisy: float = 0.2  # the share of episodes with noise
    masses: float = MASS_CHANCE  # the share in which small still masses appear


class Episodes(NamedTuple):
    """Where a batch of episodes stands. Each tensor's first axis is the episode."""

    dice: Tensor
    time: Tensor
    ended: Tensor
    age: Tensor  # (episode, line): lines fired since each
    waited: Tensor  # (episode, line): frames since each was fired
    surprise: Tensor
    forecast_mean: Tensor
    forecast_variance: Tensor


class Rollout(NamedTuple):
    """Consecutive frames of a batch. Images are (time, episode, depth, line)."""

    truth: Tensor  # has one frame more, for the last forecast
    weight: Tensor  # of each pixel in a loss: 0 on a mass that no line has crossed
    estimate: Estimate
    measured: list[tuple[Tensor, Tensor, Tensor]]  # each frame's lines, columns and noise


class ClosedLoop:
    """Runs `batch` episodes on one kind of scanner, `frames` at a time."""

    def __init__(self, scanner: Scanner, footage: Footage, batch: int, frames: int) -> None:
        self.scanner, self.footage, self.batch, self.frames = scanner, footage, batch, frames
        device, width = footage.pixels.device, scanner.shape[1]
        self.position = torch.arange(width, device=device)
        self.runs = torch.tensor(sentinel_runs(width), device=device)
        self.bounds = torch.tensor([*SCHEDULES.values()], device=device).cumsum(0)
        self.gaps, self.schedules = {}, {}
        for budget in set(scanner.budgets) - {0}:
            tables = gaps_for(width, scanner.group, budget)
            self.gaps[budget] = Gaps(*(torch.tensor(x, device=device) for x in tables))
            lines = [
                _schedule(name, budget, Actions((width,), (scanner.group,))) for name in SCHEDULES
            ]
            self.schedules[budget] = torch.tensor(np.array(lines), device=device)

    def start(self, network: NeuralFilter) -> list[Tensor]:
        """New episodes, and then the filter's state."""
        depth, width = self.scanner.shape
        blank = torch.zeros(self.batch, depth, width, device=self.position.device)
        state, estimate = network.start(blank)
        zero, lines = blank[:, 0, 0], blank[:, 0]
        forecast = (x[:, :depth, :width] for x in estimate[2:])
        episodes = Episodes(
            self.footage.roll(self.batch), zero, zero > 0, lines, lines + 1e4, zero + 1, *forecast
        )
        return [x.clone() for x in (*episodes, *state)]

    def advance(
        self, network: NeuralFilter, carried: Sequence[Tensor]
    ) -> tuple[list[Tensor], Rollout]:
        """Goes on from what `start`, or the last call, returned."""
        episodes, state = self._restart(network, carried)
        dice = Dice(episodes.dice)
        times = episodes.time + torch.arange(self.frames + 1, device=self.position.device)[:, None]
        clips = self.footage.clips(dice, times, self.scanner.shape, self.scanner.masses)
        policy = torch.searchsorted(self.bounds, dice.many(1)[:, 0].contiguous())
        phase = (dice.many(1)[:, 0] * SCHEDULE_FRAMES * (policy == 1)).long()
        focus, (level, usual, heavy) = self._focus(dice), self._noise(dice, clips.frames)
        white = torch.randn_like(clips.frames)
        white = torch.where(dice.chance(0.25), (white + white.roll(1, -1)) / 2**0.5, white)
        estimates, waits, measured = [], [], []
        for step in range(self.frames):
            if budget := self.scanner.budgets[step % len(self.scanner.budgets)]:
                chosen = self.choose(episodes, budget, level**2, focus)
                row = (times[step].long() + phase) % SCHEDULE_FRAMES
                fixed = self.schedules[budget][policy.clamp(max=len(SCHEDULES) - 1), row]
                lines = torch.where(policy[:, None] < len(SCHEDULES), fixed, chosen)
            else:
                lines = self.position.expand(self.batch, -1)
            index = lines[:, None].expand(-1, self.scanner.shape[0], -1)
            truth, deviation, error = (
                x[step].gather(2, index) for x in (clips.frames, usual if budget else heavy, white)
            )
            columns = (truth + deviation * error).clamp(0, 1)
            measured.append((lines, columns, deviation**2))
            state, estimate = network(state, *measured[-1])
            estimate = Estimate(*(x[:, : index.shape[1], : len(self.position)] for x in estimate))
            episodes = self.observe(episodes, *measured[-1], estimate)
            estimates.append(estimate)
            waits.append(episodes.waited)
        waited = torch.stack(waits)
        stacked = Estimate(*map(torch.stack, zip(*estimates, strict=True)))
        rollout = Rollout(clips.frames, _weight(clips, times, waited), stacked, measured)
        return [x.detach() for x in (*episodes._replace(ended=clips.ended), *state)], rollout

    def choose(self, episodes: Episodes, budget: int, noise: Tensor, focus: Tensor) -> Tensor:
        """The lines (episode, k) that `LineAgent.act` fires under the `information` policy."""
        group, gaps = self.scanner.group, self.gaps[budget]
        sentinels, due = overdue_sentinels(episodes.age / group, budget, self.runs)
        overdue = torch.zeros_like(episodes.age).scatter(1, sentinels, due.float())
        variance = evened_variance(episodes.forecast_variance, episodes.surprise)
        worth = line_worth(variance, noise, episodes.age, gaps) * focus
        return (
            best_places(worth, overdue, budget, gaps)[..., None] + self.position[:group]
        ).flatten(1)

    def observe(
        self, episodes: Episodes, lines: Tensor, columns: Tensor, noise: Tensor, estimate: Estimate
    ) -> Episodes:
        """What `LineAgent.perceive` keeps beside the model's state."""
        index = lines[:, None].expand_as(columns)
        innovation = columns - episodes.forecast_mean.gather(2, index)
        expected = episodes.forecast_variance.gather(2, index) + noise
        surprise = running_surprise(episodes.surprise, innovation, expected)
        return episodes._replace(
            time=episodes.time + 1,
            age=(episodes.age + lines.shape[1]).scatter(1, lines, 0.0),
            waited=(episodes.waited + 1).scatter(1, lines, 0.0),
            surprise=torch.where(episodes.time > 0, surprise, episodes.surprise),
            forecast_mean=estimate.forecast_mean.detach(),
            forecast_variance=estimate.forecast_variance.detach(),
        )

    def _restart(self, network: NeuralFilter, carried: Sequence[Tensor]) -> tuple[Episodes, State]:
        """Replaces some episodes by new ones. After a cut, only the clip is new."""
        old, fields = Episodes(*carried[: len(Episodes._fields)]), len(Episodes._fields)
        luck, cut = torch.rand(2, self.batch, device=self.position.device)
        over = luck < self.frames * RESTART_CHANCE + 0.8 * old.ended
        told = over & (cut > CUT_CHANCE)
        mixed = [
            torch.where((over if n < 2 else told).view(-1, *[1] * (new.ndim - 1)), new, kept)
            for n, (new, kept) in enumerate(zip(self.start(network), carried, strict=True))
        ]
        return Episodes(*mixed[:fields]), State(*mixed[fields:])

    def _focus(self, dice: Dice) -> Tensor:
        """Factors (episode, line) on the lines' worth."""
        apart = (self.position / len(self.position) - dice.uniform(0.2, 0.8)) / dice.uniform(
            0.08, 0.25
        )
        return torch.where(dice.chance(FOCUS_CHANCE), 0.03 + (-0.5 * apart**2).exp(), 1.0)[:, 0]

    def _noise(self, dice: Dice, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each episode's level, and deviations like `frames` for chosen lines and for all lines.

        Noise is even, or rises with depth and in the dark, as it does after log compression. In a
        frame of all lines it is heavy, but for a few groups that were fired with a focus as well.
        """
        level = dice.log_uniform(0.01, 0.13) * dice.chance(self.scanner.noisy)
        down = torch.linspace(-0.5, 0.5, frames.shape[2], device=frames.device)[:, None]
        darkness = 0.25 - frames[:1].mean(-1, keepdim=True)  # of a row: a pixel's own would leak it
        by_line = 0.15 * torch.randn_like(frames[:, :, :1])
        uneven = (dice.uniform(0, 2) * down + dice.uniform(0, 3) * darkness + by_line).exp()
        usual = level * torch.where(dice.chance(0.35), uneven, 1.0)
        groups = torch.rand_like(frames[:, :, :1, ::4]) < dice.uniform(-0.15, 0.25)
        focused = groups[..., self.position // 4]
        heavy = uneven * torch.where(
            focused, dice.uniform(0.01, 0.05), dice.log_uniform(0.03, 0.22)
        )
        return level, usual, heavy


def _weight(clips: Clips, times: Tensor, waited: Tensor) -> Tensor:
    """No filter can know of a mass before a line crosses it, so until then it does not count."""
    shown_for = times[..., None, None] - clips.mass_start
    waited = torch.cat([waited, waited[-1:] + 1])[:, :, None]
    crossed = ((waited <= shown_for) * clips.mass_lines).amax(-1, keepdim=True)
    extra = clips.mass_rows @ (clips.mass_lines * (shown_for >= 0) * (MASS_WEIGHT * crossed - 1))
    return (1 + extra).clamp(0, MASS_WEIGHT)


def _schedule(name: str, budget: int, actions: Actions) -> list[np.ndarray]:
    """The lines of each frame, under a policy that does not look at the image."""
    rng, lines = np.random.default_rng(0), []
    forecast, age = Hold().start((1, *actions.lateral), rng)[1], np.zeros(actions.lateral, int)
    for frame in range(SCHEDULE_FRAMES):
        now = replace(forecast, frame=frame, actions=actions, age=age)
        lines.append(actions.fire(POLICIES[name](now, budget, rng)))
        age += len(lines[-1])
        age[lines[-1]] = 0
    return lines
