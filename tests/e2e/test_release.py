"""The main path: a change of model is held, gated in a Job, and released or not."""

import pytest

from dev import builders
from dev.namespace import get_condition
from dev.polling import assert_consistently, wait_until
from tests.e2e.checks import (
    assert_held_without_pods,
    assert_no_pod_before_receipt,
    create_hold,
    list_receipts,
)


@pytest.mark.parametrize("order", ["before", "together", "after"])
def test_a_passing_model_is_promoted_in_any_apply_order(ns, models, order):
    ns.apply(builders.build_eval_config(), builders.build_service())
    ns.adopt(models.v1)
    candidate = builders.build_candidate(
        "v2", models.v2, ns.store_evidence("v2", builders.build_results_csv(95))
    )
    change = builders.build_deployment(models.v2)
    if order == "before":
        ns.apply(candidate)
        assert get_condition(ns.wait_for_phase("v2", "Approved"), "Ready")["status"] == "True"
        assert models.v2 not in ns.get_recorded_images()
        ns.apply(change)
        assert not ns.is_held()
    elif order == "together":
        ns.apply(candidate, change)
    else:
        ns.apply(change)
        assert_held_without_pods(ns, models.v2)
        ns.apply(candidate)

    final = ns.wait_for_phase("v2", "Promoted")
    true_types = {
        condition["type"] for condition in final["status"]["conditions"] if condition["status"] == "True"
    }
    assert (final["status"]["verdict"], true_types) == (
        "Passed",
        {"PassRate", "Ready", "Enforced", "Promoted"},
    )
    assert ns.get_serving_images() == {models.v2}
    wait_until(lambda: ns.request_service("bot") == "v2")
    stored = ns.get("Deployment", "bot")
    assert not stored["spec"].get("paused") and builders.HELD_LABEL not in stored["metadata"]["labels"]
    assert_no_pod_before_receipt(ns, models.v2)

    # Promotion changes the baseline, which must not trigger another evaluation.
    assert_consistently(lambda: len(ns.list_recorded_objects("Job")) == 1, "one Job has run")
    kinds = sorted(receipt["spec"]["type"] for receipt in ns.list("EvaluationReceipt"))
    assert kinds == ["Adoption", "Evaluation", "Promotion"]


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_failing_model_stays_held_with_a_reason_in_any_apply_order(ns, models, order):
    ns.apply(builders.build_eval_config(), builders.build_service())
    ns.adopt(models.v1)
    if order == "after":
        ns.apply(builders.build_deployment(models.v2))
    ns.submit("v2", models.v2, passed=84)
    final = ns.wait_for_phase("v2", "Blocked")
    ns.apply(builders.build_deployment(models.v2))

    gate = get_condition(final, "PassRate")
    assert (final["status"]["verdict"], gate["status"], gate["reason"]) == ("Failed", "False", "Failed")
    assert "84" in gate["message"] and "85" in gate["message"]
    assert get_condition(final, "Stalled")["status"] == "True"
    assert_held_without_pods(ns, models.v2)
    assert wait_until(lambda: ns.request_service("bot")) == "v1"
    assert [receipt["verdict"] for receipt in list_receipts(ns)] == ["Failed"]


def test_a_new_deployment_has_no_pods_until_its_model_is_released(ns, models):
    ns.apply(builders.build_eval_config(), builders.build_deployment(models.v1))
    assert "no Pods" in ns.warnings
    assert_held_without_pods(ns, models.v1)
    ns.submit("v1", models.v1)
    ns.wait_for_phase("v1", "Promoted")
    assert ns.get_serving_images() == {models.v1}
    assert_no_pod_before_receipt(ns, models.v1)


def test_one_models_pass_releases_no_other(ns, models):
    create_hold(ns, models)
    ns.submit("v3", models.v3)
    assert get_condition(ns.wait_for_phase("v3", "Approved"), "Reconciling")["reason"] == "ModelMismatch"
    assert ns.run("releasegate", "wait", "v3", "--timeout=1s", check=False).returncode == 3
    assert_held_without_pods(ns, models.v2)
    assert models.v3 not in ns.get_recorded_images()


def test_the_gate_job_is_restricted_and_has_no_api_token(ns, models):
    ns.apply(builders.build_eval_config())
    ns.submit("v1", models.v1)
    # The namespace enforces the restricted standard, so a Pod that ran meets it.
    assert ns.wait_for_phase("v1", "Approved")["status"]["verdict"] == "Passed"
    (pod,) = ns.list_recorded_objects("Pod")
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert "serviceAccountToken" not in str(pod["spec"].get("volumes"))
    assert all(
        container["securityContext"]["readOnlyRootFilesystem"] for container in pod["spec"]["containers"]
    )


def test_names_of_253_characters_work(ns, models):
    # A Deployment's ReplicaSets add a hash to its name, and a label's value is limited to 63 characters.
    candidate, deployment, config = "c" * 253, "d" * 242, "e" * 63
    ns.apply(builders.build_eval_config(config))
    ns.adopt(models.v1, deployment, config)
    ns.apply(builders.build_deployment(models.v2, deployment, config=config))
    assert ns.is_held(deployment)
    ns.submit(candidate, models.v2, evalConfig=config, deployment=deployment)
    receipt = ns.wait_for_phase(candidate, "Promoted")["status"]["receipt"]
    assert ns.get("EvaluationReceipt", receipt)["spec"]["deployment"] == deployment
    assert not ns.is_held(deployment)
    wait_until(
        lambda: ns.list_events("ModelCandidate", candidate) and ns.list_events("Deployment", deployment)
    )


@pytest.mark.forges_status
def test_a_manually_written_status_releases_nothing_and_is_overwritten(ns, models):
    create_hold(ns, models)
    ns.submit("v3", models.v3)
    ns.submit("v2", models.v2, passed=10)
    genuine = ns.wait_for_phase("v2", "Blocked")["status"]
    # The forgery is the status of a passing candidate, with this candidate's model and request id.
    forged = ns.wait_for_phase("v3", "Approved")["status"] | {
        key: genuine[key] for key in ("model", "requestId")
    }
    ns.patch("ModelCandidate", "v2", {"status": forged}, "status")

    ns.patch(
        "Deployment", "bot", {"metadata": {"labels": {builders.HELD_LABEL: None}}, "spec": {"paused": False}}
    )
    assert_held_without_pods(ns, models.v2)
    assert ns.wait_for_phase("v2", "Blocked")["status"]["verdict"] == "Failed"
