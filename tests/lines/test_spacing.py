"""Where the transmits of a frame go, and the guarantee that no region starves."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beating

from sonoloop import LineAgent
from sonoloop.lines.choosing import spacing
from sonoloop.lines.choosing.policies import POLICIES, information


def left_over(worth, places, group):
    """The sum that `best_places` minimises, line by line."""

    def keeps(distance):
        speckle = np.exp(-distance / len(worth) / spacing.SPECKLE_LENGTH)
        tissue = np.exp(-distance / len(worth) / spacing.TISSUE_LENGTH)
        return 1 - spacing.SPECKLE_SHARE * speckle - (1 - spacing.SPECKLE_SHARE) * tissue

    fired = np.r_[-np.inf, np.add.outer(places, range(group)).ravel(), np.inf]
    return sum(
        value * keeps(line - fired[fired <= line][-1]) * keeps(fired[fired >= line][0] - line)
        for line, value in enumerate(worth)
    )


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_the_places_are_the_best_of_all_that_do_not_overlap(seed, budget, group):
    worth = np.random.default_rng(seed).lognormal(0, 1, 13).astype(np.float32)
    gaps = spacing.gaps_for(13, group, 1)
    found = spacing.best_places(worth[None], np.zeros((1, 13), bool), budget, gaps)[0]
    every = [c for c in combinations(range(14 - group), budget) if (np.diff(c) >= group).all()]
    assert tuple(found) in every
    best = min(left_over(worth, places, group) for places in every)
    assert left_over(worth, found, group) == pytest.approx(best, rel=1e-4)


def longest_wait(fired, width):
    """The most frames from one visit of any 3 neighbouring lines to the next."""
    visits = np.array([np.isin(range(width), lines) for lines in fired])
    runs = np.lib.stride_tricks.sliding_window_view(visits, 3, 1).any(2)
    return max(np.diff([-1, *np.flatnonzero(run), len(fired)]).max() for run in runs.T)


@given(st.integers(0, 10**6), st.integers(8, 130), st.integers(1, 8), st.sampled_from([1, 1, 2]))
def test_no_three_lines_starve_however_uneven_the_variance(seed, width, budget, group):
    budget = min(budget, width // group)
    spread = np.random.default_rng(seed).lognormal(0, 6, (1, width)).astype(np.float32)

    def obsessed(forecast, budget, rng):
        return information(replace(forecast, variance=spread), budget, rng)

    agent = LineAgent((1, width), budget, group=group, model="hold", policy=obsessed)
    allowed = -(-width // budget)
    blank = np.zeros((1, width))
    fired = [agent.perceive(blank[:, agent.act()]).lines for _ in range(3 * allowed)]
    assert longest_wait(fired, width) <= allowed


@pytest.mark.parametrize("policy", ["pixelwise", "reweighting"])
def test_the_other_adaptive_policies_keep_the_guarantee(policy):
    agent = LineAgent((8, 48), 4, policy=policy)
    frames = beating(40, (8, 48)) * (np.arange(48) < 12)
    assert longest_wait([agent.perceive(f[:, agent.act()]).lines for f in frames], 48) <= 12


@pytest.mark.parametrize("policy", ["information", "logdet", "reweighting"])
def test_policies_score_whole_groups(policy, rng):
    """One very uncertain line is worth less than four that are nearly as uncertain."""
    spread = np.full((16, 40), 1e-3, np.float32)
    spread[:, 5], spread[:, 20:24] = 0.12, 0.1
    agent = LineAgent((16, 40), 1, group=4, model="hold")
    forecast = replace(
        agent.forecast,
        variance=spread**2,
        sample=lambda n, rng: spread * rng.normal(size=(n, 16, 40)),
    )
    assert agent.actions.fire(POLICIES[policy](forecast, 1, rng)).tolist() == [20, 21, 22, 23]


def test_noise_makes_many_faint_doubts_worth_less_than_one_large_one(rng):
    variance = np.full((16, 40), 1e-8, np.float32)
    variance[:, 8], variance[0, 30] = 1e-3, 1e-2
    for noise, line in ((0.0, 8), (0.2, 30)):
        forecast = LineAgent((16, 40), 1, noise=noise, model="hold").forecast
        assert information(replace(forecast, variance=variance), 1, rng).tolist() == [line]
