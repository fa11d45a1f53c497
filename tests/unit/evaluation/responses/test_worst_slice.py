import pytest
from scipy.stats import binom

from tests.support.responses import build_rows, evaluate_gates


def build_sliced_rows(**slices):
    return [
        row for name, (passed, total) in slices.items() for row in build_rows(passed, total, name, slice=name)
    ]


@pytest.mark.parametrize(
    ("slices", "settings", "outcome", "message"),
    [
        ({"a": (95, 100), "b": (17, 20)}, {}, "Passed", "b, has a pass rate of 0.85 over 20 examples"),
        ({"a": (20, 20)}, {}, "Passed", "a, has a pass rate of 1 over 20 examples"),
        ({"a": (95, 100), "b": (3, 5)}, {}, "Inconclusive", "b has 5 examples; add 15"),
        ({"a": (80, 100), "b": (5, 5)}, {}, "Failed", "a, has a pass rate of 0.8 over"),
        ({"a": (95, 100)}, {"slices": ["a", "b"]}, "Inconclusive", "b has 0 examples; add 20"),
        ({"a": (95, 100), "b": (10, 10), "c": (7, 10)}, {"poolSmall": True}, "Passed", "(small slices)"),
        ({"a": (95, 100), "b": (10, 10), "c": (6, 10)}, {"poolSmall": True}, "Failed", "(small slices)"),
        ({"a": (95, 100), "b": (9, 9), "c": (9, 9)}, {"poolSmall": True}, "Inconclusive", "add 2"),
        ({"b": (15, 15), "c": (15, 15)}, {"poolSmall": True, "slices": ["d"]}, "Inconclusive", "d has 0"),
        ({"a": (95, 100), "b": (0, 30)}, {"provisional": ["b"]}, "Passed", "a, has a pass rate"),
        ({"b": (30, 30)}, {"provisional": ["b"]}, "Inconclusive", "no slice can be evaluated"),
    ],
)
def test_worst_slice_determines_the_outcome(file, slices, settings, outcome, message):
    result = evaluate_gates(file(build_sliced_rows(**slices)), worstSlice=settings)["worstSlice"]
    assert result.outcome == outcome
    assert message in result.message
    assert (result.reason == "cannot_certify") == (outcome == "Inconclusive")


def test_rows_without_a_slice_form_their_own_slice(file):
    assert evaluate_gates(file(build_rows(30, 30)), worstSlice={})["worstSlice"].reason == "cannot_certify"
    result = evaluate_gates(file(build_sliced_rows(a=(100, 100)) + build_rows(0, 20)), worstSlice={})[
        "worstSlice"
    ]
    assert (result.outcome, result.measured["slice"]) == ("Failed", "(no slice)")


def test_slice_size_counts_examples_not_runs(file):
    runs = [file(build_sliced_rows(a=(10, 10))) for _ in range(3)]
    assert "a has 10 examples" in evaluate_gates(runs, worstSlice={})["worstSlice"].message


@pytest.mark.parametrize(("passed", "is_noise"), [(33, True), (28, True), (27, False)])
def test_message_says_when_a_shortfall_may_be_noise(file, passed, is_noise):
    assert (binom.cdf(passed, 40, 0.85) > 0.05 / 10) == is_noise
    slices = dict.fromkeys("abcdefghi", (38, 40)) | {"j": (passed, 40)}
    result = evaluate_gates(file(build_sliced_rows(**slices)), worstSlice={})["worstSlice"]
    assert result.outcome == "Failed"
    assert ("may be sampling noise" in result.message) == is_noise
    assert ("more examples of that slice" in result.message) == is_noise
