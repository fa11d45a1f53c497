"""How the columns of a results table are interpreted as ids, scores and errors."""

import math
import random
from fractions import Fraction

import polars as pl
import pytest

from releasegate.errors import InputError
from releasegate.tables.columns import ColumnParser
from tests.support.responses import build_rows, count_passes, evaluate_gates, get_outcome


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl", "r.json"])
def test_errored_rows_count_in_the_denominator(file, name):
    table = build_rows(40, 45) + build_rows(5, 5, "e", error="timed out")
    assert evaluate_gates(file(table, name))["passRate"].measured["value"] == 0.8
    mostly_errors = build_rows(1, 1) + [{"id": f"e{index}", "error": "500"} for index in range(199)]
    assert count_passes(file(mostly_errors, name)) == (1, 200)


def test_unscored_runs_count_in_their_example_score(file):
    runs = [{"id": 1, "run": run, "passed": None if run else True} for run in range(200)]
    assert count_passes(file(runs, "r.jsonl")) == (0.005, 1)


@pytest.mark.parametrize("missing_score", [float("nan"), "NaN", "nan", None, "", "n/a"])
@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
def test_missing_score_fails_with_a_threshold_of_0(file, missing_score, name):
    assert count_passes(
        file([{"id": 1, "score": 0}, {"id": 2, "score": missing_score}], name), results_spec={"passAt": 0}
    ) == (
        1,
        2,
    )


@pytest.mark.parametrize("threshold", [float("nan"), "NaN", float("inf"), "1e999", -0.1, 1.1, False])
def test_threshold_that_is_not_a_proportion_is_rejected(file, threshold):
    with pytest.raises(InputError, match=r"gates\.passRate\.min"):
        evaluate_gates(file(build_rows(20, 20)), passRate={"min": threshold})
    with pytest.raises(InputError, match=r"results\b.*passAt"):
        evaluate_gates(file(build_rows(20, 20)), results_spec={"passAt": threshold})


def test_false_or_null_error_value_is_not_an_error(file):
    table = [
        {"id": index, "passed": 1, "error": value} for index, value in enumerate([False, None, "", "None", 0])
    ]
    assert count_passes(file(table, "r.jsonl")) == (5, 5)


def test_ids_compare_as_text_and_keep_leading_zeros(file):
    candidate = file(
        '{"id":7,"passed":1}\n{"id":"007","passed":0}\n{"id":12345678901234567891,"passed":1}\n', "r"
    )
    actual = evaluate_gates(candidate, file("id,passed\n007,1\n7,1\n12345678901234567891,1\n"), regression={})
    assert (actual["regression"].measured["missing"], actual["regression"].measured["regressedIds"]) == (
        0,
        ["007"],
    )


def test_ids_and_labels_are_unicode_normalized(file):
    results = [{"id": " cafe\u0301\u00a01", "label": "not\u00a0spam", "prediction": "not spam "}]
    assert count_passes(file(results, "r.jsonl"), dataset=file([{"id": "caf\u00e9 1"}])) == (1, 1)


def test_example_count_does_not_include_repeated_runs(file):
    for results in (
        file(build_rows(10, 10, run=1) + build_rows(10, 10, run=2)),
        [file(build_rows(10, 10)), file(build_rows(10, 10))],
    ):
        actual = evaluate_gates(results)["passRate"]
        assert (get_outcome(actual), actual.measured["examples"]) == (
            ("Inconclusive", "too_few_examples"),
            10,
        )


def test_policy_selects_the_columns_and_the_rows(file):
    table = [
        {"key": key, "m": {"f1": f1}, "passed": True, "split": split}
        for key, f1, split in [(1, 0.9, "test"), (2, 0.6, "test"), (3, 0.9, "train")]
    ]
    results_spec = {"id": "key", "score": "m.f1", "passAt": 0.9, "where": {"split": "test"}}
    assert count_passes(file(table, "r.jsonl"), results_spec=results_spec) == (1, 2)
    with pytest.raises(InputError, match=r"no row has split = 'dev'.*'test', 'train'"):
        evaluate_gates(file(table, "r.jsonl"), results_spec=results_spec | {"where": {"split": "dev"}})


def test_pass_threshold_overrides_the_passed_column(file):
    assert count_passes(file("id,passed,score\na,1,0.2\nb,1,0.8\n"), results_spec={"passAt": 0.7}) == (1, 2)


def test_labels_and_predictions_override_the_passed_column_and_define_slices(file):
    table = file("id,label,prediction,passed\na,1,1.0,1\nb,1,2,1\nc,2,2,1\nd,2,,1\n")
    actual = evaluate_gates(table, worstSlice={})["worstSlice"].measured["slices"]
    assert [(entry["slice"], entry["passed"], entry["total"]) for entry in actual] == [
        ("1", 1, 2),
        ("2", 1, 2),
    ]


def test_prediction_exactly_at_the_tolerance_passes(file):
    assert count_passes(
        file("id,label,prediction\na,1.0,1.1\nb,1.0,1.1000001\nc,1,nan\n"), results_spec={"within": 0.1}
    ) == (1, 3)


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
def test_scorers_ignore_the_passed_column_and_use_the_dataset_answers(file, name):
    table = file(
        [{"id": index, "output": text, "expected": text, "passed": 0} for index, text in enumerate("ab")],
        name,
    )
    results_spec = {"scorers": [{"type": "exact"}]}
    dataset = file([{"id": 0, "Expected": ["x", "a"]}, {"id": 1, "Expected": "y"}], "dataset.jsonl")
    assert (
        count_passes(table, results_spec=results_spec),
        count_passes(table, results_spec=results_spec, dataset=dataset),
    ) == (
        (2, 2),
        (1, 2),
    )


@pytest.mark.parametrize("max_digits", [2, 18])
def test_sum_of_costs_matches_rational_arithmetic(max_digits):
    rng = random.Random(max_digits)
    texts = [
        f"{rng.randrange(1, 10**max_digits)}.{rng.randrange(10**12):012}"[: rng.randint(1, 31)]
        for _ in range(2000)
    ]
    expected = sum(math.floor(Fraction(text) * 10**9 + Fraction(1, 2)) for text in texts)
    parser = ColumnParser(pl.DataFrame({"cost": [*texts, "1e-12", "0,5", "n/a", None]}), ["r.csv"])
    assert parser.sum_nano_units("cost") == (expected + 1 + 500_000_000, 2)
