import pytest
from pytest import approx
from scipy.stats import linregress

from tests.support.responses import build_rows, evaluate_gates, get_outcome

JUDGED = {"scoredBy": "judge"}


@pytest.mark.parametrize(
    ("good", "bad", "spec"),
    [
        (1, 0, {}),
        ("Pass", "Fail", {}),
        ("helpful", "unhelpful", {}),
        (4, 3, {"range": [0, 5], "passAt": 4}),
        (0, 5, {"range": [0, 5], "passAt": 4, "higherIsBetter": False}),
    ],
)
def test_pass_rate_is_corrected_for_a_lenient_judge(file, judge_pairs, good, bad, spec):
    pairs = judge_pairs((good, good, 80), (good, bad, 8), (bad, bad, 12))
    scores = (good, bad) if spec else (1, 0)
    rows = [{"id": index, "score": scores[index >= 880]} for index in range(1000)]
    gates = evaluate_gates(file(rows), pairs=pairs, results_spec=JUDGED | spec)
    assert gates["judgeGoverned"].outcome == "Passed"
    assert get_outcome(gates["passRate"]) == ("Failed", "judge_bias")
    assert gates["passRate"].measured["corrected"] == approx((0.88 - 0.4) / (1 - 0.4))


def test_strict_judge_does_not_raise_the_pass_rate(file, judge_pairs):
    pairs = judge_pairs((1, 1, 70), (0, 1, 10), (0, 0, 20))
    result = evaluate_gates(file(build_rows(800, 1000)), pairs=pairs, results_spec=JUDGED)["passRate"]
    assert result.reason == "below_threshold"


def test_pairs_do_not_apply_to_deterministic_scores(file, judge_pairs):
    pairs = judge_pairs((1, 1, 80), (1, 0, 8), (0, 0, 12))
    assert evaluate_gates(file(build_rows(880, 1000)), pairs=pairs)["passRate"].outcome == "Passed"


def test_mean_score_is_corrected_by_least_squares(file, judge_pairs):
    groups = [(1, 1, 40), (1, 0.5, 10), (0.5, 0.5, 20), (0.5, 0, 5), (0, 0, 25)]
    judge, expert = ([group[index] for group in groups for _ in range(group[2])] for index in (0, 1))
    line, rows = linregress(expert, judge), [{"id": index, "score": 0.9} for index in range(200)]
    gates = evaluate_gates(
        file(rows), pairs=judge_pairs(*groups), results_spec=JUDGED | {"aggregate": "mean"}
    )
    assert gates["passRate"].measured["corrected"] == approx((0.9 - line.intercept) / line.slope)


def test_tolerance_shrinks_with_the_judges_accuracy(file, judge_pairs):
    def evaluate_regression(pairs):
        files, gate = (
            (file(build_rows(970, 1000)), file(build_rows(1000, 1000))),
            {"failOn": "beyondTolerance"},
        )
        return evaluate_gates(*files, pairs=pairs, results_spec=JUDGED, regression=gate)["regression"]

    assert evaluate_regression(judge_pairs((1, 1, 80), (0, 0, 20))).outcome == "Passed"
    result = evaluate_regression(judge_pairs((1, 1, 80), (1, 0, 8), (0, 0, 12)))
    assert result.outcome == "Inconclusive"
    assert (result.measured["tolerance"], result.measured["effectiveTolerance"]) == (0.05, 0.03)


@pytest.mark.parametrize(
    ("groups", "remedy"),
    [
        ([("x", "x", 40), ("y", "y", 30), ("z", "z", 29), ("x", "z", 1)], "as pass and fail"),
        ([(1, 1, 99), (0, 1, 1)], "pairs that fail"),
        ([(1, 1, 90), (1, 0, 10)], "use another judge"),
    ],
)
def test_unknown_bias_is_inconclusive(file, judge_pairs, groups, remedy):
    files = file(build_rows(200, 200)), file(build_rows(199, 200))
    gates = evaluate_gates(*files, pairs=judge_pairs(*groups), results_spec=JUDGED, regression={})
    for name in ("passRate", "regression"):
        assert get_outcome(gates[name]) == ("Inconclusive", "not_calibrated")
        assert remedy in gates[name].message


@pytest.mark.parametrize(("scale", "outcome"), [(1, "Inconclusive"), (10, "Passed")])
def test_margin_includes_the_sampling_error_of_the_pairs(file, judge_pairs, scale, outcome):
    pairs = judge_pairs((1, 1, 45 * scale), (1, 0, scale), (0, 0, 4 * scale))
    result = evaluate_gates(file(build_rows(890, 1000)), pairs=pairs, results_spec=JUDGED)["passRate"]
    assert (result.outcome, result.measured["corrected"]) == (outcome, 0.8625)
    assert result.message.endswith("pairs to evidence.judgePairs") == (outcome == "Inconclusive")
