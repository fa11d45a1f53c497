"""Loosened thresholds, degenerate thresholds and their calibration records."""

import numpy as np
import pytest
import yaml

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.errors import InputError
from releasegate.release.policy import build_effective_policy, list_loosened_thresholds
from tests.support.clustering import IDS, LABELS, build_spec, evaluate_artifact, generate_blobs

RECORD = {
    "measuredAt": "2026-03-01T00:00:00Z",
    "artifact": "0" * 64,
    "records": 200,
    "dimensions": 24,
    "scores": {"holdout": {"partition": 0.9, "shuffled": 0.01}},
}


def test_only_loosened_thresholds_are_listed():
    gates = {"silhouette": {"min": 0}, "holdout": {"min": 1}, "churn": {"sharedOnly": True}}
    loosened = list_loosened_thresholds(build_effective_policy(EvalConfigSpec.parse(build_spec(gates=gates))))
    assert [(item["gate"], item["setting"]) for item in loosened] == [
        ("silhouette", "min"),
        ("churn", "sharedOnly"),
    ]


@pytest.mark.parametrize(
    ("gate", "setting", "degenerate", "allowed"),
    [
        ("silhouette", "min", -0.47, -0.46),
        ("holdout", "min", 0.03, 0.031),
        ("coverage", "min", 0, 0.01),
        ("coverage", "minCluster", 1, 2),
        ("degeneracy", "maxShare", 1, 0.99),
        ("degeneracy", "maxLoopRatio", 1, 0.99),
        ("golden", "min", 0, 0.01),
        ("identityPreservation", "min", 0, 0.01),
        ("incumbentAgreement", "min", 0, 0.01),
    ],
)
def test_a_degenerate_threshold_is_refused_without_a_record(gate, setting, degenerate, allowed):
    EvalConfigSpec.parse(build_spec(gates={gate: {setting: allowed}}))
    with pytest.raises(InputError, match=f"gates.{gate}.{setting} is .* `releasegate calibrate`"):
        EvalConfigSpec.parse(build_spec(gates={gate: {setting: degenerate}}))
    policy = build_effective_policy(
        EvalConfigSpec.parse(build_spec(gates={gate: {setting: degenerate}}, calibration=RECORD))
    )
    assert EvalConfigSpec.parse(policy.to_json()) == policy


def test_threshold_at_the_calibrated_shuffled_score_is_rejected():
    with pytest.raises(InputError, match=r"has shuffled at 0\.01"):
        EvalConfigSpec.parse(build_spec(gates={"holdout": {"min": 0.01}}, calibration=RECORD))


@pytest.mark.parametrize(
    ("change", "fresh"),
    [
        ({}, True),
        ({"measuredAt": "2025-12-10T00:00:00Z"}, True),
        ({"measuredAt": "2025-12-09T23:59:59Z"}, False),
        ({"measuredAt": "2030-01-01T00:00:00Z"}, False),
        ({"records": 401}, False),
        ({"records": 99}, False),
        ({"dimensions": 25}, False),
        ({"embeddingModel": "other"}, False),
    ],
)
def test_stale_calibration_blocks_only_degenerate_thresholds(factory, change, fresh):
    manifest, record = factory.pack_artifact(), RECORD | change
    result = evaluate_artifact(manifest, gates={"coverage": {"minCluster": 1}}, calibration=record)
    assert (result.coverage.reason, result.verdict) == (
        ("met", "Passed") if fresh else ("stale_calibration", "Inconclusive")
    )
    assert evaluate_artifact(manifest, calibration=record).verdict == "Passed"


def test_loosened_floor_that_a_shuffled_copy_meets_is_inconclusive(factory):
    vectors, labels = generate_blobs(600, 3)
    shuffled = factory.pack_artifact(np.random.default_rng(0).permutation(labels), vectors)
    result = evaluate_artifact(shuffled, gates={"silhouette": {"min": -0.3}, "holdout": {"min": 0.1}})
    assert result.silhouette.reason == result.holdout.reason == "floor_too_low"
    assert result.verdict == "Inconclusive"
    result = evaluate_artifact(
        factory.pack_artifact(labels, vectors), gates={"silhouette": {"min": 0.1}, "holdout": {"min": 0.5}}
    )
    assert result.verdict == "Passed" and result.holdout.measured["shuffled"] < 0.5


def test_calibrate_prints_yaml_whose_floors_pass_the_partition_and_fail_a_shuffled_one(factory, cli):
    vectors, golden = generate_blobs(noise=1)[0], factory.write_table(id=IDS, label=LABELS)
    good = factory.pack_artifact(vectors=vectors, second=LABELS)
    fields = yaml.safe_load(cli("calibrate", good.parent, "--golden", golden).stdout)["spec"]
    assert list(fields["gates"]) == ["silhouette", "holdout", "golden", "crosscheck", "margin"]
    passed = evaluate_artifact(good, golden=golden, **fields)
    shuffled = factory.pack_artifact(np.random.default_rng(5).permutation(LABELS), vectors, second=LABELS)
    failed = evaluate_artifact(shuffled, golden=golden, **fields)
    for name, scores in fields["calibration"]["scores"].items():
        assert scores["shuffled"] < fields["gates"][name]["min"] < scores["partition"]
        assert getattr(passed, name).measured["value"] == pytest.approx(scores["partition"], abs=1e-4)
        assert getattr(passed, name).passed and not getattr(failed, name).passed


def test_calibrate_prints_no_record_for_a_shuffled_partition(factory, cli):
    process = cli("calibrate", factory.pack_artifact(np.random.default_rng(5).permutation(LABELS)))
    assert (
        process.returncode == 1 and yaml.safe_load(process.stdout) is None and "no better" in process.stderr
    )


def test_encryption_key_is_a_secret_reference_and_clustering_fields_need_the_suite():
    [variable] = EvalConfigSpec.parse(build_spec(encryptionKey={"name": "keys"})).build_job_env()
    assert variable == {
        "name": "RELEASEGATE_ARTIFACT_KEY",
        "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}},
    }
    with pytest.raises(InputError, match="golden is read only with `suite: clustering`"):
        EvalConfigSpec.parse(build_spec(suite="responses", riskClass="C0", golden={"uri": "g.csv"}))
