"""The inputs that determine a request id, and what a record keeps of them."""

import hashlib
import json

import pytest

from releasegate.errors import InputError
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.evaluation_inputs import build_evaluation_ref
from tests.support.release import EMPTY, MODELS, build_evaluation, build_file_ref, build_inputs, build_policy

C2 = build_policy(riskClass="C2")
WITH_INCUMBENT = EMPTY.replace(
    incumbent="x", incumbent_evaluation=build_evaluation_ref(wrap_unsigned(build_evaluation()))
)


def compute_sha256(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


SUBMISSION = {
    "evalConfig": "bot",
    "deployment": "bot",
    "model": compute_sha256({"image": f"sha256:{'a' * 64}"}),
    "evidence": {"results": build_file_ref("1", "")},
    "attempt": 1,
}


def test_request_id_changes_across_releases_only_through_semantics(monkeypatch):
    """A change evaluates every waiting candidate again. Release 0.1.0 has semantics 1."""
    policy = {
        "suite": "responses",
        "riskClass": "C0",
        "target": {"modelFields": ["image"], "allowMutableTags": False},
        "results": {"format": "table", "scoredBy": "deterministic"},
        "gates": {"passRate": {"severity": "Required", "min": 0.85, "minExamples": 20}},
    }
    baseline_inputs = {"baseline": [], "measured": [], "incumbent": None}
    parts = ["team", compute_sha256(SUBMISSION), compute_sha256(["bot", policy]), baseline_inputs]
    assert build_inputs().request_id == compute_sha256([2, *parts])
    monkeypatch.setattr("releasegate.release.evaluation_inputs.SEMANTICS", 1)
    assert build_inputs().request_id == compute_sha256([1, *parts])


def test_stored_candidate_with_a_string_reuse_evidence_keeps_its_submission_id():
    """Otherwise a candidate that release 0.1.0 promoted would no longer match its receipt."""
    inputs = build_inputs(reuseEvidence="the same weights")
    assert inputs.submission_id == compute_sha256(SUBMISSION | {"reuseEvidence": "the same weights"})


@pytest.mark.parametrize(
    "inputs",
    [
        build_inputs(letter="b"),
        build_inputs(attempt=2),
        build_inputs(deployment="other"),
        build_inputs(evidence={"results": build_file_ref("2")}),
        build_inputs(ledger=EMPTY.replace(namespace="other")),
        build_inputs(build_policy(gates={"passRate": {"min": 0.9}})),
        build_inputs(build_policy(results={"score": "other"})),
        build_inputs(build_policy(dataset=build_file_ref("3"))),
    ],
)
def test_inputs_that_affect_the_verdict_change_the_request_id(inputs):
    assert inputs.request_id != build_inputs().request_id


@pytest.mark.parametrize(
    "inputs",
    [
        build_inputs(evidence={"results": build_file_ref("1", "pvc://moved/results.csv")}),
        build_inputs(build_policy(jobTemplate={"timeoutSeconds": 5})),
        build_inputs(build_policy(gates={"passRate": {"min": 0.85}})),
        build_inputs(ledger=WITH_INCUMBENT),
    ],
)
def test_other_inputs_do_not_change_the_request_id(inputs):
    assert inputs.request_id == build_inputs().request_id


def test_baseline_precedence_is_policy_then_incumbent_then_candidate():
    def get_baseline(policy, ledger):
        inputs = build_inputs(
            policy, ledger, evidence={"results": build_file_ref("2"), "baseline": build_file_ref("3")}
        )
        return [ref.sha256[0] for ref in inputs.build_request().baseline]

    assert get_baseline(build_policy(riskClass="C2", baseline=build_file_ref("4")), WITH_INCUMBENT) == ["4"]
    assert get_baseline(C2, WITH_INCUMBENT) == ["1"]
    assert get_baseline(C2, EMPTY) == ["3"]
    assert build_inputs(C2, WITH_INCUMBENT).request_id != build_inputs(C2).request_id


def test_candidate_can_override_the_uri_of_the_incumbent_evidence():
    inputs = build_inputs(
        C2,
        WITH_INCUMBENT,
        evidence={"results": build_file_ref("2"), "baseline": build_file_ref("1", "s3://moved/old.csv")},
    )
    assert [ref.uri for ref in inputs.build_request().baseline] == ["s3://moved/old.csv"]


@pytest.mark.parametrize(
    ("uri", "sealed"),
    [
        ("https://b.example.com/r.csv?X-Amz-Date=1&X-Amz-Signature=a-secret", "https://b.example.com/r.csv"),
        ("https://b.example.com/r.csv?sv=1&sig=a-secret", "https://b.example.com/r.csv"),
        (
            "https://user:a-secret@b.example.com/r@1.csv?download=true",
            "https://b.example.com/r@1.csv?download=true",
        ),
    ],
)
def test_uri_is_sealed_without_credentials(uri, sealed):
    policy = build_policy(riskClass="C2", dataset=build_file_ref("3", uri))
    record = build_evaluation(
        build_inputs(
            policy, evidence={"results": build_file_ref("1", uri), "baseline": build_file_ref("2", uri)}
        )
    )
    assert "a-secret" not in json.dumps(record.to_json()) and record.evidence.results.uri == sealed


def test_job_template_credentials_are_not_sealed():
    policy = build_policy(jobTemplate={"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "a-secret"}]})
    assert "a-secret" not in json.dumps(build_evaluation(build_inputs(policy)).to_json())


def test_sealed_policy_omits_only_the_job_template():
    assert build_evaluation().policy.keys() == {"suite", "riskClass", "target", "results", "gates"}


def test_incumbent_id_is_an_input_only_if_its_results_are_collected():
    collect = {
        "dataset": build_file_ref("3"),
        "collect": {"storage": "s3://evals/collected", "endpoint": {"api": "chat"}},
    }
    collect["results"] = {"scorers": [{"type": "exact"}]}
    policies = [
        build_policy(riskClass="C2", **collect),
        build_policy(riskClass="C2", baseline=build_file_ref("4"), **collect),
        build_policy(**collect),
        C2,
    ]
    assert [policy.get_baseline_inputs(WITH_INCUMBENT)["incumbent"] for policy in policies] == [
        "x",
        None,
        None,
        None,
    ]


def test_retrain_requires_only_the_gates_measured_for_the_incumbent():
    record = build_evaluation(build_inputs(build_policy(gates={"humanSignoff": {}})))
    assert build_evaluation_ref(wrap_unsigned(record)).measured == ["passRate"]
    clustering = build_policy(suite="clustering")
    assert [clustering.get_incumbent_gates(ledger) for ledger in (EMPTY, WITH_INCUMBENT)] == [
        [],
        ["passRate"],
    ]


def test_evidence_belongs_to_the_first_model_sealed_without_reuse_evidence():
    reuse = {"reason": "the same weights", "model": MODELS["b"].id}
    reused = wrap_unsigned(build_evaluation(build_inputs(letter="b", reuseEvidence=reuse)))
    assert reused.record.reuse_evidence == "the same weights"
    sealed = [[reused, wrap_unsigned(build_evaluation())]]
    build_inputs().check_evidence_ownership(sealed)
    build_inputs(letter="b", reuseEvidence=reuse).check_evidence_ownership(sealed)
    for letter, invalid_reuse in [("b", None), ("b", "the same weights"), ("c", reuse)]:
        with pytest.raises(InputError, match=f"sealed for another model.*model: {MODELS[letter].id}"):
            build_inputs(letter=letter, reuseEvidence=invalid_reuse).check_evidence_ownership(sealed)
