import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm, t
from statsmodels.api import OLS

from releasegate.errors import InputError
from tests.support.responses import build_rows, evaluate_gates, get_outcome

GROUPED = {"group": "document"}


def build_grouped_rows(passed, total=500, group_size=20):
    return [row | {"document": int(row["id"]) // group_size} for row in build_rows(passed, total)]


@pytest.mark.parametrize("source", ["results", "dataset"])
def test_design_effect_matches_the_cluster_robust_variance(file, source):
    rows = build_grouped_rows(445)
    options = {"dataset": file(rows)} if source == "dataset" else {}
    results = file(build_rows(445, 500) if options else rows)
    gates = evaluate_gates(
        results, file(build_rows(450, 500)), results_spec=GROUPED, regression={}, **options
    )
    passed = np.arange(500) < 445
    for name, values in (("passRate", 1.0 * passed), ("regression", 1.0 * passed - (np.arange(500) < 450))):
        model = OLS(values, np.ones(500))
        clustered = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(500) // 20}).bse[0]
        expected = (clustered / model.fit(cov_type="HC0").bse[0] * t.ppf(0.975, 24) / norm.ppf(0.975)) ** 2
        assert gates[name].measured["designEffect"] == approx(expected, rel=1e-4)
        assert get_outcome(gates[name]) == ("Inconclusive", "underpowered")
        assert gates[name].measured["requiredExamples"] > 500
    assert evaluate_gates(results)["passRate"].outcome == "Passed"


def test_fewer_than_20_groups_are_inconclusive(file):
    files = file(build_grouped_rows(500, group_size=50)), file(build_rows(499, 500))
    for result in evaluate_gates(*files, results_spec=GROUPED, regression={}).values():
        assert get_outcome(result) == ("Inconclusive", "too_few_groups")
        assert result.message.endswith("10 groups of the 20 needed; add 10 (about 500 examples)")


def test_one_lost_group_is_not_a_collapsed_slice(file):
    rows = [row | {"slice": int(row["id"]) // 100} for row in build_grouped_rows(480)]
    for spec, is_collapsed in (({}, True), (GROUPED, False)):
        gates = evaluate_gates(file(rows), file(build_rows(500, 500)), results_spec=spec, regression={})
        assert ("collapsedSlices" in gates["regression"].measured) == is_collapsed


def test_metric_bootstrap_resamples_whole_groups(file):
    def write_predictions(get_error):
        rows = [{"id": index, "document": index // 20, "label": 0} for index in range(500)]
        return file([row | {"prediction": get_error(row["document"])} for row in rows])

    files = write_predictions(lambda document: 2 * (document % 2)), write_predictions(lambda _: 1)
    metrics = [{"metric": "mae", "tolerance": 0.1}]
    assert evaluate_gates(*files, metrics=metrics)["mae"].outcome == "Passed"
    result = evaluate_gates(*files, results_spec=GROUPED, metrics=metrics)["mae"]
    assert result.outcome == "Inconclusive"
    assert result.measured["difference"]["upper"] == approx(-0.04 + t.ppf(0.975, 24) / 5, abs=0.05)


def test_absent_group_column_is_an_error(file):
    with pytest.raises(InputError, match="document"):
        evaluate_gates(file(build_rows(30, 30)), results_spec=GROUPED)
