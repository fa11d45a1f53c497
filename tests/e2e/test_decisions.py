"""Sign-offs, overrides and rejections, each by a user who has only the chart's role for it."""

import json
from concurrent.futures import ThreadPoolExecutor

from dev import builders as b
from dev.namespace import get_condition
from dev.polling import wait_until
from tests.e2e.checks import assert_held_without_pods, create_hold, list_receipts
from tests.e2e.rbac_users import (
    build_current_decision,
    create_submitter,
    create_user,
    expect_forbidden,
    wait_for_history,
)

SIGN_OFF_CONFIG = {"gates": {"humanSignoff": {}}}


def test_class_c4_requires_sign_off_by_a_user_other_than_the_submitter(ns, models):
    def store_table(name, header, rows):
        return ns.store_evidence(name, "\n".join([header, *rows]))

    create_hold(ns, models, riskClass="C4", gates={"costPerOutcome": {"max": "0.5", "currency": "USD"}})
    rows = [f"q{row},{run},true,s{row % 2},0.01" for row in range(100) for run in range(3)]
    pairs = store_table("pairs", "id,judge,expert", [f"p{row},{row % 2},{row % 2}" for row in range(60)])
    evidence = {
        "results": store_table("results", "id,run,passed,slice,cost", rows),
        "baseline": store_table("baseline", "id,passed", [f"q{row},true" for row in range(100)]),
        "judgePairs": pairs | {"judge": "large", "generator": "small"},
    }
    author = create_submitter(ns, "releasegate-approver")
    forged = b.build_candidate("v2", models.v2, evidence=evidence)
    forged["metadata"]["annotations"] = {"releasegate.dev/submitted-by": "somebody-else"}
    author.apply(forged)
    status = ns.wait_for_phase("v2", "AwaitingSignOff")["status"]
    assert status["verdict"] == "Inconclusive" and [
        gate["name"] for gate in status["gates"] if not gate["passed"]
    ] == ["humanSignoff"]

    with expect_forbidden("submitted this candidate"):
        author.create(build_current_decision(ns, "SignOff", "v2"))
    with expect_forbidden("is not a person"):
        ns.impersonate_user(f"system:serviceaccount:{ns.name}:ci", "releasegate-approver").create(
            build_current_decision(ns, "SignOff", "v2")
        )
    with expect_forbidden("needs the verb sign-off"):
        create_user(ns, "overrider").create(build_current_decision(ns, "SignOff", "v2"))
    approver = create_user(ns, "approver")
    with expect_forbidden("needs the verb override"):
        approver.create(build_current_decision(ns, "Override", "v2"))
    with expect_forbidden("reason is blank"):
        approver.create(build_current_decision(ns, "SignOff", "v2", reason=" \t"))
    assert_held_without_pods(ns, models.v2)

    approver.run("releasegate", "sign-off", "v2", "--reason", "read the report")
    promoted = ns.wait_for_phase("v2", "Promoted")
    assert (
        promoted["status"]["verdict"] == "Passed"
        and "by approver" in get_condition(promoted, "HumanSignoff")["message"]
    )
    assert [receipt["verdict"] for receipt in list_receipts(ns)] == ["Inconclusive"]


def test_a_sign_off_passes_no_other_gate_and_applies_to_one_evaluation(ns, models):
    create_hold(ns, models, **SIGN_OFF_CONFIG)
    author, approver = create_submitter(ns), create_user(ns, "approver")
    author.submit("v2", models.v2, passed=10)
    reviewed = ns.wait_for_phase("v2", "Blocked")["status"]["receipt"]
    approver.create(build_current_decision(ns, "SignOff", "v2"))
    ns.wait_for_condition("v2", "HumanSignoff", status="True")
    assert ns.get("ModelCandidate", "v2")["status"]["verdict"] == "Failed"

    author.submit("v2", models.v2, passed=99)
    ns.wait_for_phase("v2", "AwaitingSignOff")
    with expect_forbidden("is not for the current spec"):
        approver.create(build_current_decision(ns, "SignOff", "v2", "stale", receipt=reviewed))
    assert_held_without_pods(ns, models.v2)


def test_an_override_releases_a_failed_model_and_flags_it_permanently(ns, models, cluster):
    create_hold(ns, models)
    ns.submit("v2", models.v2, passed=10)
    ns.wait_for_phase("v2", "Blocked")
    claimed = {"decidedBy": "approver", "decidedAt": "2020-01-01T00:00:00Z"}
    spec = create_user(ns, "overrider").create(
        build_current_decision(ns, "Override", "v2", reason="outage", **claimed)
    )["spec"]
    assert spec["decidedBy"] == "overrider" and spec["decidedAt"] > "2025"
    for edit in (claimed, {"reason": "other"}):
        with expect_forbidden("cannot be edited"):
            ns.patch("ReleaseDecision", "decision", {"spec": edit})
    ns.wait_for_phase("v2", "Promoted")
    ns.delete("ReleaseDecision", "decision")
    ns.delete("ModelCandidate", "v2")

    ns.submit("renamed", models.v2, passed=10)
    candidate = ns.wait_for_phase("renamed", "Promoted")
    assert (candidate["status"]["verdict"], candidate["status"]["overridden"]) == ("Failed", True)
    assert get_condition(candidate, "PassRate")["status"] == "False"
    override = ns.get("ReleaseLedger", "bot")["spec"]["models"][candidate["status"]["model"]]["overridden"]
    assert (override["by"], override["reason"]) == ("overrider", "outage")
    history = json.loads(ns.run("releasegate", "history", "bot", "-o", "json").stdout)["history"]
    assert [(entry["type"], entry.get("overridden")) for entry in history] == [
        ("Adoption", None),
        ("Override", True),
        ("Promotion", True),
    ]
    assert "Overridden" in {event["reason"] for event in ns.list_events("Deployment", "bot")}
    flagged = [
        sample
        for sample in cluster.operator.read_metrics()
        if sample.name == "releasegate_model_overridden" and sample.labels["namespace"] == ns.name
    ]
    assert [sample.labels["serving"] for sample in flagged] == ["true"]


def test_a_rejection_blocks_the_model_until_an_override(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    ns.submit("v2", models.v2)
    ns.wait_for_phase("v2", "Approved")
    create_user(ns, "approver").run("releasegate", "reject", "v2", "--reason", "wrong licence")
    ns.wait_for_phase("v2", "Rejected")
    ns.delete("ReleaseDecision")
    ns.delete("ModelCandidate", "v2")

    ns.apply(b.build_deployment(models.v2))
    assert "rejected by approver (wrong licence)" in ns.warnings
    ns.submit("again", models.v2, attempt=2)
    wait_until(lambda: ns.wait_for_phase("again", "Rejected")["status"].get("verdict") == "Passed")
    assert ns.run("releasegate", "wait", "again", check=False).returncode == 1
    assert_held_without_pods(ns, models.v2)

    create_user(ns, "overrider").run("releasegate", "override", "again", "--reason", "licence bought")
    ns.wait_for_phase("again", "Promoted")
    wait_for_history(ns, "Adoption", "Reject", "Override", "Promotion")


def test_twenty_concurrent_identical_submissions_seal_one_receipt(ns, models):
    create_hold(ns, models)
    evidence = ns.store_evidence("results", b.build_results_csv(95))
    names = [f"copy-{number}" for number in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda name: ns.create(b.build_candidate(name, models.v2, evidence)), names))
    assert len({ns.wait_for_phase(name, "Promoted")["status"]["receipt"] for name in names}) == 1
    assert (len(list_receipts(ns)), len(ns.list_recorded_objects("Job"))) == (1, 1)


def test_evidence_sealed_for_another_model_is_refused_unless_reuse_evidence_names_this_model(ns, models):
    ns.apply(b.build_eval_config())
    evidence = ns.store_evidence("results", b.build_results_csv(95))
    ns.apply(b.build_candidate("v2", models.v2, evidence))
    ns.wait_for_phase("v2", "Approved")
    ns.apply(b.build_candidate("v3", models.v3, evidence))
    status = ns.wait_for_phase("v3", "Blocked")["status"]
    assert status["verdict"] == "Inconclusive" and "sealed for another model" in status["message"]
    assert len(ns.list_recorded_objects("Job")) == 1

    assert f"model: {status['model']}" in status["message"]
    reuse = {"reason": "only the base image changed", "model": status["model"]}
    ns.apply(b.build_candidate("v3", models.v3, evidence, reuseEvidence=reuse))
    receipt = ns.wait_for_phase("v3", "Approved")["status"]["receipt"]
    verified = json.loads(ns.run("releasegate", "verify", receipt, "-o", "json").stdout)
    assert verified["receipts"][0]["record"]["reuseEvidence"] == "only the base image changed"

    ns.apply(b.build_candidate("v3", models.v1, evidence, reuseEvidence=reuse))
    assert "sealed for another model" in ns.wait_for_phase("v3", "Blocked")["status"]["message"]
