"""Per-object series. Each scrape builds them from the last reconcile, so they end with their object."""

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from releasegate.api.candidate import CandidateStatus
from releasegate.api.ledger import Ledger
from releasegate.api.plan_state import PlanState
from releasegate.controller.concurrency_limiter import ConcurrencyLimiter
from releasegate.controller.rollout.metrics import build_metric_families as build_plan_families
from releasegate.kube.work_queue import WorkloadKey
from releasegate.release.ledger import find_rejection, get_model_entry
from releasegate.release.workload import Workload
from releasegate.workload_keys import format_key

GAUGES = {  # name: (help, labels after namespace and deployment)
    "deployment_held": ("1 while the Deployment is held.", ()),
    "deployment_blocked": (
        "1 for each gate or other reason that blocks the model for which it is held.",
        ("candidate", "gate", "reason"),
    ),
    "deployment_held_unavailable_pods": (
        "While it is held, the number of its Pods that are unavailable.",
        (),
    ),
    "deployment_bypassed": ("1 while it runs a model that was never released.", ()),
    "deployment_serving_rejected": ("1 while it runs a rejected model.", ()),
    "model_overridden": (
        "1 for each model that a person released against its verdict.",
        ("model", "serving"),
    ),
    "candidate_phase": ("1 for the candidate's phase.", ("candidate", "phase")),
    "candidate_verdict": ("1 for the candidate's verdict.", ("candidate", "verdict")),
    "gate_outcome": ("1 for the gate's outcome.", ("candidate", "gate", "severity", "outcome")),
    "gate_value": ("The gate's primary measured value.", ("candidate", "gate")),
}


class Sample(NamedTuple):
    gauge: str
    labels: tuple[str, ...]
    value: float = 1


@dataclass
class MetricsSnapshot:
    samples: list[Sample] = field(default_factory=list)
    plan: PlanState | None = None
    """The state of the running plan."""


def build_candidate_samples(name: str, status: CandidateStatus) -> Iterator[Sample]:
    yield Sample("candidate_phase", (name, status.phase or ""))
    if status.verdict:
        yield Sample("candidate_verdict", (name, status.verdict))
    for gate in status.gates or []:
        yield Sample("gate_outcome", (name, gate.name, gate.severity, gate.outcome))
        with contextlib.suppress(KeyError, TypeError, ValueError):  # not every gate has a number
            yield Sample("gate_value", (name, gate.name), float(gate.measured["value"]))


def build_workload_samples(workload: Workload | None, ledger: Ledger) -> Iterator[Sample]:
    if workload is None or workload.eval_config is None:
        return
    running = [get_model_entry(ledger, model) for model in workload.running_models]
    yield Sample("deployment_held", (), workload.is_held)
    if workload.is_held and ledger.incumbent:
        unavailable_count = max(workload.rollout.replicas - workload.rollout.available_replicas, 0)
        yield Sample("deployment_held_unavailable_pods", (), unavailable_count)
    yield Sample("deployment_bypassed", (), any(entry.bypassed and not entry.served for entry in running))
    yield Sample(
        "deployment_serving_rejected",
        (),
        any(find_rejection(ledger, model) for model in workload.running_models),
    )
    for model, entry in ledger.models.items():
        if entry.overridden:
            yield Sample("model_overridden", (model[:12], str(model == ledger.incumbent).lower()))


class ObjectMetrics(Collector):
    def __init__(self, limiters: Collection[ConcurrencyLimiter]) -> None:
        self._limiters = limiters
        self.snapshots: dict[WorkloadKey, MetricsSnapshot] = {}

    def collect(self) -> Iterator[Metric]:
        families = {
            name: GaugeMetricFamily(f"releasegate_{name}", text, labels=("namespace", "deployment", *labels))
            for name, (text, labels) in GAUGES.items()
        }
        snapshots = dict(self.snapshots)  # a scrape runs in a thread of its own
        for key, snapshot in snapshots.items():
            for sample in snapshot.samples:
                families[sample.gauge].add_metric(
                    (key.namespace, format_key(key.deployment), *sample.labels), sample.value
                )
        yield from families.values()
        yield from build_plan_families(
            [(key, snapshot.plan) for key, snapshot in snapshots.items() if snapshot.plan], time.time()
        )
        waiting = len({key for limiter in self._limiters for key in list(limiter.waiting)})
        yield GaugeMetricFamily(
            "releasegate_deployments_waiting",
            "Deployments that wait for a Job's or a preview's slot.",
            waiting,
        )
