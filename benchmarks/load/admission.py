"""Measures the admission latency of a model change, with and without the gate label.

The lower bound is a Deployment for which the API server calls a no-op webhook.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from statistics import quantiles

from benchmarks._timing import print_metric
from dev import builders
from dev.cluster import Cluster
from dev.namespace import Namespace

MAX_CLIENTS = 20
INCUMBENT = f"localhost/model@sha256:{0:064}"
NO_OP_LABELS = {"webhook": "idle"}


def run_benchmark(cluster: Cluster, scale: int) -> None:
    namespaces = {variant: cluster.create_namespace(variant) for variant in ("unlabelled", "no-op", "gated")}
    namespaces["gated"].apply(builders.build_eval_config(riskClass="C1"))
    for name in (f"d{client}" for client in range(MAX_CLIENTS)):
        deployment = builders.build_deployment(INCUMBENT, name, config=None, replicas=0)
        namespaces["unlabelled"].apply(deployment)
        namespaces["no-op"].apply(deployment | {"metadata": {"name": name, "labels": NO_OP_LABELS}})
        namespaces["gated"].adopt(INCUMBENT, name, replicas=0)

    with _install_no_op_webhook(namespaces["no-op"]):
        for client_count, change_count in ((1, 15), (MAX_CLIENTS, 5)):
            seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
            # Interleaved, so that system load affects all variants equally.
            for _, (variant, ns) in product(range(2 * scale), namespaces.items()):
                seconds["new model", variant] += _time_concurrent_changes(ns, client_count, change_count)
                assert all(ns.is_held(f"d{client}") == (variant == "gated") for client in range(client_count))
                seconds["revert", variant] += _time_concurrent_changes(ns, client_count, 1, INCUMBENT)
                assert not any(ns.is_held(f"d{client}") for client in range(client_count))
            _print_latencies(client_count, seconds)
    for ns in namespaces.values():
        cluster.admin.delete("Namespace", ns.name)


def _print_latencies(client_count: int, seconds: dict[tuple[str, str], list[float]]) -> None:
    percentiles = {key: quantiles(durations, n=100, method="inclusive") for key, durations in seconds.items()}
    for change_type in ("new model", "revert"):
        print(f"{client_count} client(s), {change_type}: {len(seconds[change_type, 'gated']):,} changes each")
        for variant, (name, index) in product(("gated", "no-op"), (("median", 49), ("p99", 98))):
            latency, unlabelled_latency = (
                percentiles[change_type, variant][index],
                percentiles[change_type, "unlabelled"][index],
            )
            note = f"{latency * 1000:.1f} ms / {unlabelled_latency * 1000:.1f} ms"
            target = 2 if (variant, client_count) == ("gated", MAX_CLIENTS) else None
            print_metric(
                f"{variant} / unlabelled, {name}",
                latency / unlabelled_latency,
                "x",
                at_most=target,
                note=note,
            )


@contextmanager
def _install_no_op_webhook(ns: Namespace) -> Iterator[None]:
    """Registers the hold's endpoint again. It responds immediately for a Deployment that is not gated."""
    kind = "MutatingWebhookConfiguration"
    hold = ns.get(kind, "releasegate")["webhooks"][0]
    no_op_webhook = hold | {"objectSelector": {"matchLabels": NO_OP_LABELS}, "matchConditions": []}
    ns.apply(
        builders.build_manifest("admissionregistration.k8s.io/v1", kind, ns.name, webhooks=[no_op_webhook])
    )
    try:
        yield
    finally:
        ns.delete(kind, ns.name)


def _time_concurrent_changes(
    ns: Namespace, client_count: int, change_count: int, image: str | None = None
) -> list[float]:
    """Each client patches its own Deployment `change_count` times in a row. Returns all latencies."""

    def time_change(name: str) -> float:
        value = image or f"localhost/model@sha256:{secrets.token_hex(32)}"
        patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": value}]
        start_time = time.perf_counter()
        ns.patch("Deployment", name, patch)
        return time.perf_counter() - start_time

    with ThreadPoolExecutor(client_count) as pool:
        runs = [
            *pool.map(
                lambda client: [time_change(f"d{client}") for _ in range(change_count)], range(client_count)
            )
        ]
    time.sleep(0.7)  # Let the controllers drain their queues before the next measurement.
    return [latency for run in runs for latency in run]
