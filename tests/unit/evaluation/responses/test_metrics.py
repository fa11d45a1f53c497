import numpy as np
import pytest
from pytest import approx
from scipy.stats import bootstrap
from sklearn import metrics

from releasegate.errors import InputError
from tests.support.responses import build_rows, evaluate_gates, get_outcome


def build_predictions(labels, predicted):
    return [
        {"id": index, "label": label, "prediction": prediction}
        for index, (label, prediction) in enumerate(zip(labels, predicted, strict=True))
    ]


def evaluate_metric(results, baseline=None, **settings):
    return evaluate_gates(results, baseline, metrics=[settings])[settings["metric"]]


def test_metrics_match_scikit_learn(file):
    generator = np.random.default_rng(0)
    classes, predicted_classes = generator.integers(4, size=200), generator.integers(5, size=200)
    scores = (classes % 2 * 0.3 + generator.random(200)).round(1)
    scenarios = [
        (
            {"metric": "macroF1", "min": 0},
            classes,
            predicted_classes,
            metrics.f1_score(classes, predicted_classes, average="macro"),
        ),
        ({"metric": "rocAuc", "min": 0}, classes % 2, scores, metrics.roc_auc_score(classes % 2, scores)),
        (
            {"metric": "rocAuc", "min": 0, "positive": "3"},
            classes,
            scores,
            metrics.roc_auc_score(classes == 3, scores),
        ),
        ({"metric": "mae", "max": 9}, classes, scores, metrics.mean_absolute_error(classes, scores)),
        ({"metric": "rmse", "max": 9}, classes, scores, metrics.root_mean_squared_error(classes, scores)),
    ]
    for settings, labels, predicted, expected in scenarios:
        result = evaluate_metric(file(build_predictions(labels, predicted)), **settings)
        assert (result.outcome, result.measured["value"]) == ("Passed", approx(expected, rel=1e-10))
        assert result.measured["lower"] < expected < result.measured["upper"]


def test_paired_bootstrap_matches_scipy(file):
    generator = np.random.default_rng(0)
    baseline_errors, noise = generator.uniform(2, 9, 400), generator.normal(0, 0.3, 400)
    candidate_errors = baseline_errors + noise - noise.mean()
    candidate_file, baseline_file = (
        file(build_predictions(np.zeros(400), errors)) for errors in (candidate_errors, baseline_errors)
    )
    result = evaluate_metric(candidate_file, baseline_file, metric="mae", tolerance=0.1)
    expected = bootstrap(
        [abs(candidate_errors) - abs(baseline_errors)], np.mean, method="percentile", rng=generator
    ).confidence_interval
    assert (result.measured["difference"]["lower"], result.measured["difference"]["upper"]) == approx(
        expected, abs=0.003
    )
    assert result.outcome == "Passed"
    narrow = evaluate_metric(candidate_file, baseline_file, metric="mae", tolerance=0.001)
    assert (narrow.outcome, narrow.measured["requiredExamples"] > 400) == ("Inconclusive", True)
    assert (
        evaluate_metric(
            file(build_predictions(np.zeros(400), baseline_errors * 1.2)),
            baseline_file,
            metric="mae",
            tolerance=0.1,
        ).outcome
        == "Failed"
    )
    slightly_worse = file(build_predictions(np.zeros(400), baseline_errors + 0.01))
    for fail_on, outcome in (("anyDrop", "Failed"), ("beyondTolerance", "Passed")):
        assert (
            evaluate_metric(
                slightly_worse, baseline_file, metric="mae", tolerance=0.1, failOn=fail_on
            ).outcome
            == outcome
        )
    assert evaluate_metric(candidate_file, metric="mae", tolerance=0.1).outcome == "Skipped"
    assert evaluate_metric(candidate_file, metric="mae", tolerance=0.1, max=1).outcome == "Failed"


def test_missing_prediction_never_improves_a_metric(file):
    labels = [0, 1] * 50
    table = file(build_predictions(labels, labels[:80] + [None] * 20))
    assert evaluate_metric(table, metric="macroF1", min=0).measured["value"] == approx(2 * 40 / (50 + 40))
    assert evaluate_metric(table, metric="rocAuc", min=0).measured["value"] == approx(0.8 * 0.8)
    assert get_outcome(evaluate_metric(table, metric="mae", max=9)) == ("Inconclusive", "cannot_compute")
    trimmed, complete = (
        file(build_predictions(labels[:80], labels[:80])),
        file(build_predictions(labels, labels)),
    )
    assert get_outcome(evaluate_metric(trimmed, complete, metric="macroF1", tolerance=0.05)) == (
        "Failed",
        "regressed",
    )


def test_small_sample_without_disagreements_is_inconclusive(file):
    table = file(build_predictions([0, 1] * 15, [0, 1] * 15))
    result = evaluate_metric(table, table, metric="macroF1", tolerance=0.05)
    assert (result.outcome, result.measured["requiredExamples"]) == ("Inconclusive", 73)


def test_missing_id_lowers_a_metric_or_makes_it_undefined(file):
    table = build_predictions([0, 1] * 15, [0, 1] * 15)
    gate, results = [{"metric": "macroF1", "min": 1}], file(table[:-1])
    assert evaluate_gates(results, dataset=file(table), metrics=gate)["macroF1"].outcome == "Failed"
    assert (
        evaluate_gates(results, dataset=file(build_rows(0, 30)), metrics=gate)["macroF1"].reason
        == "cannot_compute"
    )


def test_roc_auc_of_one_class_is_undefined(file):
    assert (
        evaluate_metric(file(build_predictions([1] * 30, [0.9] * 30)), metric="rocAuc", min=0).reason
        == "cannot_compute"
    )


@pytest.mark.parametrize(
    "settings", [{"metric": "mae"}, {"metric": "mae", "min": 0.1}, {"metric": "rocAuc", "max": 1}]
)
def test_metric_without_a_valid_bound_is_rejected(settings):
    with pytest.raises(InputError, match=r"gates\.metrics\[0\]"):
        evaluate_gates(metrics=[settings])
