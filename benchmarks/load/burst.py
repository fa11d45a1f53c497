"""Measures scheduling fairness: one namespace submits many candidates, then four others submit a few."""

import time
from collections.abc import Iterable

from benchmarks._timing import print_metric
from dev import builders
from dev.api import Json
from dev.cluster import Cluster
from dev.polling import wait_until
from dev.recorder import Recorder

MAX_RUNNING_JOBS = 5


def run_benchmark(cluster: Cluster, scale: int) -> None:
    cluster.operator.install(maxRunningJobs=MAX_RUNNING_JOBS)
    tenants = [
        (cluster.create_namespace("large"), 16 * scale),
        *((cluster.create_namespace("small"), scale) for _ in range(4)),
    ]
    candidate_count = sum(size for _, size in tenants)
    pods, receipts = (Recorder(cluster.admin.api, kind, None) for kind in ("Pod", "EvaluationReceipt"))
    start_time = time.monotonic()
    for ns, size in tenants:
        ns.apply(builders.build_eval_config())
        for number in range(size):
            ns.submit(f"m{number}", f"localhost/model@sha256:{number:064x}", deployment=f"d{number}")

    def list_tenant_versions(recorder: Recorder) -> list[Json]:
        names = {ns.name for ns, _ in tenants}
        return [item for item in recorder.versions if item["metadata"]["namespace"] in names]

    initial_receipt_count = len(list_tenant_versions(receipts))
    wait_until(
        lambda: len(list_tenant_versions(receipts)) == candidate_count,
        "every candidate's receipt",
        timeout=10 * candidate_count,
    )
    elapsed_seconds = time.monotonic() - start_time
    order = [item["metadata"]["namespace"] for item in list_tenant_versions(receipts)[initial_receipt_count:]]
    last_small_tenant_position = max(
        position for position, name in enumerate(order, 1) if name != tenants[0][0].name
    )

    print(
        f"{candidate_count} candidates, the first {16 * scale} from one tenant, took {elapsed_seconds:.0f} s"
    )
    print_metric(
        "peak running gate Pods",
        _count_peak_running_pods(list_tenant_versions(pods)),
        at_most=MAX_RUNNING_JOBS,
    )
    print_metric(
        "gate Pods created",
        len({pod["metadata"]["uid"] for pod in list_tenant_versions(pods)}),
        at_most=candidate_count,
    )
    # With fair scheduling the small tenants finish after 5 * scale verdicts, plus the Jobs already running.
    note = f"first come, first served: {candidate_count - initial_receipt_count}"
    print_metric(
        "verdicts from last apply until small tenants finish",
        last_small_tenant_position,
        at_most=5 * scale + MAX_RUNNING_JOBS,
        note=note,
    )
    pods.close()
    receipts.close()
    cluster.clear()
    cluster.operator.install()


def _count_peak_running_pods(versions: Iterable[Json]) -> int:
    running_uids: set[str] = set()
    peak = 0
    for pod in versions:
        has_ended = any("terminated" in item["state"] for item in pod["status"].get("containerStatuses", []))
        (running_uids.discard if has_ended else running_uids.add)(pod["metadata"]["uid"])
        peak = max(peak, len(running_uids))
    return peak
