"""Error messages and hints for common mistakes in results."""

import pytest

from releasegate.errors import InputError
from tests.support.responses import build_rows, evaluate_gates, get_outcome


def test_disjoint_ids_are_inconclusive_instead_of_a_regression(file):
    def write_table(prefix):
        return file(build_rows(0, 30, prefix, label=1, prediction=1))

    result = evaluate_gates(
        write_table("task/"), write_table(""), regression={}, metrics=[{"metric": "mae", "tolerance": 1}]
    )
    for gate in ("regression", "mae"):
        assert get_outcome(result[gate]) == ("Inconclusive", "nothing_to_compare")
        assert "first ids are task/0 and 0" in result[gate].message


@pytest.mark.parametrize(("prediction", "has_hint"), [(1.25, True), (2, False), ("cat", False)])
def test_within_hint_is_shown_only_for_fractional_predictions(file, prediction, has_hint):
    result = evaluate_gates(file(build_rows(0, 30, label=1, prediction=prediction)))["passRate"]
    assert (result.outcome, "results.within" in result.message) == ("Failed", has_hint)


def test_slice_with_two_spellings_is_rejected(file):
    table = file(build_rows(20, 20, "a", slice="billing") + build_rows(0, 3, "b", slice="Billing"))
    with pytest.raises(InputError, match="row 22: the slice 'Billing' is 'billing' in an earlier row"):
        evaluate_gates(table, worstSlice={"poolSmall": True})
    classes = file("id,label,prediction\n1,a,a\n2,A,a\n")
    result = evaluate_gates(classes, results_spec={"slice": "label"}, worstSlice={"minExamples": 1})[
        "worstSlice"
    ]
    assert (result.measured["slice"], result.measured["value"]) == ("A", 0)


@pytest.mark.parametrize(
    ("metric", "message"), [("mae", "bounded by max, not by min"), ("macroF1", "min must be from 0 to 1")]
)
def test_invalid_metric_bound_error_names_the_cause(metric, message):
    with pytest.raises(InputError, match=message):
        evaluate_gates(metrics=[{"metric": metric, "min": 80}])
