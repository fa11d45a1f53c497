"""No fault in a collection passes a model wrongly or leaves a Pod running."""

import pytest

from dev import builders as b
from dev.polling import wait_until
from tests.e2e import faults
from tests.e2e.checks import assert_never_passed, list_receipts
from tests.e2e.collect_fixtures import EXAMPLE_COUNT, PREVIEW, CollectionFixture
from tests.e2e.webhook import run_mutating_webhook

SHARD = "batch.kubernetes.io/job-completion-index"
TWO_SHARDS_IN_ORDER = {"shards": 2, "stopEarly": False}
SHARD_0_REQUEST_COUNTS = dict.fromkeys(range(0, EXAMPLE_COUNT, 2), 1)


@pytest.fixture
def collection(cluster, ns):
    return CollectionFixture(cluster, ns)


def assert_blocked(collection, name, cause):
    collection.wait_for_message(name, cause)
    wait_until(lambda: not collection.ns.list("Pod", PREVIEW), "deletion of the preview's Pods")
    assert collection.ns.get("ModelCandidate", name)["status"]["verdict"] == "Inconclusive"
    assert collection.ns.is_held() and not list_receipts(collection.ns)
    assert_never_passed(collection.ns)


@pytest.mark.parametrize(
    ("model", "seconds", "cause"),
    [
        ("crashes", 600, "the preview crashes: the container server ended (Error, exit code 7)"),
        ("unready", 4, "the preview was not ready in 4 s"),
    ],
)
def test_a_preview_that_never_becomes_ready_blocks_and_is_deleted(collection, ns, model, seconds, cause):
    collection.configure({"preview": {"timeoutSeconds": seconds}})
    collection.submit(model)
    assert_blocked(collection, model, cause)
    assert not ns.list_recorded_objects("Job")
    ns.delete("ModelCandidate", model)
    collection.assert_cleaned_up()


def test_a_preview_that_exits_during_collection_is_inconclusive(collection, ns):
    collection.configure({"concurrency": 1, "stopEarly": False})
    collection.submit("exits")
    assert_blocked(collection, "exits", "the preview crashed during the collection")
    collection.submit("fixed")
    ns.delete("ModelCandidate", "exits")
    ns.wait_for_phase("fixed", "Promoted")
    collection.assert_cleaned_up()


def test_failed_requests_to_the_incumbent_block_the_candidate(collection, ns):
    collection.configure(gates={"regression": {}})
    collection.adopt("flaky")
    collection.submit("good")
    assert_blocked(collection, "good", "collecting from the incumbent: 1 of 80 requests failed (HTTP 500)")


def test_a_second_candidate_of_one_attempt_waits_for_the_first_and_uses_its_result(collection, ns):
    collection.configure({"stopEarly": False})
    collection.submit("slow bad")
    collection.wait_for_message("slow", "requests made")
    (first,) = ns.list("Pod", PREVIEW)
    model = {"env": {"MODEL": "slow bad"}}
    model_id = ns.get("ModelCandidate", "slow")["status"]["model"]
    reuse = {"reason": "another request, but the same attempt", "model": model_id}
    ns.apply(b.build_candidate("second", "", model=model, reuseEvidence=reuse))
    collection.wait_for_message("second", "waiting for the evaluation of slow")

    collection.query_preview("/resume", first)
    for name in ("slow", "second"):
        ns.wait_for_condition(name, "PassRate", reason="Failed")
    assert collection.get_record("second")["evidence"] == collection.get_record("slow")["evidence"]
    assert collection.list_preview_models() == ["slow bad"]
    collection.assert_cleaned_up()


def test_no_preview_runs_while_the_ledger_cannot_be_trusted(cluster, collection, ns):
    collection.configure()
    collection.submit("slow")
    collection.wait_for_message("slow", "requests made")
    faults.corrupt_ledger(cluster, ns, b.NAME)
    ns.wait_for_condition("slow", "Stalled", status="True", reason="LedgerNotTrusted")
    wait_until(lambda: not ns.list("Pod", PREVIEW), "deletion of the preview's Pods")

    ns.delete("ReleaseLedger", b.NAME)
    collection.wait_for_message("slow", "requests made")
    collection.query_preview("/resume")
    ns.wait_for_phase("slow", "Promoted")
    assert collection.get_record("slow")["details"]["collected"]["previews"] == 2
    assert collection.get_record("slow")["details"]["results"]["rows"] == EXAMPLE_COUNT
    collection.assert_cleaned_up()


@pytest.mark.disruptive
def test_previews_queue_at_max_running_previews(cluster, collection, new_namespace):
    cluster.operator.install(maxRunningPreviews=1, maxRunningJobs=1)
    other = CollectionFixture(cluster, new_namespace())
    for tenant in (collection, other):
        tenant.configure()
    collection.submit("slow")
    collection.wait_for_message("slow", "requests made")
    other.submit("good")
    other.wait_for_message("good", "waiting for a free preview slot (maxRunningPreviews)")
    gauges = {sample.name: sample.value for sample in cluster.operator.read_metrics()}
    assert gauges["releasegate_deployments_waiting"] == 1
    assert not other.ns.list("ReplicaSet", "releasegate.dev/request")

    collection.query_preview("/resume")
    for tenant, name in ((collection, "slow"), (other, "good")):
        tenant.ns.wait_for_phase(name, "Promoted")
        assert tenant.list_preview_models() == [name]
        tenant.assert_cleaned_up()


def test_only_the_deleted_shard_is_retried_although_sidecars_never_exit(collection, ns, models, tmp_path):
    sidecar = b.build_pod_spec(models.v1)["containers"][0] | {"name": "sidecar"}
    patch = [{"op": "add", "path": "/spec/containers/-", "value": sidecar}]
    jobs = {"matchExpressions": [{"key": "batch.kubernetes.io/job-name", "operator": "Exists"}]}
    collection.configure(TWO_SHARDS_IN_ORDER)
    with run_mutating_webhook(ns, tmp_path, patch, "", "pods", "CREATE", objectSelector=jobs):
        collection.submit("slow")
        collection.wait_for_message("slow", "collecting from the candidate: 40 of 80 requests made")
        wait_until(
            lambda: "terminated" in str([pod["status"] for pod in ns.list("Pod", f"{SHARD}=0")]),
            "shard 0 to exit",
        )
        ns.delete("Pod", labels=f"{SHARD}=1")
        wait_until(lambda: collection.query_preview().get(1) == 2, "shard 1 to restart")
        assert SHARD_0_REQUEST_COUNTS.items() <= collection.query_preview("/resume").items()
        ns.wait_for_phase("slow", "Promoted")
    shards = [pod for pod in ns.list_recorded_objects("Pod") if SHARD in pod["metadata"]["labels"]]
    assert [pod["metadata"]["labels"][SHARD] for pod in shards].count("0") == 1
    assert {len(pod["spec"]["containers"]) for pod in shards} == {2}
    assert collection.get_record("slow")["details"]["results"]["rows"] == EXAMPLE_COUNT
    collection.assert_cleaned_up()


@pytest.mark.disruptive
def test_a_collection_resumes_after_an_operator_restart_and_job_deletion(cluster, collection, ns):
    collection.configure(TWO_SHARDS_IN_ORDER)
    collection.submit("slow bad")
    wait_until(
        lambda: any(
            '"storedShards":{"0"'
            in replica_set["metadata"].get("annotations", {}).get("releasegate.dev/collection", "")
            for replica_set in ns.list("ReplicaSet", "releasegate.dev/step")
        )
    )
    with faults.kill_leader(cluster, ns):
        ns.delete("Job")
    wait_until(lambda: collection.query_preview().get(1) == 2, "shard 1 to restart")
    assert SHARD_0_REQUEST_COUNTS.items() <= collection.query_preview("/resume").items()
    ns.wait_for_condition("slow", "PassRate", reason="Failed")
    assert collection.list_preview_models() == ["slow bad"]
    assert collection.get_record("slow")["details"]["results"]["rows"] == EXAMPLE_COUNT
    assert ns.is_held() and len(list_receipts(ns)) == 1
    collection.assert_cleaned_up()


def test_a_queued_job_follows_the_template_and_is_deleted_with_the_deployment(collection, ns):
    pod = {"serviceAccountName": "default", "tolerations": [{"key": "batch", "operator": "Exists"}]}
    resources = {"limits": {"memory": "1Gi"}}
    collection.configure({"shards": 3}, jobTemplate={**pod, "resources": resources, "queue": "evals"})
    collection.submit("good")
    collection.wait_for_message("good", "waits in its Kueue queue")
    (job,) = ns.list("Job", "kueue.x-k8s.io/queue-name=evals")
    assert {"suspend": True, "completionMode": "Indexed", "completions": 3}.items() <= job["spec"].items()
    assert pod.items() <= job["spec"]["template"]["spec"].items()
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == resources
    ns.delete("Deployment", "bot")
    collection.wait_for_message("good", "waiting for the Deployment bot")
    collection.assert_cleaned_up()
