"""Each webhook, called by the API server through the chart's configurations."""

import pytest

from dev.builders import (
    EVAL_CONFIG_LABEL,
    HELD_LABEL,
    build_candidate,
    build_deployment,
    build_eval_config,
    build_manifest,
)
from releasegate.names import DEPLOYMENT_LABEL, SUBMITTER_ANNOTATION
from tests.integration.scenarios import (
    V1,
    V2,
    assert_denied,
    assert_v2_held,
    build_decision,
    get_status,
    hold_v2,
    list_history,
)

RESULTS = {"uri": "configmap://results/results.csv", "sha256": "0" * 64}


@pytest.fixture
def adopted(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)


def copy_manifest(resource):
    """Return `resource` without the metadata that the API server assigns."""
    return resource | {"metadata": {"name": resource["metadata"]["name"]}}


def test_model_change_is_held_with_a_warning(ns, adopted):
    ns.apply(build_deployment(V2))
    assert "bot is held" in ns.warnings
    assert ns.is_held()


def test_change_outside_the_model_fields_is_not_held(ns, adopted):
    ns.apply(build_deployment(V1, env={"LOG_LEVEL": "debug"}))
    assert (ns.warnings, ns.is_held()) == ("", False)


def test_user_cannot_lift_the_hold(operator, ns):
    hold_v2(operator, ns)
    ns.patch("Deployment", "bot", {"metadata": {"labels": {HELD_LABEL: None}}, "spec": {"paused": False}})
    assert ns.is_held()
    operator.settle(ns)
    assert_v2_held(ns)


def test_withdrawn_approval_in_a_stale_cache_releases_nothing(operator, ns, adopted):
    ns.submit("v2", V2)
    operator.settle(ns)
    ns.patch("EvalConfig", "bot", {"spec": {"gates": {"passRate": {"min": 0.99}}}})
    ns.apply(build_deployment(V2))
    assert ns.is_held()


def test_label_removal_requires_the_override_verb(ns, adopted):
    patch = {"metadata": {"labels": {EVAL_CONFIG_LABEL: None}}}
    with assert_denied("needs the verb override"):
        ns.impersonate_user("alice", "releasegate-on-call").patch("Deployment", "bot", patch)
    stored = ns.impersonate_user("bob", "releasegate-overrider").patch("Deployment", "bot", patch)
    assert EVAL_CONFIG_LABEL not in stored["metadata"].get("labels", {})


def test_model_change_fails_closed_without_the_operator(operator, ns, adopted):
    with operator.stop_temporarily():
        with assert_denied("failed calling webhook", status=500):
            ns.apply(build_deployment(V2))
        ns.apply(build_deployment(V1, replicas=2), build_deployment(V2, "ungated", config=None))
        operator.settle(ns)
    assert (ns.get_serving_images(), ns.get_serving_images("ungated"), len(ns.list("Pod"))) == ({V1}, {V2}, 3)


def test_invalid_eval_config_is_denied_with_403(ns):
    with assert_denied("riskClass"):
        ns.create(build_eval_config(riskClass="C9"))


@pytest.mark.parametrize(
    ("results", "pattern"),
    [
        ({"uri": RESULTS["uri"]}, "sha256 is missing"),
        (RESULTS | {"uri": "results.csv"}, "cannot read this uri"),
    ],
    ids=["unpinned", "local-path"],
)
def test_candidate_with_unusable_evidence_is_denied(ns, results, pattern):
    with assert_denied(pattern):
        ns.create(build_candidate("v2", V2, results))


def test_submitter_annotation_names_the_user_who_changed_the_spec(ns):
    candidate = build_candidate("v2", V2, RESULTS)
    forged = {"annotations": {SUBMITTER_ANNOTATION: "bob"}}
    candidate["metadata"] |= forged
    stored = [
        ns.impersonate_user("alice", "releasegate-submitter").create(candidate),
        ns.patch("ModelCandidate", "v2", {"metadata": forged}),
        ns.patch("ModelCandidate", "v2", {"spec": {"attempt": 2}}),
    ]
    assert [item["metadata"]["annotations"][SUBMITTER_ANNOTATION] for item in stored] == [
        "alice",
        "alice",
        "admin",
    ]


def test_decision_records_its_user_and_cannot_be_edited(operator, ns):
    ns.apply(build_eval_config(), build_candidate("v2", V2, RESULTS))
    operator.settle(ns, run_jobs=False)
    stored = ns.impersonate_user("alice", "releasegate-approver").create(
        build_decision("Reject", "v2", model={"id": get_status(ns, "v2")["model"]}, decidedBy="bob")
    )
    assert stored["spec"]["decidedBy"] == "alice"
    with assert_denied("cannot be edited"):
        ns.patch("ReleaseDecision", "decision", {"spec": {"reason": "other"}})


def test_override_requires_its_verb_and_a_sealed_evaluation(ns):
    ns.apply(build_eval_config(), build_candidate("v2", V2, RESULTS))
    override = build_decision("Override", "v2", receipt="absent")
    with assert_denied("needs the verb override"):
        ns.impersonate_user("alice", "releasegate-approver").create(override)
    with assert_denied("there is no receipt absent"):
        ns.create(override)


def test_submitter_cannot_sign_off(operator, ns):
    ns.apply(build_eval_config(gates={"humanSignoff": {}}))
    ns.submit("v2", V2)
    operator.settle(ns)
    with assert_denied("admin submitted this candidate"):
        ns.create(build_decision("SignOff", "v2", receipt=get_status(ns, "v2")["receipt"]))


def test_receipt_can_be_restored_but_not_changed(ns, adopted):
    receipt = copy_manifest(ns.get("EvaluationReceipt", "bot-000001"))
    with assert_denied("cannot be changed"):
        ns.patch("EvaluationReceipt", "bot-000001", {"spec": {"type": "Promotion"}})
    ns.delete("EvaluationReceipt", "bot-000001")
    with assert_denied("only the operator seals receipts"):
        ns.create(receipt | {"spec": receipt["spec"] | {"type": "Promotion"}})
    ns.create(receipt)
    assert list_history(ns) == ["Adoption"]


def test_ledger_cannot_be_edited_or_reverted(operator, ns, adopted):
    older_spec = ns.get("ReleaseLedger", "bot")["spec"]
    with assert_denied("only the operator writes ledgers"):
        ns.patch("ReleaseLedger", "bot", {"spec": {"revision": 99}})
    ns.submit("v2", V2)
    operator.settle(ns)
    with assert_denied("older than the one in the cluster"):
        ns.replace(ns.get("ReleaseLedger", "bot") | {"spec": older_spec})


@pytest.mark.parametrize(("kind", "name"), [("EvaluationReceipt", "bot-000001"), ("ReleaseLedger", "bot")])
def test_record_deletion_requires_the_override_verb(ns, adopted, kind, name):
    rule = {"apiGroups": ["releasegate.dev"], "resources": [f"{kind.lower()}s"], "verbs": ["delete"]}
    with assert_denied("needs the verb override"):
        ns.impersonate_user("alice", rules=[rule]).delete(kind, name)


def test_user_cannot_create_a_replica_set_with_the_operator_label(ns):
    replica_set = build_manifest("apps/v1", "ReplicaSet", "canary", spec=build_deployment(V2)["spec"])
    replica_set["metadata"]["labels"] = {DEPLOYMENT_LABEL: "bot"}
    with assert_denied(f"only the operator .* {DEPLOYMENT_LABEL}"):
        ns.create(replica_set)
