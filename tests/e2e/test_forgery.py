"""A submitter cannot release a model, even with RBAC rights to write the operator's objects."""

import copy

import pytest

from dev import builders as b
from dev.namespace import get_condition
from dev.polling import wait_until
from tests.e2e.checks import assert_held_without_pods, create_hold
from tests.e2e.rbac_users import (
    build_current_decision,
    create_submitter,
    create_user,
    expect_forbidden,
    list_history_types,
    release_model,
    wait_for_history,
)

WRITE_VERBS = ["get", "list", "create", "update", "patch", "delete"]
EXCESSIVE_RULES = [
    {"apiGroups": ["releasegate.dev"], "resources": ["*", "modelcandidates/status"], "verbs": WRITE_VERBS},
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": WRITE_VERBS},
]


def strip_server_fields(body, **changes):
    metadata = {
        key: body["metadata"][key] for key in ("name", "labels", "annotations") if key in body["metadata"]
    }
    return (
        {key: copy.deepcopy(body[key]) for key in ("apiVersion", "kind", "spec")}
        | {"metadata": metadata}
        | changes
    )


@pytest.mark.forges_status
def test_writing_a_status_a_receipt_a_ledger_or_a_decision_releases_nothing(new_namespace, models):
    ns, other_ns = new_namespace(), new_namespace()
    other_ns.apply(b.build_eval_config())
    other_ns.apply(b.build_deployment(models.v2, replicas=0))
    other_ns.submit("v2", models.v2)
    create_hold(ns, models)
    forger = create_submitter(ns, rules=EXCESSIVE_RULES)
    forger.submit("v2", models.v2, passed=10)
    failed = ns.get("EvaluationReceipt", ns.wait_for_phase("v2", "Blocked")["status"]["receipt"])
    passed = other_ns.get("EvaluationReceipt", other_ns.wait_for_phase("v2", "Promoted")["status"]["receipt"])

    forger.patch("ModelCandidate", "v2", {"status": {"verdict": "Passed", "phase": "Approved"}}, "status")
    with expect_forbidden("counts only there"):
        forger.create(strip_server_fields(passed))
    with expect_forbidden("counts only there"):
        forger.create(strip_server_fields(failed, metadata={"name": "another"}))
    with expect_forbidden("cannot be changed"):
        forger.patch("EvaluationReceipt", failed["metadata"]["name"], {"spec": {"verdict": "Passed"}})
    with expect_forbidden("needs the verb override"):
        forger.delete("EvaluationReceipt", failed["metadata"]["name"])

    other_ledger = other_ns.get("ReleaseLedger", "bot")["spec"]
    with expect_forbidden("signature does not match"):
        forger.patch("ReleaseLedger", "bot", {"spec": {"models": other_ledger["models"]}})
    with expect_forbidden("signature does not match"):
        forger.patch("ReleaseLedger", "bot", [{"op": "replace", "path": "/spec", "value": other_ledger}])
    with expect_forbidden("needs the verb override"):
        forger.delete("ReleaseLedger", "bot")

    with expect_forbidden("submitter may not override"):
        forger.create(build_current_decision(ns, "Override", "v2", decidedBy="overrider"))
    other_decision = create_user(other_ns, "overrider").create(
        build_current_decision(other_ns, "Override", "v2")
    )
    with expect_forbidden("signature does not match"):
        forger.create(strip_server_fields(other_decision))
    assert_held_without_pods(ns, models.v2)
    assert list_history_types(ns) == ["Adoption"]


def test_a_second_eval_config_with_lower_thresholds_releases_nothing(ns, models):
    create_hold(ns, models)
    forger = create_submitter(ns, rules=EXCESSIVE_RULES)
    forger.apply(b.build_eval_config("lax", gates={"passRate": {"min": 0}}))
    forger.submit("v2", models.v2, passed=10, evalConfig="lax")
    assert ns.wait_for_condition("v2", "Stalled", status="True")["reason"] == "WrongEvalConfig"
    with expect_forbidden("needs the verb override"):
        forger.apply(b.build_deployment(models.v2, config="lax"))
    assert_held_without_pods(ns, models.v2)

    forger.delete("Deployment", "bot")
    with expect_forbidden("needs the verb override"):
        forger.create(b.build_deployment(models.v2, config="lax"))
    forger.create(b.build_deployment(models.v2))
    wait_until(lambda: "Restored" in {event["reason"] for event in ns.list_events("Deployment", "bot")})
    assert_held_without_pods(ns, models.v2)


def test_a_forged_job_is_refused_or_ignored(ns, models):
    create_hold(ns, models)
    forger = create_submitter(ns, rules=EXCESSIVE_RULES)
    forger.apply(b.build_candidate("v2", models.v2, {"uri": "pvc://absent/results.csv", "sha256": "0" * 64}))
    real_job = wait_until(lambda: ns.list("Job"))[0]
    forger.delete("ModelCandidate", "v2")
    wait_until(lambda: not ns.list("Job"))

    pod = b.build_pod_spec(models.v1, command=["/bin/busybox", "true"]) | {"restartPolicy": "Never"}
    forged_job = strip_server_fields(real_job, spec={"template": {"spec": pod}})
    with expect_forbidden("only the operator makes"):
        forger.create(forged_job)
    labels = forged_job["metadata"].pop("labels")
    forger.create(forged_job)
    with expect_forbidden("only the operator makes"):
        forger.patch("Job", real_job["metadata"]["name"], {"metadata": {"labels": labels}})
    forger.apply(b.build_candidate("v2", models.v2, {"uri": "pvc://absent/results.csv", "sha256": "0" * 64}))
    assert "already exists" in ns.wait_for_phase("v2", "Blocked")["status"]["message"]
    assert_held_without_pods(ns, models.v2)


def test_a_deployment_cannot_create_a_replica_set_with_preview_labels(ns, models):
    deployment = b.build_deployment(models.v2, config=None)
    deployment["spec"]["template"]["metadata"]["labels"]["releasegate.dev/deployment"] = "bot"
    create_submitter(ns).apply(deployment)
    wait_until(
        lambda: (
            "only the operator makes"
            in get_condition(ns.get("Deployment", "bot"), "Progressing").get("message", "")
        )
    )
    assert not ns.list("ReplicaSet")


def test_an_old_ledger_or_decision_cannot_be_replayed_and_a_deleted_ledger_is_rebuilt(ns, models):
    create_hold(ns, models)
    ns.submit("v2", models.v2, passed=10)
    ns.wait_for_phase("v2", "Blocked")
    override = ns.create(build_current_decision(ns, "Override", "v2"))
    ns.wait_for_phase("v2", "Promoted")
    old_ledger = ns.get("ReleaseLedger", "bot")["spec"]
    ns.create(build_current_decision(ns, "Reject", "v2", "rejection"))
    release_model(ns, "v3", models.v3)
    expected_history = ("Adoption", "Override", "Promotion", "Reject", "Promotion")
    wait_for_history(ns, *expected_history)

    forger = create_submitter(ns, rules=EXCESSIVE_RULES)
    with expect_forbidden("older than the one in the cluster"):
        forger.patch("ReleaseLedger", "bot", [{"op": "replace", "path": "/spec", "value": old_ledger}])
    assert forger.create(strip_server_fields(override, metadata={"name": "replayed"}))["spec"]["restored"]
    original = ns.get("ReleaseLedger", "bot")["spec"]
    ns.delete("ReleaseLedger", "bot")
    wait_for_history(ns, *expected_history)
    rebuilt = ns.get("ReleaseLedger", "bot")["spec"]
    assert {key for key in original if original[key] != rebuilt[key]} == {"revision", "signature"}
    ns.apply(b.build_deployment(models.v2))
    assert ns.is_held() and "rejected" in ns.warnings
