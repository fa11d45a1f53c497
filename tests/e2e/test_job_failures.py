"""After any Job failure the model has not passed, the status names the cause, and a fix takes effect."""

import pytest

from dev import builders
from dev.namespace import get_condition
from dev.polling import wait_until
from tests.e2e.checks import assert_held_without_pods, assert_never_passed, list_receipts
from tests.e2e.webhook import run_mutating_webhook


@pytest.fixture(autouse=True)
def _v1_deployment(ns, models):
    ns.apply(builders.build_deployment(models.v1))


def assert_blocked_by(ns, models, *causes):
    """The candidate is Inconclusive, and its Ready condition names one of the causes."""

    def has_expected_cause():
        body = ns.get("ModelCandidate", "v1")
        message = get_condition(body, "Ready").get("message", "").lower()
        return body["status"].get("verdict") == "Inconclusive" and any(cause in message for cause in causes)

    wait_until(has_expected_cause, f"the Ready message to contain one of {causes}")
    assert_held_without_pods(ns, models.v1)
    assert_never_passed(ns)


def build_custom_gates(image, *command):
    return {"custom": [{"name": "own", "image": image, **({"command": command} if command else {})}]}


def test_an_image_pull_failure_blocks(ns, models):
    ns.apply(builders.build_eval_config(gates=build_custom_gates("localhost/absent@sha256:" + "0" * 64)))
    ns.submit("v1", models.v1)
    assert_blocked_by(ns, models, "pull")
    assert not list_receipts(ns)

    ns.apply(builders.build_eval_config())
    ns.wait_for_phase("v1", "Promoted")


def test_exit_code_0_without_a_result_blocks(ns, models):
    ns.apply(builders.build_eval_config(gates=build_custom_gates(models.v3, "true")))
    ns.submit("v1", models.v1)
    assert_blocked_by(ns, models, "no result")
    pods = [pod for pod in ns.list_recorded_versions("Pod") if models.v3 in str(pod["spec"])]
    assert "'exitCode': 0" in str([pod["status"] for pod in pods])


@pytest.mark.parametrize(
    ("template", "causes"),
    [
        pytest.param({"nodeSelector": {"pool": "absent"}}, ["schedul"], id="no node fits"),
        pytest.param({"resources": {"limits": {"memory": "24Mi"}}}, ["memory"], id="out of memory"),
        pytest.param({"envFrom": [{"secretRef": {"name": "absent"}}]}, ["absent"], id="no such Secret"),
        pytest.param({"serviceAccountName": "absent"}, ["absent"], id="no such ServiceAccount"),
    ],
)
def test_a_pod_that_cannot_run_blocks(ns, models, template, causes):
    ns.apply(builders.build_eval_config(jobTemplate=template))
    ns.submit("v1", models.v1)
    assert_blocked_by(ns, models, *causes)
    assert not list_receipts(ns)

    ns.apply(builders.build_eval_config())
    ns.wait_for_phase("v1", "Promoted")


def test_an_api_error_on_job_creation_blocks_and_is_retried(ns, models, tmp_path):
    invalid_patch = [{"op": "remove", "path": "/spec/absent"}]
    probe = ("create", "job", "probe", "--image=none", "--dry-run=server")
    with run_mutating_webhook(ns, tmp_path, invalid_patch, "batch", "jobs", "CREATE"):
        wait_until(
            lambda: "Internal error" in ns.kubectl(*probe, check=False).stderr,
            "the API server to call the webhook",
        )
        ns.apply(builders.build_eval_config())
        ns.submit("v1", models.v1)
        assert_blocked_by(ns, models, "the api server answered: internal error")
    ns.wait_for_phase("v1", "Promoted")


def test_a_digest_mismatch_blocks(ns, models):
    # Passing evidence replaces the file that the digest pins.
    pinned = ns.store_evidence("v1", builders.build_results_csv(10))
    swapped = ns.store_evidence("v1", builders.build_results_csv(100))
    ns.apply(builders.build_eval_config(), builders.build_candidate("v1", models.v1, pinned))
    assert_blocked_by(ns, models, "digest", "sha256")

    ns.apply(builders.build_candidate("v1", models.v1, swapped))
    ns.wait_for_phase("v1", "Promoted")


@pytest.mark.parametrize("missing", ["ConfigMap", "key"])
def test_missing_evidence_blocks_until_it_exists(ns, models, missing):
    evidence = ns.store_evidence("late", builders.build_results_csv(95))
    ns.delete("ConfigMap", "late")
    if missing == "key":
        ns.store_evidence("late", "something else", key="notes.txt")
    ns.apply(builders.build_eval_config(), builders.build_candidate("v1", models.v1, evidence))
    assert_blocked_by(ns, models, "late")
    assert not list_receipts(ns)

    ns.store_evidence("late", builders.build_results_csv(95))
    ns.wait_for_phase("v1", "Promoted")


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_job_or_pod_deleted_during_evaluation_is_retried(ns, models, slow_store, kind):
    evidence = slow_store.store_evidence("v1.csv", builders.build_results_csv(95))
    ns.apply(builders.build_eval_config(jobTemplate=slow_store.job_template))
    ns.apply(builders.build_candidate("v1", models.v1, evidence))
    slow_store.wait_for_request("v1.csv")

    ns.delete(kind)
    slow_store.wait_for_request("v1.csv", times=2)
    assert_held_without_pods(ns, models.v1)
    assert_never_passed(ns)
    condition_texts = [
        str(candidate["status"].get("conditions"))
        for candidate in ns.list_recorded_versions("ModelCandidate")
    ]
    assert any("deleted" in text for text in condition_texts)

    slow_store.release("v1.csv")
    ns.wait_for_phase("v1", "Promoted")
    assert len(list_receipts(ns)) == 1


def test_a_job_that_exceeds_its_timeout_blocks(ns, models, slow_store):
    evidence = slow_store.store_evidence("v1.csv", builders.build_results_csv(95))
    ns.apply(builders.build_eval_config(jobTemplate={**slow_store.job_template, "timeoutSeconds": 2}))
    ns.apply(builders.build_candidate("v1", models.v1, evidence))
    assert_blocked_by(ns, models, "timeoutseconds", "deadline")
    assert not list_receipts(ns)
