import pytest
from pytest import approx
from statsmodels.stats.proportion import proportion_confint

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.release.policy import Floors, build_effective_policy, list_loosened_thresholds
from tests.support.responses import build_rows, count_passes, evaluate_gates, get_outcome


@pytest.mark.parametrize(
    ("passed", "total", "minimum", "outcome"),
    [
        (170, 200, 0.85, "Passed"),
        (17, 20, 0.85, "Inconclusive"),
        (16, 20, 0.85, "Failed"),
        (19, 19, 0.85, "Inconclusive"),
        (0, 20, 0, "Passed"),
        (7, 100, 0.07, "Passed"),
    ],
)
def test_the_pass_rate_is_compared_as_a_fraction(file, passed, total, minimum, outcome):
    result = evaluate_gates(file(build_rows(passed, total)), passRate={"min": minimum})["passRate"]
    assert result.outcome == outcome
    wilson = proportion_confint(passed, total, method="wilson")
    assert (result.measured["lower"], result.measured["upper"]) == approx(wilson, abs=1e-12)


def test_example_pass_rate_is_the_mean_of_its_runs(file):
    table = [{"id": "many", "run": run, "passed": True} for run in range(9)] + build_rows(0, 1, run=0)
    assert count_passes(file(table)) == (1, 2)


def test_value_near_the_threshold_is_not_rounded_to_it(file):
    assert "0.84998 over" in evaluate_gates(file(build_rows(42_499, 50_000)))["passRate"].message


@pytest.mark.parametrize("margin", [None, 0, 0.1])
@pytest.mark.parametrize(
    ("passed", "total"), [(18, 20), (19, 20), (22, 24), (86, 100), (87, 100), (900, 1000)]
)
def test_pass_requires_the_one_sided_wilson_limit_within_the_margin(file, passed, total, margin):
    lower, _ = proportion_confint(passed, total, alpha=0.1, method="wilson")
    is_sufficient = lower >= 0.85 - (0.05 if margin is None else margin)
    result = evaluate_gates(file(build_rows(passed, total)), passRate={"margin": margin})["passRate"]
    assert get_outcome(result) == (("Passed", "met") if is_sufficient else ("Inconclusive", "underpowered"))


def test_underpowered_result_reports_the_examples_to_add(file):
    result = evaluate_gates(file(build_rows(18, 20)))["passRate"]
    # The size of a one-sample test of 0.9 against 0.8, one-sided at 5% with 80% power (Fleiss 2003).
    assert result.measured["requiredExamples"] == 83
    assert result.message.endswith("a true value under 0.8; about 83 examples are required; add 63")


def build_policy(floor=None, **settings):
    spec = {"riskClass": "C0", "target": {"modelFields": ["image"]}, "gates": {"passRate": settings}}
    return build_effective_policy(EvalConfigSpec.parse(spec), Floors.parse({"gates": {"passRate": floor}}))


@pytest.mark.parametrize(
    ("margin", "floor", "expected"), [(None, 0.2, 0.05), (None, 0.01, 0.01), (0.5, 0.2, 0.2)]
)
def test_margin_floor_only_tightens(margin, floor, expected):
    assert build_policy({"margin": floor}, margin=margin).gates.pass_rate.effective_margin == expected


def test_margin_above_the_default_is_listed_as_loosened():
    assert [entry["setting"] for entry in list_loosened_thresholds(build_policy(margin=0.1))] == ["margin"]
    assert list_loosened_thresholds(build_policy(margin=0.01)) == []
    assert "margin" not in build_policy().gates.pass_rate.to_json()
