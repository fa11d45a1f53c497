"""A bad manifest is refused when it is applied, with the field named."""

import pytest

from dev import builders
from dev.api import ApiError

IMAGE = "localhost/model@sha256:" + "1" * 64
RESULTS = {"uri": "s3://evals/v1.csv", "sha256": "2" * 64}
CONFIGS = [
    ({"gates": {"passRate": {"min": 85}}}, "gates.passRate.min"),
    ({"gates": {"passRate": {"minimum": 0.9}}}, "minimum"),
    ({"gates": {"passrate": {}}}, "passrate"),
    ({"gates": {"silhouette": {}}}, "gates.silhouette"),
    ({"riskClass": None}, "riskClass"),
    ({"riskClass": "C9"}, "riskClass"),
    ({"target": {}}, "modelFields"),
    ({"target": {"modelFields": []}}, "modelFields"),
    ({"target": {"modelFields": ["weights"]}}, "modelFields"),
    ({"dataset": {"uri": "s3://evals/golden.csv"}}, "dataset"),
]
CANDIDATES = [
    ({"results": {"uri": RESULTS["uri"]}}, "sha256"),
    ({"results": {**RESULTS, "sha256": "abc"}}, "sha256"),
    ({"results": {**RESULTS, "uri": "results.csv"}}, "uri"),
    ({"results": {**RESULTS, "sha": "abc"}}, "sha"),
    ({"results": RESULTS, "attempt": 0}, "attempt"),
    ({"results": RESULTS, "deployment": "Not A Name"}, "deployment"),
]


def get_rejection_message(ns, body):
    try:
        ns.create(body)
    except ApiError as error:
        return error.message
    raise AssertionError(f"accepted: {body['spec']}")


def test_an_invalid_eval_config_is_refused_with_the_field_named(ns):
    for spec, field in CONFIGS:
        assert field in get_rejection_message(ns, builders.build_eval_config(**spec))
    assert not ns.list("EvalConfig")


def test_an_invalid_candidate_is_refused_with_the_field_named(ns):
    for spec, field in CANDIDATES:
        assert field in get_rejection_message(ns, builders.build_candidate("v1", IMAGE, **spec))
    assert not ns.list("ModelCandidate")


def test_a_misspelt_threshold_is_not_dropped_for_a_client_that_does_not_validate(ns):
    # Helm and Flux do not request strict field validation, and a dropped threshold would loosen the policy.
    misspelt = builders.build_eval_config(gates={"passRate": {"minimum": 0.99}})
    with pytest.raises(ApiError, match="minimum"):
        ns.api.send("POST", ns.api.build_path("EvalConfig", ns.name), misspelt, fieldValidation="Ignore")


def test_a_valid_eval_config_cannot_be_edited_into_an_invalid_one(ns):
    ns.apply(builders.build_eval_config())
    with pytest.raises(ApiError, match="riskClass"):
        ns.patch("EvalConfig", "bot", {"spec": {"riskClass": None}})


def test_a_severity_that_cannot_be_lowered_gets_a_warning(ns):
    ns.apply(
        builders.build_eval_config(gates={"passRate": {"severity": "Soft"}, "latency": {"severity": "Soft"}})
    )
    assert "passRate stays Required" in ns.warnings and "latency" not in ns.warnings
