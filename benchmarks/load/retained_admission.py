"""Compares the latency of a server-side apply to a gated StatefulSet with that to a gated Deployment."""

import secrets
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import median

from benchmarks._timing import print_metric
from benchmarks.load.admission import INCUMBENT, MAX_CLIENTS
from dev import builders
from dev.cluster import Cluster
from dev.namespace import Namespace
from dev.polling import wait_until

KINDS = ("Deployment", "StatefulSet")


def run_benchmark(cluster: Cluster, scale: int) -> None:
    ns = cluster.create_namespace("retained")
    ns.apply(builders.build_eval_config(riskClass="C1"))
    for kind, client, config in product(KINDS, range(MAX_CLIENTS), (None, builders.NAME)):
        _apply_model(ns, kind, client, INCUMBENT, config)
    wait_until(
        lambda: sum("incumbent" in item["spec"] for item in ns.list("ReleaseLedger")) == 2 * MAX_CLIENTS,
        "the adoptions",
    )
    for client_count, round_count in ((1, 15), (MAX_CLIENTS, 4)):
        seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        # Interleaved, so that system load affects both kinds equally. Each change follows one of the
        # other type, because the operator's reaction to a hold can outlast the pause.
        for _, kind, change_type in product(range(round_count * scale), KINDS, ("new model", "revert")):
            image = (
                INCUMBENT if change_type == "revert" else f"localhost/model@sha256:{secrets.token_hex(32)}"
            )
            with ThreadPoolExecutor(client_count) as pool:
                futures = [
                    pool.submit(_apply_model, ns, kind, client, image) for client in range(client_count)
                ]
            seconds[change_type, kind] += [future.result() for future in futures]
            assert ("is held" in ns.warnings) == (change_type == "new model")
            time.sleep(0.2 + 0.05 * client_count)  # Let the controllers drain their queues.
        for change_type in ("new model", "revert"):
            paused, retained = (median(seconds[change_type, kind]) for kind in KINDS)
            print_metric(
                f"{client_count} client(s), {change_type}: StatefulSet / Deployment, median",
                retained / paused,
                "x",
                at_most=1.5,
                note=f"{retained * 1000:.1f} ms / {paused * 1000:.1f} ms",
            )
    cluster.admin.delete("Namespace", ns.name)


def _apply_model(
    ns: Namespace, kind: str, client: int, image: str, config: str | None = builders.NAME
) -> float:
    """Returns the latency in seconds."""
    manifest = builders.build_deployment(image, f"{kind.lower()}{client}", config=config, replicas=0)
    start_time = time.perf_counter()
    ns.apply(manifest | {"kind": kind})
    return time.perf_counter() - start_time
