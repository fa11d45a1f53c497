"""Measures gate latency against a no-op Job, and the resource usage of the idle operator."""

import argparse
import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import yaml

from benchmarks._timing import print_metric
from dev import builders, resource_usage
from dev.api import Json
from dev.cluster import Cluster, start_cluster
from dev.namespace import Namespace, get_condition
from dev.polling import wait_until


def time_no_op_job(ns: Namespace, image: str, name: str) -> float:
    """Returns the seconds from the Job's creation to its Complete condition."""
    template = {"spec": builders.build_pod_spec(image, command=["true"]) | {"restartPolicy": "Never"}}
    start_time = time.monotonic()
    ns.create(builders.build_manifest("batch/v1", "Job", name, spec={"template": template}))

    def is_complete(job: Json) -> bool:
        return job["metadata"]["name"] == name and bool(get_condition(job, "Complete"))

    return wait_until(lambda: ns.find_first_match_time("Job", is_complete)) - start_time


def time_release(
    cluster: Cluster, ns: Namespace, volume: Path, name: str, row_count: int
) -> tuple[float, float]:
    """Returns the seconds from `kubectl apply` to the verdict, and from the verdict to the hold's removal."""
    image = cluster.load_model_image(name)
    table = builders.build_results_csv(row_count * 95 // 100, row_count, model=name).encode()
    if len(table) < 1 << 19:
        evidence = ns.store_evidence(name, table)
    else:
        (volume / f"{name}.csv").write_bytes(table)
        evidence = {"uri": f"pvc://evidence/{name}.csv", "sha256": hashlib.sha256(table).hexdigest()}
    manifests = yaml.safe_dump_all(
        [builders.build_deployment(image), builders.build_candidate(name, image, evidence)]
    )

    start_time = time.monotonic()
    ns.kubectl(
        "apply", "--server-side", "--force-conflicts", "--field-manager=tests", "-f", "-", input=manifests
    )

    def wait_for_event_time(kind: str, matches: Callable[[Json], object]) -> float:
        return wait_until(lambda: ns.find_first_match_time(kind, matches, after=start_time))

    status_time = wait_for_event_time(
        "ModelCandidate",
        lambda candidate: (
            candidate["metadata"]["name"] == name and candidate["status"].get("verdict") == "Passed"
        ),
    )
    receipt_time = wait_for_event_time(
        "EvaluationReceipt", lambda receipt: receipt["spec"].get("verdict") == "Passed"
    )
    release_time = wait_for_event_time(
        "Deployment", lambda body: image in str(body["spec"]) and not body["spec"].get("paused")
    )
    ns.wait_for_phase(name, "Promoted")
    wait_until(lambda: len(ns.list("Pod", "app=bot")) == 1)
    # The verdict appears in both the status and the receipt. Each duration uses the less favourable time.
    return max(status_time, receipt_time) - start_time, release_time - min(status_time, receipt_time)


def benchmark_latency(cluster: Cluster, round_count: int) -> None:
    ns = cluster.create_namespace("benchmark")
    ns.start_recording("Job", "ModelCandidate", "EvaluationReceipt", "Deployment")
    volume, incumbent = ns.create_volume(), cluster.load_model_image("v1")
    ns.apply(builders.build_eval_config(riskClass="C1"))
    ns.adopt(incumbent)
    time_release(cluster, ns, volume, "warm-up", 1000)

    for row_count, repeats, target in ((1000, round_count, 1.5), (1_000_000, (round_count + 1) // 3, None)):
        durations = [
            (
                time_no_op_job(ns, incumbent, f"no-op-{row_count}-{round_index}"),
                *time_release(cluster, ns, volume, f"m-{row_count}-{round_index}", row_count),
            )
            for round_index in range(repeats)
        ]
        job, verdict_seconds, release_seconds = (median(column) for column in zip(*durations, strict=True))
        print(f"{row_count:,} rows, class C1, the median of {repeats}; a no-op Job takes {job:.2f} s")
        print_metric(
            "apply to verdict / no-op Job",
            verdict_seconds / job,
            "x",
            at_most=target,
            note=f"{verdict_seconds:.2f} s",
        )
        print_metric(
            "verdict to lifted hold / no-op Job",
            release_seconds / job,
            "x",
            at_most=0.1,
            note=f"{release_seconds * 1000:.0f} ms",
        )


def benchmark_idle(cluster: Cluster, seconds: int) -> None:
    time.sleep(3)
    requests = resource_usage.count_requests(seconds)
    print(f"Idle for {seconds} s after that")
    print_metric("memory of the larger replica", resource_usage.get_memory_mib(cluster), "MiB", at_most=130)
    print_metric("API writes, excluding the Lease", resource_usage.count_writes(requests), at_most=0)
    print_metric(
        "API reads, excluding the Lease and watches", requests.total() - resource_usage.count_writes(requests)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="more rounds, and five idle minutes")
    full = parser.parse_args().full
    with start_cluster() as test_cluster:
        test_cluster.wait_for_deletions()
        benchmark_latency(test_cluster, 15 if full else 5)
        benchmark_idle(test_cluster, 300 if full else 20)
