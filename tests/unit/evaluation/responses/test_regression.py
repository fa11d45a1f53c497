import pytest

from releasegate.errors import InputError
from releasegate.evaluation.runner import evaluate_request
from releasegate.storage.fetch import Fetcher
from tests.support.release import NOON, build_inputs, build_policy
from tests.support.responses import build_rows, evaluate_gates


@pytest.mark.parametrize(
    ("passed", "total", "settings", "outcome"),
    [
        (73, 73, {}, "Passed"),
        (72, 72, {}, "Inconclusive"),
        (189, 189, {"tolerance": 0.02}, "Passed"),
        (188, 188, {"tolerance": 0.02}, "Inconclusive"),
        (990, 1000, {}, "Failed"),
        (990, 1000, {"failOn": "beyondTolerance"}, "Passed"),
        (950, 1000, {"failOn": "beyondTolerance"}, "Inconclusive"),
        (900, 1000, {"failOn": "beyondTolerance"}, "Failed"),
        (500, 500, {"tolerance": 0}, "Inconclusive"),
        (1, 1, {"tolerance": 1}, "Passed"),
    ],
)
def test_regression_against_a_perfect_baseline(file, passed, total, settings, outcome):
    assert (
        evaluate_gates(
            file(build_rows(passed, total)),
            file(build_rows(total, total)[::-1], "baseline.jsonl"),
            regression=settings,
        )["regression"].outcome
        == outcome
    )


def test_inconclusive_result_reports_the_required_sample_size(file):
    result = evaluate_gates(file(build_rows(30, 30)), file(build_rows(30, 30)[::-1]), regression={})[
        "regression"
    ]
    assert result.measured["requiredExamples"] == 73
    assert "add 43" in result.message


def test_repeated_runs_do_not_narrow_the_interval_as_examples_would(file):
    three_runs = [file(build_rows(30, 30)) for _ in range(3)]
    assert (
        evaluate_gates(
            three_runs, three_runs, regression={}, results_spec={"deterministic": True}, reuses_evidence=True
        )["regression"].measured["requiredExamples"]
        == 73
    )


def test_missing_ids_score_zero_and_new_ids_are_excluded(file):
    baseline = file(build_rows(100, 100))
    complete = evaluate_gates(file(build_rows(90, 100)), baseline, regression={})["regression"]
    trimmed = evaluate_gates(file(build_rows(90, 90) + build_rows(500, 500, "new")), baseline, regression={})[
        "regression"
    ]
    assert trimmed.measured == complete.measured | {"missing": 10, "new": 500}
    assert (trimmed.outcome, trimmed.measured["regressedIds"]) == (
        "Failed",
        [str(item) for item in range(90, 100)],
    )


@pytest.mark.parametrize("columns", [{"question": "old"}, {"label": "old", "prediction": "old"}])
def test_id_with_a_changed_question_or_label_is_rejected(file, columns):
    with pytest.raises(InputError, match="row 2: the id '0' has another"):
        evaluate_gates(
            file(build_rows(1, 1, **dict.fromkeys(columns, "new"))),
            file(build_rows(1, 1, **columns)),
            regression={},
        )


def build_sliced_rows(**passed_counts):
    return [
        row for name, passed in passed_counts.items() for row in build_rows(passed, 100, name, slice=name)
    ]


def test_collapsed_slice_fails_although_the_total_is_equal(file):
    baseline = file([row | {"slice": None} for row in build_sliced_rows(**dict.fromkeys("abcdef", 90))])
    results = file(build_sliced_rows(a=94, b=94, c=94, d=94, e=89, f=75))
    result = evaluate_gates(results, baseline, regression={})["regression"]
    assert (result.reason, result.measured["value"]) == ("slice_collapsed", 0)
    assert "the slice f fell from 0.9 to 0.75 over 100 examples" in result.message
    assert result.measured["slices"][:2] == [["f", 100, 0.9, 0.75], ["e", 100, 0.9, 0.89]]
    assert result.measured["collapsedSlices"] == ["f"]
    for gates in (
        {"regression": {"tolerance": 0.15}},
        {"regression": {}, "worstSlice": {"provisional": ["f"]}},
    ):
        assert evaluate_gates(results, baseline, **gates)["regression"].outcome == "Passed"


def test_collapsed_slice_is_found_among_more_slices_than_are_listed(file):
    def write_rows(passed):
        singles = [
            {"id": index, "slice": f"s{index}", "passed": (index < 300) == (passed == 100)}
            for index in range(900)
        ]
        return file(singles + build_sliced_rows(large=passed))

    measured = evaluate_gates(write_rows(80), write_rows(100), regression={})["regression"].measured
    assert (measured["collapsedSlices"], measured["slices"][0][0]) == (["large"], "large")
    assert len(measured["slices"]) + measured["slicesLeftOut"] == 901


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("rating", "outcome"), [(3.2, "Failed"), (4.9, "Passed")])
def test_raw_scores_are_compared_although_every_row_passes(file, rating, outcome, paired):
    results, baseline = (
        file([{"id": index, "score": score} for index in range(200)]) for score in (rating, 4.8)
    )
    spec = {"range": [1, 5], "passAt": 3}
    result = evaluate_gates(results, baseline, results_spec=spec, regression={"paired": paired})["regression"]
    assert (result.outcome, result.measured["value"]) == (outcome, 0)
    assert result.measured["rawScore"]["value"] == pytest.approx((rating - 4.8) / 4)


@pytest.mark.parametrize(("benchmark_count", "outcome"), [(1, "Failed"), (4, "Passed")])
def test_benchmarks_share_the_significance_levels(file, benchmark_count, outcome):
    # The p-values: 0.0127 for the total (z = 2.236), and 2**-7 = 0.0078 for the slice.
    drop = file(build_rows(995, 1000)), file(build_rows(1000, 1000))
    gain = build_rows(900, 900, "b", slice="b"), build_rows(893, 900, "b", slice="b")
    collapse = file(build_sliced_rows(a=93) + gain[0]), file(build_sliced_rows(a=100) + gain[1][:-1])
    benchmarks = [
        {"name": f"b{index}", "results": {"passAt": 1 - index / 10}} for index in range(benchmark_count)
    ]
    for results, baseline in (drop, collapse):
        policy = build_policy(
            benchmarks=benchmarks, baseline={"uri": str(baseline)}, gates={"regression": {}}
        )
        request = build_inputs(policy, evidence={"results": {"uri": str(results)}}).build_request(NOON)
        with Fetcher() as fetcher:
            assert evaluate_request(request, fetcher).measurements["b0/regression"].outcome == outcome


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("failed", "errored", "baseline_errored", "expected"),
    [
        (range(0, 2000, 5), (), range(600), ("Inconclusive", "baseline_errors")),
        ((), (), range(2000), ("Inconclusive", "baseline_errors")),
        (range(1000), (), range(100), ("Failed", "regressed")),
        ((), (), range(600), ("Passed", "met")),
        ((), range(20, 40), range(20), ("Passed", "met")),
    ],
    ids=["masked-drop", "no-valid-row", "drop", "no-drop", "equal-error-rates"],
)
def test_errored_baseline_rows_cannot_cause_a_pass(file, paired, failed, errored, baseline_errored, expected):
    def write_results(name, failed_ids, errored_ids):
        rows = [
            {"id": index, "passed": index not in failed_ids, "error": "timeout" * (index in errored_ids)}
            for index in range(2000)
        ]
        return file(rows, name)

    result = evaluate_gates(
        write_results("results.jsonl", failed, errored),
        write_results("baseline.jsonl", (), baseline_errored),
        regression={"paired": paired},
    )["regression"]
    assert (result.outcome, result.reason) == expected
