"""The reconciler: adoption, the hold, evaluation and decisions."""

import pytest

from dev.builders import (
    EVAL_CONFIG_LABEL,
    build_candidate,
    build_deployment,
    build_eval_config,
    build_results_csv,
    build_service,
)
from tests.integration.scenarios import (
    CANARY,
    V1,
    V2,
    V3,
    assert_v2_held,
    build_decision,
    get_status,
    hold_v2,
    list_history,
    list_verdicts,
    promote_v2,
)


def test_labelling_adopts_the_serving_model(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    assert (ns.is_held(), ns.get_serving_images(), list_history(ns)) == (False, {V1}, ["Adoption"])
    assert "Adopted" in {event["reason"] for event in ns.list_events("Deployment", "bot")}


def test_new_deployment_has_no_pods_until_its_model_passes(operator, ns):
    ns.apply(build_eval_config(), build_deployment(V1))
    operator.settle(ns)
    assert (ns.is_held(), ns.list("Pod"), list_history(ns)) == (True, [], [])
    ns.submit("v1", V1)
    operator.settle(ns)
    assert (ns.get_serving_images(), list_history(ns)) == ({V1}, ["Promotion"])


def test_passing_candidate_is_promoted(operator, ns):
    hold_v2(operator, ns)
    assert_v2_held(ns)
    ns.submit("v2", V2)
    operator.settle(ns)
    assert get_status(ns, "v2")["phase"] == "Promoted"
    assert (ns.is_held(), ns.get_serving_images()) == (False, {V2})
    assert (list_history(ns), list_verdicts(ns)) == (["Adoption", "Promotion"], ["Passed"])
    assert (operator.kubelet.job_count, ns.list("Job"), len(ns.list("Pod"))) == (1, [], 1)


def test_failing_candidate_stays_held(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2, passed=84)
    operator.settle(ns)
    status = get_status(ns, "v2")
    assert (status["phase"], status["verdict"], list_verdicts(ns)) == ("Blocked", "Failed", ["Failed"])
    assert_v2_held(ns)


def test_approval_applies_only_to_its_model(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v3", V3)
    operator.settle(ns)
    assert get_status(ns, "v3")["phase"] == "Approved"
    assert_v2_held(ns)
    ns.apply(build_deployment(V3))
    operator.settle(ns)
    assert ns.get_serving_images() == {V3}


def test_candidate_waits_for_its_eval_config(operator, ns):
    ns.submit("v1", V1)
    operator.settle(ns)
    assert "waiting for the EvalConfig bot" in get_status(ns, "v1")["message"]
    ns.apply(build_eval_config())
    operator.settle(ns)
    assert get_status(ns, "v1")["phase"] == "Approved"


def test_identical_candidates_share_one_job_and_receipt(operator, ns):
    evidence = ns.store_evidence("results", build_results_csv(95))
    ns.apply(build_eval_config(), *(build_candidate(name, V2, evidence) for name in "abc"))
    operator.settle(ns)
    assert len({get_status(ns, name)["receipt"] for name in "abc"}) == 1
    assert (operator.kubelet.job_count, list_verdicts(ns)) == (1, ["Passed"])


def test_forged_status_is_overwritten_and_releases_nothing(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2, passed=10)
    operator.settle(ns)
    ns.patch("ModelCandidate", "v2", {"status": {"phase": "Approved", "verdict": "Passed"}}, "status")
    operator.settle(ns)
    assert get_status(ns, "v2")["verdict"] == "Failed"
    assert_v2_held(ns)


def test_override_releases_a_failed_model(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2, passed=10)
    operator.settle(ns)
    override = build_decision("Override", "v2", receipt=get_status(ns, "v2")["receipt"])
    ns.impersonate_user("alice", "releasegate-overrider").create(override)
    operator.settle(ns)
    status = get_status(ns, "v2")
    assert (status["phase"], status["verdict"], status["overridden"]) == ("Promoted", "Failed", True)
    assert (ns.get_serving_images(), list_history(ns)) == ({V2}, ["Adoption", "Override", "Promotion"])


def test_sign_off_releases_a_model_that_awaits_it(operator, ns):
    hold_v2(operator, ns, gates={"humanSignoff": {}})
    ns.submit("v2", V2)
    operator.settle(ns)
    assert get_status(ns, "v2")["phase"] == "AwaitingSignOff"
    assert_v2_held(ns)
    sign_off = build_decision("SignOff", "v2", receipt=get_status(ns, "v2")["receipt"])
    ns.impersonate_user("alice", "releasegate-approver").create(sign_off)
    operator.settle(ns)
    assert ns.get_serving_images() == {V2}


def test_rejection_outlasts_its_decision_and_candidate(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2)
    operator.settle(ns, run_jobs=False)
    ns.create(build_decision("Reject", "v2", model={"id": get_status(ns, "v2")["model"]}))
    operator.settle(ns)
    ns.delete("ReleaseDecision", "decision")
    ns.delete("ModelCandidate", "v2")
    ns.submit("again", V2, attempt=2)
    operator.restart()
    operator.settle(ns)
    assert get_status(ns, "again")["phase"] == "Rejected"
    assert_v2_held(ns)


def test_label_removal_is_sealed_as_a_bypass(operator, ns):
    promote_v2(operator, ns)
    ns.patch("Deployment", "bot", {"metadata": {"labels": {EVAL_CONFIG_LABEL: None}}})
    operator.settle(ns)
    assert list_history(ns) == ["Adoption", "Promotion", "Bypass"]


def test_candidate_is_not_promoted_while_its_pod_is_pending(operator, ns):
    operator.kubelet.keep_pending = lambda pod: pod["spec"]["containers"][0]["image"] == V2
    promote_v2(operator, ns)
    assert (ns.is_held(), ns.get_serving_images()) == (False, {V1})
    assert get_status(ns, "v2")["phase"] != "Promoted"
    operator.kubelet.keep_pending = lambda pod: False
    operator.settle(ns)
    assert (get_status(ns, "v2")["phase"], ns.get_serving_images()) == ("Promoted", {V2})


@pytest.mark.parametrize(
    ("outcome", "image", "history"),
    [
        ("Passed", V2, ["Adoption", "Plan", "Promotion"]),
        ("Failed", V1, ["Adoption", "Plan"]),
        ("Inconclusive", V1, ["Adoption", "Plan"]),
    ],
    ids=["passed", "failed", "inconclusive"],
)
def test_only_a_passed_canary_releases_the_model(operator, ns, outcome, image, history):
    hold_v2(operator, ns, canary=CANARY)
    ns.apply(build_service())
    ns.submit("v2", V2)
    operator.settle(ns)
    assert "Prometheus returned 404" in get_status(ns, "v2")["message"]
    assert_v2_held(ns)  # a canary that cannot be measured gets no Pods
    operator.finish_plan(ns, outcome)
    assert (ns.is_held(), ns.get_serving_images(), list_history(ns)) == (image == V1, {image}, history)
