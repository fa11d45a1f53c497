"""Pure functions for a copy: the ReplicaSet that runs the new model beside the workload, and its Services."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from math import inf

from releasegate.api.plans import parse_duration
from releasegate.controller.metadata import build_child_metadata
from releasegate.controller.rollout.stages import Role, Stage
from releasegate.digests import compute_digest
from releasegate.json_types import Json
from releasegate.kube.objects import build_owner_reference, get_annotations, get_labels, get_name
from releasegate.kube.pods import (
    describe_termination,
    find_unready_cause,
    get_container_statuses,
    get_last_termination,
    is_completed_init_container,
    is_disrupted,
    is_lost_container,
    is_terminating,
)
from releasegate.names import GROUP
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.isolation import (
    get_pod_labels,
    isolate_template,
    relabel_template,
    set_role_variable,
)

COPY_LABEL = f"{GROUP}/copy"
ROLE_LABEL = f"{GROUP}/role"
DRAIN_ANNOTATION = f"{GROUP}/drain-seconds"
"""On a copy that gets its traffic by routes: the seconds that gateways have to stop sending it."""
REMOVAL_ANNOTATION = f"{GROUP}/remove-at"
RESTORED_ROUTES_ANNOTATION = f"{GROUP}/restored-routes"
"""On a retiring copy, until the gateways have observed them: the generations of the routes, by name."""

_GATEWAY_PROPAGATION_SECONDS = 2
"""Gateways observe a ready Pod slightly later than the operator does."""
_CRASH_LOOP_RESTARTS = 3
_MAX_EVICTIONS = 3
_PRIVATE_VOLUMES = {"emptyDir", "ephemeral"}


def get_copy_name(workload_name: str, role: Role, plan_digest: str) -> str:
    """Return a name of at most 56 characters, so that it is not truncated in the names of its Pods."""
    return f"{workload_name[:40].rstrip('-.')}-{role}-{compute_digest([workload_name, plan_digest])[:8]}"


def build_replica_set(
    name: str, stage: Stage, replicas: int, workload: Json, ledger: Json, services: Sequence[Json]
) -> Json:
    labels = {COPY_LABEL: name, ROLE_LABEL: stage.role}
    metadata = build_child_metadata(get_name(workload), labels)
    pod_set = ADAPTER.get_pod_set(workload)
    drain_seconds = parse_duration(stage.plan.drain)
    if stage.is_routed:
        template = isolate_template(pod_set, services, metadata["labels"])
        metadata["annotations"][DRAIN_ANNOTATION] = str(drain_seconds)
    else:
        template = relabel_template(pod_set.template, get_pod_labels(pod_set.template) | metadata["labels"])
        _add_drain_hook(template["spec"], drain_seconds)
    if stage.role == "shadow":
        _restrict_shadow_pod(template["spec"])
    # The ledger controls it, so the workload cannot adopt it and deleting a candidate removes no Pods that
    # still get traffic. The workload owns it too, for the same reason if releasegate's CRDs are deleted.
    owners = [build_owner_reference(ledger), build_owner_reference(workload) | {"controller": False}]
    return {
        "metadata": {
            **metadata,
            "name": name,
            "namespace": workload["metadata"]["namespace"],
            "ownerReferences": owners,
        },
        "spec": {
            "replicas": replicas,
            "minReadySeconds": max(pod_set.min_ready_seconds, _GATEWAY_PROPAGATION_SECONDS * stage.is_routed),
            "selector": {"matchLabels": {COPY_LABEL: name}},
            "template": template,
        },
    }


def get_copy_service_name(service: Json, copy_name: str, role: Role) -> str:
    return f"{get_name(service)[:40].rstrip('-')}-{role}-{compute_digest([get_name(service), copy_name])[:8]}"


def build_copy_service(service: Json, copy: Json, role: Role) -> Json:
    """Return `service` for the copy's Pods. It keeps the labels, so the same ServiceMonitor scrapes it."""
    labels = {
        key: text
        for key, text in get_labels(service).items()
        if not key.startswith("applyset.kubernetes.io/")
    }
    annotations = service["metadata"].get("annotations") or {}
    ports = [
        {key: port[key] for key in port if key != "nodePort"} for port in service["spec"].get("ports", [])
    ]
    headless = {"clusterIP": "None"} if service["spec"].get("clusterIP") == "None" else {}
    return {
        "metadata": {
            "name": get_copy_service_name(service, get_name(copy), role),
            "namespace": copy["metadata"]["namespace"],
            "labels": labels | {COPY_LABEL: get_name(copy), ROLE_LABEL: role},
            # Other annotations could claim production's DNS name or load balancer.
            "annotations": {
                key: text for key, text in annotations.items() if key.startswith("prometheus.io/")
            },
            "ownerReferences": [build_owner_reference(copy)],
        },
        "spec": {"selector": {COPY_LABEL: get_name(copy)}, "ports": ports, **headless},
    }


def get_ready_replicas(replica_set: Json) -> int:
    return int(replica_set.get("status", {}).get("readyReplicas", 0))


def is_retiring(copy: Json) -> bool:
    return REMOVAL_ANNOTATION in get_annotations(copy)


def find_crash(pods: Iterable[Json], serving_since: float | None) -> str | None:
    """Describe a container that terminated after `serving_since`, or that is in a crash loop.

    A crash drops requests that the Pod's own counters do not record. Before the model has traffic, a few
    restarts are tolerated.
    """
    for pod in (pod for pod in pods if not (is_terminating(pod) or is_disrupted(pod))):
        for status in get_container_statuses(pod):
            termination = get_last_termination(status)
            if not termination or is_completed_init_container(pod, status):
                continue
            finished_at = termination.get("finishedAt")
            timestamp = datetime.fromisoformat(finished_at).timestamp() if finished_at else inf
            was_serving = serving_since and timestamp + 1 > serving_since and not is_lost_container(status)
            if was_serving or status["restartCount"] >= _CRASH_LOOP_RESTARTS:
                cause = describe_termination(status)
                return f"container {status['name']} of Pod {get_name(pod)} terminated ({cause})"
    return None


def find_repeated_evictions(pods: Iterable[Json]) -> str | None:
    """Describe evictions that are too many for chance: a model that leaks memory causes them itself."""
    eviction_count = sum(pod.get("status", {}).get("reason") == "Evicted" for pod in pods)
    return f"{eviction_count} of its Pods were evicted" if eviction_count >= _MAX_EVICTIONS else None


def describe_unready_pods(copy: Json, pods: Iterable[Json], desired_replicas: int) -> str | None:
    """Return what the copy's Pods are waiting for, or None if all are available."""
    available = copy.get("status", {}).get("availableReplicas", 0)
    if available >= desired_replicas:
        return None
    cause = find_unready_cause(copy, pods)
    return f"{available} of {desired_replicas} Pods are ready" + (f" ({cause[:200]})" if cause else "")


def _add_drain_hook(pod_spec: Json, drain_seconds: int) -> None:
    """Add a preStop sleep, because a Pod gets SIGTERM before every node has stopped sending it requests."""
    containers = [
        container for container in pod_spec["containers"] if "preStop" not in container.get("lifecycle", {})
    ]
    for container in containers:
        container.setdefault("lifecycle", {})["preStop"] = {"sleep": {"seconds": drain_seconds}}
    if containers:
        pod_spec["terminationGracePeriodSeconds"] = (
            pod_spec.get("terminationGracePeriodSeconds", 30) + drain_seconds
        )


def _restrict_shadow_pod(pod_spec: Json) -> None:
    """Mount shared volumes read-only and set the role variable, because a shadow repeats each request."""
    shared_volumes = {
        volume["name"] for volume in pod_spec.get("volumes", []) if not _PRIVATE_VOLUMES & volume.keys()
    }
    set_role_variable(pod_spec, "shadow")
    for container in [*pod_spec.get("initContainers", []), *pod_spec["containers"]]:
        for mount in container.get("volumeMounts", []):
            if mount["name"] in shared_volumes:
                mount["readOnly"] = True
