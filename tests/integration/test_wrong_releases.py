"""Sequences of ordinary actions after which a model must stay held."""

import json

import pytest

from dev.builders import build_candidate, build_deployment, build_eval_config
from dev.namespace import get_condition
from tests.integration.scenarios import (
    CANARY,
    V1,
    V2,
    V3,
    adopt_prompt,
    apply_and_settle,
    assert_denied,
    assert_v2_held,
    build_decision,
    build_prompt,
    get_status,
    hold_v2,
    list_history,
    list_ready_pods,
    promote_prompt,
    run_successfully,
    set_model_fields,
)


@pytest.mark.parametrize("remedy", ["attempt", "override"])
def test_failed_plan_stands_until_a_new_attempt_or_an_override(operator, ns, remedy):
    hold_v2(operator, ns, canary=CANARY)
    ns.submit("v2", V2)
    operator.finish_plan(ns, "Failed")
    apply_and_settle(operator, ns, build_eval_config())
    assert_v2_held(ns)
    ns.submit("v2", V2, passed=99)
    operator.settle(ns)
    assert_v2_held(ns)
    assert "raise spec.attempt to 2" in get_status(ns, "v2")["message"]
    if remedy == "attempt":
        ns.submit("v2", V2, passed=99, attempt=2)
        operator.settle(ns)
    else:
        run_successfully(operator, ns, "override", "v2", "--reason=reviewed")
    assert ns.get_serving_images() == {V2}


def test_rejection_survives_the_revert_of_an_added_model_field(operator, ns):
    v2 = build_deployment(V2, env={"MODEL": "m2"})
    ns.apply(build_eval_config())
    operator.adopt(ns, V1, env={"MODEL": "m1"})
    ns.submit("v2", V2)
    apply_and_settle(operator, ns, v2)
    set_model_fields(operator, ns, "image", "env:MODEL")
    run_successfully(operator, ns, "rollback", "bot")
    apply_and_settle(operator, ns, v2)
    set_model_fields(operator, ns, "image")
    assert_v2_held(ns)
    apply_and_settle(operator, ns, build_deployment(V2, env={"MODEL": "other"}))
    assert_v2_held(ns)


@pytest.mark.parametrize("new_fields", [["image"], ["env:MODEL"], ["env:OTHER"]])
def test_rejection_survives_dropped_model_fields(operator, ns, new_fields):
    set_model_fields(operator, ns, "image", "env:MODEL")
    operator.adopt(ns, V1, env={"MODEL": "m1", "OTHER": "o1"})
    env = {"MODEL": "m2", "OTHER": "o2"}
    ns.submit("v2", V2, model={"image": V2, "env": env})
    operator.settle(ns)
    run_successfully(operator, ns, "reject", "v2", "--reason=unlicensed")
    set_model_fields(operator, ns, *new_fields)
    apply_and_settle(operator, ns, build_deployment(V2, env=env))
    assert_v2_held(ns)
    assert get_status(ns, "v2")["phase"] == "Rejected"


def test_dropping_the_distinguishing_field_holds_only_the_rejected_value(operator, ns):
    set_model_fields(operator, ns, "image", "env:MODEL")
    operator.adopt(ns, V1, env={"MODEL": "good"})
    ns.submit("bad", V1, model={"image": V1, "env": {"MODEL": "bad"}})
    operator.settle(ns)
    run_successfully(operator, ns, "reject", "bad", "--reason=toxic")
    set_model_fields(operator, ns, "image")
    for value, is_held in [("bad", True), ("good", False), ("other", False)]:
        apply_and_settle(operator, ns, build_deployment(V1, env={"MODEL": value}))
        assert ns.is_held() == is_held
        assert [pod["containers"][0]["env"][0]["value"] for pod in list_ready_pods(ns)] == [
            "good" if is_held else value
        ]


def adopt_v1(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)


def test_failing_edit_of_the_older_candidate_governs(operator, ns):
    adopt_v1(operator, ns)
    for name, passed in [("a", 95), ("b", 96), ("a", 10)]:
        ns.submit(name, V2, passed=passed)
        operator.settle(ns)
    apply_and_settle(operator, ns, build_deployment(V2))
    assert_v2_held(ns)
    assert get_condition(ns.get("ModelCandidate", "b"), "Stalled")["reason"] == "Superseded"


def test_failed_evaluation_outlives_its_candidate_pruning_and_policy_edits(operator, ns):
    operator.restart(receipts_kept=0)
    adopt_v1(operator, ns)
    for name, passed, total in [("small", 20, 20), ("full", 10, 100)]:
        ns.submit(name, V2, passed=passed, total=total)
        operator.settle(ns)
    ns.delete("ModelCandidate", "full")
    apply_and_settle(operator, ns, build_deployment(V2))
    assert_v2_held(ns)
    apply_and_settle(operator, ns, build_eval_config(gates={"passRate": {"min": 0.8}}))
    assert_v2_held(ns)
    ns.submit("small", V2, passed=20, total=20, attempt=2)
    operator.settle(ns)
    assert ns.get_serving_images() == {V2}


def test_simultaneous_candidates_are_evaluated_oldest_first(operator, ns):
    hold_v2(operator, ns)
    ns.submit("a", V2, passed=95)
    ns.submit("b", V2, passed=10)
    operator.settle(ns, run_jobs=False)
    assert len(ns.list("Job")) == 1
    operator.settle(ns)
    assert_v2_held(ns)


def test_evidence_reuse_is_valid_for_one_model(operator, ns):
    hold_v2(operator, ns)
    results = ns.submit("bot", V1)["spec"]["evidence"]["results"]
    operator.settle(ns)
    apply_and_settle(operator, ns, build_candidate("bot", V2, results, reuseEvidence="the same weights"))
    status = get_status(ns, "bot")
    assert f"model: {status['model']}" in status["message"]
    assert_v2_held(ns)

    reuse = {"reason": "the same weights", "model": status["model"]}
    apply_and_settle(operator, ns, build_candidate("bot", V2, results, reuseEvidence=reuse))
    assert (
        "reused from another model (the same weights)" in run_successfully(operator, ns, "wait", "bot").stdout
    )
    header, row = ns.kubectl("get", "modelcandidates").stdout.splitlines()
    assert row[header.index("REUSE") :].startswith("true")
    assert "the same weights" in ns.run("releasegate", "report", "bot", "--format=markdown").stdout

    apply_and_settle(
        operator, ns, build_candidate("bot", V3, results, reuseEvidence=reuse), build_deployment(V3)
    )
    assert ns.is_held()
    assert ns.get_serving_images() == {V2}


def test_decision_must_name_its_receipt_or_model(operator, ns):
    hold_v2(operator, ns)
    ns.submit("next", V3, passed=10)
    operator.settle(ns)
    old = get_status(ns, "next")
    with assert_denied("spec.receipt is required"):
        ns.apply(build_decision("Override", "next"))
    with assert_denied(f"spec.model.id .* {old['model']}"):
        ns.apply(build_decision("Reject", "next"))
    override = build_decision("Override", "next", receipt=old["receipt"])
    ns.apply(override)
    ns.submit("next", V2, passed=10)
    operator.settle(ns)
    ns.delete("ReleaseDecision", "decision")
    with assert_denied("is not for the current spec"):
        ns.apply(override)
    with assert_denied("spec.model.id"):
        ns.apply(build_decision("Reject", "next", model={"id": old["model"]}))
    assert_v2_held(ns)


def test_recreated_override_does_not_lift_a_later_rejection(operator, ns):
    adopt_v1(operator, ns)
    ns.submit("v2", V2, passed=10)
    operator.settle(ns)
    status = get_status(ns, "v2")
    override = build_decision("Override", "v2", receipt=status["receipt"])
    rejection = build_decision("Reject", "v2", "rejection", model={"id": status["model"]})
    for decision in (override, rejection, rejection):  # a re-apply lacks the fields that admission set
        operator.advance_clock(1)
        apply_and_settle(operator, ns, decision)
    ns.delete("ReleaseDecision", "decision")
    operator.advance_clock(1)
    apply_and_settle(operator, ns, override, build_deployment(V2))
    assert_v2_held(ns)


def test_model_with_a_large_field_is_promoted_rejected_and_stays_held(operator, ns):
    env = {"PROMPT": "You are a careful assistant. " * 2400}
    set_model_fields(operator, ns, "image", "env:PROMPT")
    operator.adopt(ns, V1, env={"PROMPT": "x" * 34_000})
    ns.submit("v2", V2, model={"image": V2, "env": env})
    apply_and_settle(operator, ns, build_deployment(V2, env=env))
    assert "rejected: " in run_successfully(operator, ns, "rollback", "bot").stdout
    assert list_history(ns) == ["Adoption", "Promotion", "Reject", "Rollback"]
    assert max(len(json.dumps(receipt)) for receipt in ns.list("EvaluationReceipt")) < 10_000
    apply_and_settle(operator, ns, build_deployment(V2, env=env))
    assert_v2_held(ns)


def test_command_fails_unless_its_decision_is_sealed(operator, ns, monkeypatch):
    monkeypatch.setattr("releasegate.operations.decisions.SEAL_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr("releasegate.controller.snapshot._list_new_decisions", lambda *_: [])
    hold_v2(operator, ns)
    ns.submit("v2", V2)
    operator.settle(ns)
    for arguments in (["reject", "v2"], ["rollback", "bot"]):
        result = operator.run_cli(ns, *arguments, "--reason=toxic")
        assert result.returncode == 3
        assert "not sealed" in result.stdout + result.stderr
        assert "rejected: image" not in result.stdout


def test_config_map_of_a_serving_model_returns_only_with_its_content(operator, ns):
    adopt_prompt(operator, ns)
    ns.delete("ConfigMap", "p1")
    operator.settle(ns)
    for other in (build_prompt("p1", "other"), build_prompt("p1", "first", immutable=False)):
        with assert_denied("depends on the ConfigMap p1"):
            ns.apply(other)
    apply_and_settle(operator, ns, build_prompt("p1", "first"))
    assert list_history(ns) == ["Adoption"]
    assert not ns.is_held()


def test_config_map_of_a_replaced_model_is_free(operator, ns):
    promote_prompt(operator, ns)
    ns.delete("ConfigMap", "p1")
    apply_and_settle(operator, ns, build_prompt("p1", "other"))
    result = operator.run_cli(ns, "rollback", "bot", "--no-wait")
    assert result.returncode == 3
    assert "the ConfigMap p1" in result.stdout
    assert [pod["volumes"][0]["configMap"]["name"] for pod in list_ready_pods(ns)] == ["p2"]
