"""The gates with `results.aggregate: mean`."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

from releasegate.evaluation.evidence.pairing import Pairing
from releasegate.evaluation.evidence.results import SCORE_UNITS
from releasegate.stats import paired
from tests.support.responses import evaluate_gates, get_outcome

MEAN = {"aggregate": "mean"}


def build_score_rows(scores, prefix="", **columns):
    return [{"id": f"{prefix}{index}", "score": score, **columns} for index, score in enumerate(scores)]


def test_mean_at_the_threshold_passes_and_the_worst_slice_is_found(file):
    rows = build_score_rows([0.9, 1] * 50, "a", slice="a") + build_score_rows([0.7, 0.8] * 50, "b", slice="b")
    result = evaluate_gates(file(rows), results_spec=MEAN, worstSlice={})
    assert (result["passRate"].outcome, result["passRate"].measured["value"]) == ("Passed", 0.85)
    assert "the worst slice, b, has a mean score of 0.75" in result["worstSlice"].message
    assert result["worstSlice"].outcome == "Failed"


def test_consistency_is_the_mean_spread_between_runs(file):
    runs = [file(build_score_rows([0.9, score])) for score in (0.2, 0.5, 0.8)]
    result = evaluate_gates(runs, results_spec=MEAN, consistency={})["consistency"]
    assert (result.outcome, result.measured["value"], result.measured["passAt1"]) == ("Failed", 0.3, 0.7)


@pytest.mark.parametrize("is_paired", [True, False])
def test_regression_detects_a_drop_in_partial_credit(file, is_paired):
    results, baseline = (file(build_score_rows([score] * 100)) for score in (0.6, 0.9))
    result = evaluate_gates(results, baseline, results_spec=MEAN, regression={"paired": is_paired})[
        "regression"
    ]
    assert (*get_outcome(result), result.measured["value"]) == ("Failed", "regressed", -0.3)


def test_paired_interval_approaches_the_t_interval(file):
    generator = np.random.default_rng(0)
    before, after = generator.beta(2, 2, (2, 2000))
    tables = (file(build_score_rows(scores.tolist())) for scores in (after, before))
    measured = evaluate_gates(*tables, results_spec=MEAN, regression={})["regression"].measured
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert (measured["lower"], measured["upper"]) == approx(tuple(expected), abs=3e-4)


@pytest.mark.parametrize("failure_share", [0, 0.04])
def test_paired_interval_rarely_excludes_the_true_difference(failure_share):
    """With rare total failures the differences are skewed, and a t interval is too optimistic."""
    generator, size, trial_count = np.random.default_rng(1), 60, 400
    false_pass_count = 0
    for _ in range(trial_count):
        after = generator.uniform(0.6, 1, size) * (generator.random(size) >= failure_share)
        scores = pl.DataFrame({"passes": after, "passes_before": np.full(size, 0.8)})
        pairing = Pairing((scores * SCORE_UNITS).cast(pl.Int64), 0, 0)
        false_pass_count += paired.is_significantly_above(
            pairing.bin_score_differences(), -0.8 * failure_share
        )
    assert false_pass_count / trial_count <= 0.035
