import pytest
from pytest import approx

from tests.support.responses import build_rows, evaluate_gates, get_outcome


@pytest.mark.parametrize(("flaky", "outcome"), [(2, "Passed"), (3, "Failed")])
def test_flaky_rate_is_pass_any_minus_pass_all(file, flaky, outcome):
    runs = [file(build_rows(passed, 20, run=run)) for run, passed in enumerate((18, 18, 18 - flaky))]
    result = evaluate_gates(runs, consistency={})["consistency"]
    assert (result.outcome, result.measured["value"], result.measured["passAny"]) == (
        outcome,
        flaky / 20,
        0.9,
    )
    stable_count = 18 - flaky
    assert result.measured["passHatK"] == approx(
        [(stable_count + flaky * share) / 20 for share in (2 / 3, 1 / 3, 0)]
    )


def test_message_names_examples_with_too_few_runs(file):
    result = evaluate_gates(
        [file(build_rows(20, 20)), file(build_rows(20, 20)[::-1]), file(build_rows(19, 19))], consistency={}
    )["consistency"]
    assert get_outcome(result) == ("Inconclusive", "too_few_runs")
    assert "(such as 19); add 1 run" in result.message


def test_cached_rows_are_not_runs(file):
    table = (
        build_rows(5, 5, run=1) + build_rows(5, 5, run=2, cached=True) + build_rows(5, 5, run=3, cached=False)
    )
    assert evaluate_gates(file(table), consistency={})["consistency"].measured["missingRuns"] == 5
