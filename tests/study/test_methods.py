"""Comparing methods, the user's own among them."""

import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from support import beating

import sonoloop
from sonoloop.studies.results import SETTINGS
from sonoloop.studies.statistics import Ranking, half_interval, p_value, verdict


@pytest.fixture
def given(tmp_path):
    for seed in range(3):
        np.save(tmp_path / f"{seed}.npy", beating(8, (16, 16), seed))
    return {
        "files": tmp_path / "*.npy",
        "geometry": "lines",
        "shape": (16, 16),
        "out": tmp_path / "out",
    }


def test_a_python_function_is_compared_with_ours_down_to_each_frame(given):
    def leftmost(forecast, budget, rng):
        return np.arange(budget)

    result = sonoloop.study(models="kalman", policies=[leftmost, "golden"], budgets=[2, 4], **given)
    assert result.verdict.startswith("[kalman, golden] has the best PSNR")
    assert "on 3 recordings" in result.verdict
    with (result.out / "frames.csv").open() as file:
        frames = list(csv.DictReader(file))
    assert len(frames) == 8 * len(result.rows) == 8 * 12
    for figure in ("psnr", "crps", "coverage90"):
        assert np.mean([float(row[figure]) for row in frames[:8]]) == pytest.approx(
            result.rows[0][figure]
        )
    drawing = ElementTree.parse(result.out / "psnr.svg")
    assert "kalman, leftmost (own)" in "".join(drawing.getroot().itertext())
    assert sum("LineCollection" in element.get("id", "") for element in drawing.iter()) >= 2
    assert len([*result.out.glob("runs/*")]) == 6  # a function in memory may change unseen


def test_a_study_takes_every_setting_of_an_agent(given):
    settings = {"mean_budgets": 2.5, "target_errors": 0.05, "groups": 2, "noises": 0.02}
    tasks = ["none", lambda image: image[4:9, 4:9].mean()]
    rows = sonoloop.study(
        models="kalman", policies="information", tasks=tasks, **settings, **given
    ).rows
    assert {(row["mean_budget"], row["target_error"]) for row in rows} == {
        (2.5, None),
        (None, 0.05),
    }
    assert all(row["noise"] == 0.02 and row["lines_per_frame"] * 8 % 2 == 0 for row in rows)
    assert all((0 < row.get("task_error", 0) < 0.1) == bool(row["task"]) for row in rows)


def rows_of(**methods):
    return [
        dict.fromkeys(SETTINGS) | {"recording": str(n), "policy": policy, "psnr": score}
        for policy, scores in methods.items()
        for n, score in enumerate(scores)
        if score is not None
    ]


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        (
            {"a": [21, 31, 26.1], "b": [20, 30, 25]},
            "[a] has the best PSNR (dB), ahead of [b] by 1.03",
        ),
        ({"a": [21, 31, 26.1], "b": [20, 30, 25]}, "its lead is significant"),
        (
            {"a": [21, 31, 26.1], "b": [20, 30, 25], "c": [22, 20, 25]},
            "over [c] is not significant",
        ),
        ({"a": [20, 30, None], "b": [21, 31.1, 5]}, "[b] has the best"),
        ({"a": [20, 30], "b": [20, 30]}, "tie"),
        ({"a": [20, 30]}, "none wins"),
    ],
)
def test_the_verdict_is_paired_and_holds_against_every_other_method(methods, words):
    assert words in verdict(rows_of(**methods), Ranking("psnr", False))


def test_the_interval_and_the_test_are_students(rng):
    values = rng.normal(0.5, 1, 9)
    reference = stats.ttest_1samp(values, 0)
    assert p_value(values) == pytest.approx(reference.pvalue)
    assert half_interval(values) == pytest.approx(np.ptp(reference.confidence_interval()) / 2)
