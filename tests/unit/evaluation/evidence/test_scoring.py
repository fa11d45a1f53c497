"""Scores on any scale, and labels in any spelling."""

import random

import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from releasegate.errors import InputError
from releasegate.tables.missing_values import is_missing_text, replace_missing_with_null
from tests.support.responses import count_passes, evaluate_gates

MISSING_VALUES = ["NA", "nan", "NaN", "NULL", "None", "<NA>", "#N/A", "#DIV/0!", "\\N", " n/a "]


def build_score_rows(scores):
    return [{"id": index, "score": score} for index, score in enumerate(scores)]


def build_label_rows(pairs):
    return [{"id": index, "label": label, "prediction": value} for index, (label, value) in enumerate(pairs)]


@pytest.mark.parametrize(
    ("spec", "scores", "expected"),
    [
        ({}, [0.9999999999, 0.99999994, 1.0000001, 0.9999, -1e-12], 3),
        ({"passAt": 0.7}, [0.699999988, 0.6999], 1),
        ({"range": [1, 5]}, [5, 4, 1], 1),
        ({"range": [1, 5], "passAt": 4}, [5, 4, 3, "NaN"], 2),
        ({"range": [-1, 1], "passAt": 0}, [1 + 2e-16, 0, -1], 2),
        ({"range": [0, 10**7]}, [10**7, 10**7 - 1], 1),
        ({"higherIsBetter": False}, [0, 1e-10, 0.1, True, False], 3),
        ({"higherIsBetter": False, "passAt": 0.2}, [0.2, 0.21, ""], 1),
        ({"range": [1, 5], "aggregate": "mean"}, [5, 4, 1, ""], 1.75),
        ({"range": [0, 10], "higherIsBetter": False, "aggregate": "mean"}, [0, 2, ""], 1.8),
    ],
)
def test_range_direction_and_threshold_decide_what_passes(file, spec, scores, expected):
    assert count_passes(file(build_score_rows(scores)), results_spec=spec) == (expected, len(scores))


@pytest.mark.parametrize(
    ("spec", "score", "message"),
    [
        ({}, 1.001, "row 2: the score '1.001' is not a number from 0 to 1.*set results.range"),
        ({"range": [1, 5]}, 0, "not a number from 1 to 5"),
        ({"range": [1, 5]}, True, "not a number from 1 to 5"),
        ({"range": [5, 1]}, 1, "write the lowest score first"),
        ({"passAt": 4}, 1, r"passAt is 4, outside the range \[0, 1\]"),
        ({"within": 1, "higherIsBetter": False}, 1, "which within and scorers ignore"),
        ({"format": "junit", "rows": "cases"}, 1, "rows applies only to the format table"),
    ],
)
def test_invalid_scale_or_score_is_rejected(file, spec, score, message):
    with pytest.raises(InputError, match=message):
        evaluate_gates(file(build_score_rows([score])), results_spec=spec)


def test_direction_does_not_invert_a_passed_column(file):
    table = file("id,passed,score\n1,true,0\n2,true,0\n3,false,1\n")
    assert count_passes(table, results_spec={"higherIsBetter": False}) == (2, 3)
    with pytest.raises(InputError, match=r"results\.score"):
        evaluate_gates(file("id,passed\n1,false\n"), results_spec={"higherIsBetter": False})


@pytest.mark.parametrize(
    ("spec", "scores", "has_hint"),
    [({}, [1, 0.9], True), ({}, [1, 0], False), ({"aggregate": "mean"}, [1, 0.9], False)],
)
def test_message_names_discarded_partial_credit(file, spec, scores, has_hint):
    message = evaluate_gates(file(build_score_rows(scores)), results_spec=spec)["passRate"].message
    assert ("partial credit of 1 row is discarded" in message) == has_hint


@pytest.mark.parametrize("text", MISSING_VALUES)
def test_missing_value_is_neither_a_label_nor_a_prediction(file, text):
    with pytest.raises(InputError, match="row 3: has no label"):
        evaluate_gates(file(build_label_rows([("a", "a"), (text, text)])))
    result = evaluate_gates(
        file(build_label_rows([("a", "a"), ("a", text)])), metrics=[{"metric": "macroF1", "min": 0}]
    )
    assert (result["passRate"].measured["errored"], result["macroF1"].measured["value"]) == (1, approx(2 / 3))


def test_missing_value_tests_agree_for_text_and_columns():
    texts = [*MISSING_VALUES, None, "none", "0", "-", "inf"]
    expected = [True] * (len(MISSING_VALUES) + 1) + [False] * 4
    assert [*map(is_missing_text, texts)] == expected
    assert replace_missing_with_null(pl.Series(texts)).is_null().to_list() == expected


@pytest.mark.parametrize(
    ("label", "prediction", "is_equal"),
    [
        ("True", "1", True),
        ("0.0", "FALSE", True),
        ("1", "1.000000000000000000e+00", True),
        ("2.50", "2.5", True),
        ("-0", "0", True),
        ("[1, 0]", "[true,false]", True),
        ("[1, 0]", "[1. 0.]", True),
        ("['a', 'b']", '["a","b"]', True),
        ("True", "0", False),
        ("007", "7", False),
        ("9007199254740993", "9007199254740992", False),
        ("[1, 0]", "[0, 1]", False),
    ],
)
def test_labels_are_compared_by_value(file, label, prediction, is_equal):
    assert count_passes(file(build_label_rows([(label, prediction)]))) == (is_equal, 1)


def test_labels_that_differ_in_trailing_zeros_are_separate_classes(file):
    assert count_passes(file(build_label_rows([("1.1", "1.10"), ("1.10", "1.10"), ("1.1", "1.1")]))) == (2, 3)


def test_label_spelling_may_differ_from_the_baseline(file):
    results = file(build_label_rows([(True, 1), (False, 0)] * 40))
    baseline = file(build_label_rows([(1, 1), (0, 0)] * 40))
    result = evaluate_gates(
        results, baseline, regression={}, metrics=[{"metric": "macroF1", "tolerance": 0.05}]
    )
    assert {measurement.outcome for measurement in result.values()} == {"Passed"}


@pytest.mark.parametrize("uses_indicators", [True, False])
def test_multilabel_macro_f1_matches_scikit_learn(file, uses_indicators):
    generator = random.Random(0)
    names = [[generator.sample("abcd", generator.randrange(4)) for _ in range(50)] for _ in range(2)]
    indicators = [MultiLabelBinarizer(classes=[*"abcd"]).fit_transform(lists).tolist() for lists in names]
    rows = build_label_rows(zip(*(indicators if uses_indicators else names), strict=True))
    result = evaluate_gates(file(rows, "results.jsonl"), metrics=[{"metric": "macroF1", "min": 0}])
    assert result["macroF1"].measured["value"] == approx(f1_score(*indicators, average="macro"))
