"""Measures the operator with thousands of settled candidates and an equal number of unrelated Jobs.

One passing and one failing candidate are really evaluated. The others' receipts repeat those two results,
and are sealed here with the test cluster's key, as a Job for each would take hours. The Deployments have no
replicas.
"""

import hashlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks._timing import print_metric
from dev import builders, resource_usage
from dev.api import Json
from dev.cluster import Cluster
from dev.namespace import Namespace
from dev.polling import wait_until
from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation
from releasegate.names import SIGNING_SECRET
from releasegate.receipts.key_secret import read_keyring
from releasegate.receipts.keys import Keyring
from releasegate.receipts.seal import open_receipt, seal_record
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy
from releasegate.release.identity import identify_candidate
from releasegate.release.policy import build_effective_policy

CONFIG = builders.build_eval_config(riskClass="C1")
DEPLOYMENTS_PER_NAMESPACE, CANDIDATES_PER_DEPLOYMENT = 50, 10


@dataclass(frozen=True)
class ReceiptTemplates:
    keyring: Keyring
    records: list[Evaluation]
    """One failed and one passed evaluation."""


def run_benchmark(cluster: Cluster, scale: int) -> None:
    candidate_count = scale * DEPLOYMENTS_PER_NAMESPACE * CANDIDATES_PER_DEPLOYMENT
    templates = _evaluate_templates(cluster)
    _send_in_parallel(
        cluster.create_namespace("foreign").create,
        (_build_unrelated_job(number) for number in range(candidate_count)),
    )
    cluster.operator.restart()
    initial_series_count = _count_object_series(cluster)

    tenants = _populate_namespaces(cluster, templates, scale)
    print(
        f"{candidate_count:,} settled candidates over {scale * DEPLOYMENTS_PER_NAMESPACE} Deployments, "
        f"and {candidate_count:,} other Jobs"
    )
    requests = resource_usage.count_requests(3 * scale)
    print_metric("metric series", _count_object_series(cluster))
    first_round_mib = resource_usage.get_memory_mib(cluster)
    print_metric("memory of the larger replica, after a scrape", first_round_mib, "MiB", at_most=250)
    print_metric(f"API writes in {3 * scale} idle seconds", resource_usage.count_writes(requests), at_most=0)

    _delete_namespaces(cluster, tenants)
    print_metric(
        "series left over once they are deleted",
        _count_object_series(cluster) - initial_series_count,
        at_most=0,
    )
    tenants = _populate_namespaces(cluster, templates, scale)
    _count_object_series(cluster)
    print_metric(
        "more memory after a second round",
        (resource_usage.get_memory_mib(cluster) / first_round_mib - 1) * 100,
        "%",
        at_most=10,
    )

    with cluster.operator.stop_temporarily():
        # The last to be reconciled, if objects are processed in name order.
        last_namespace = max(tenants, key=lambda ns: ns.name)
        name = max(candidate["metadata"]["name"] for candidate in last_namespace.list("ModelCandidate"))
        last_namespace.patch("ModelCandidate", name, {"status": {"phase": "Pending"}}, "status")
        start_time = time.monotonic()
    startup_seconds = time.monotonic() - start_time
    last_namespace.wait_for_phase(name, "Promoted", "Approved", timeout=300)
    print_metric("from a restart to admission and a leader", startup_seconds, "s", at_most=30)
    print_metric(
        "from a restart to the last Deployment's reconcile", time.monotonic() - start_time, "s", at_most=30
    )
    print_metric(
        "peak memory in the restart", resource_usage.get_memory_mib(cluster, "VmHWM"), "MiB", at_most=250
    )
    _delete_namespaces(cluster, tenants)
    cluster.clear()


def _evaluate_templates(cluster: Cluster) -> ReceiptTemplates:
    ns, keyring = (
        cluster.create_namespace("pattern"),
        read_keyring(cluster.operator.get("Secret", SIGNING_SECRET)),
    )
    ns.apply(CONFIG)
    for name, passed in (("bad", 50), ("good", 95)):
        ns.submit(name, f"localhost/model@sha256:{passed:064x}", passed)
    names = [ns.wait_for_phase(name, "Blocked", "Approved")["status"]["receipt"] for name in ("bad", "good")]
    records = [open_receipt(ns.get("EvaluationReceipt", name), keyring).record for name in names]
    return ReceiptTemplates(keyring, [record for record in records if isinstance(record, Evaluation)])


def _populate_namespaces(cluster: Cluster, templates: ReceiptTemplates, scale: int) -> list[Namespace]:
    """Every second candidate passes, and each Deployment requests the model of its last candidate."""
    policy = ResolvedPolicy(builders.NAME, build_effective_policy(EvalConfigSpec.parse(CONFIG["spec"])))
    tenants = [cluster.create_namespace("tenant") for _ in range(scale)]
    for ns in tenants:
        ns.apply(CONFIG)
        candidates = [
            _build_candidate(number)
            for number in range(DEPLOYMENTS_PER_NAMESPACE * CANDIDATES_PER_DEPLOYMENT)
        ]
        receipts = (
            _build_receipt(ns, candidate, policy, templates, index)
            for index, candidate in enumerate(candidates)
        )
        _send_in_parallel(ns.create, receipts)
        _send_in_parallel(ns.create, candidates)
        requested_specs = [
            candidate["spec"]
            for candidate in candidates[CANDIDATES_PER_DEPLOYMENT - 1 :: CANDIDATES_PER_DEPLOYMENT]
        ]
        _send_in_parallel(
            ns.create,
            (
                builders.build_deployment(spec["model"]["image"], spec["deployment"], replicas=0)
                for spec in requested_specs
            ),
        )

    for ns in tenants:
        while {candidate["status"].get("phase") for candidate in ns.list("ModelCandidate")} - {
            "Blocked",
            "Approved",
            "Promoted",
        }:
            assert not ns.list("Job"), "the operator started a Job instead of using the pre-sealed receipts"
            time.sleep(1)
    wait_until(lambda: not resource_usage.count_requests(2), "the operator to be idle", timeout=300)
    return tenants


def _build_candidate(number: int) -> Json:
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    results = {"uri": f"pvc://evidence/{number}.csv", "sha256": digest}
    image, deployment = f"localhost/model@sha256:{digest}", f"d{number // CANDIDATES_PER_DEPLOYMENT:03}"
    return builders.build_candidate(f"m{number:04}", image, results, deployment=deployment)


def _build_receipt(
    ns: Namespace, candidate: Json, policy: ResolvedPolicy, templates: ReceiptTemplates, index: int
) -> Json:
    spec = CandidateSpec.parse(candidate["spec"])
    model = identify_candidate(spec.model, policy.spec.target, {})
    inputs = EvaluationInputs(spec, model, policy, Ledger(namespace=ns.name, deployment=spec.deployment))
    record = templates.records[index % 2].replace(
        namespace=ns.name,
        deployment=spec.deployment,
        candidate=candidate["metadata"]["name"],
        request_id=inputs.request_id,
        submission_id=inputs.submission_id,
        model=model,
        evidence=spec.evidence,
    )
    return seal_record(record, templates.keyring)


def _build_unrelated_job(number: int) -> Json:
    template = {"spec": builders.build_pod_spec("localhost/other:1") | {"restartPolicy": "Never"}}
    spec = {"managedBy": "example.com/other", "template": template}
    return builders.build_manifest("batch/v1", "Job", f"other-{number}", spec=spec)


def _delete_namespaces(cluster: Cluster, tenants: list[Namespace]) -> None:
    for ns in tenants:
        cluster.admin.delete("Namespace", ns.name)
    cluster.wait_for_deletions()


def _count_object_series(cluster: Cluster) -> int:
    """Counts only series with a `namespace` label. Counters add a series for each new label value."""
    return sum("namespace" in sample.labels for sample in cluster.operator.read_metrics())


def _send_in_parallel(send: Callable[[Json], object], bodies: Iterable[Json]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, bodies))
