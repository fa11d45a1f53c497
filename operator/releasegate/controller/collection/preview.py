"""Builds and diagnoses a preview: Pods of a model that only the collector's Service selects. No I/O."""

from collections.abc import Sequence

from releasegate.api.collect import Preview
from releasegate.api.evalconfig import Target
from releasegate.controller.jobs.retry import Failure
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.objects import build_owner_reference, get_annotations, get_name
from releasegate.kube.pods import (
    describe_termination,
    find_ready_pods,
    find_unready_cause,
    get_container_statuses,
    is_terminating,
)
from releasegate.names import DEPLOYMENT_LABEL, GROUP
from releasegate.workloads.adapter import PodSet
from releasegate.workloads.isolation import find_selecting_services, isolate_template, set_role_variable
from releasegate.workloads.pod_template import get_serving_container

PREVIEW_LABEL = f"{GROUP}/preview"
_PORT_ANNOTATION = f"{GROUP}/port"
_CRASH_LOOP_RESTARTS = 2
"""One crash during startup is tolerated, for example while the weights are not yet available."""


def build_replica_set(
    metadata: Json, pod_set: PodSet, services: Sequence[Json], settings: Preview, target: Target
) -> Json:
    """Return the preview's ReplicaSet. The template of `pod_set` must already run the model."""
    selector = {PREVIEW_LABEL: metadata["name"]}
    template = isolate_template(pod_set, services, metadata["labels"] | selector)
    watch_annotation = {DEPLOYMENT_LABEL: metadata["annotations"][DEPLOYMENT_LABEL]}
    template["metadata"]["annotations"] = get_annotations(template) | watch_annotation
    pod_spec = template["spec"]
    set_role_variable(pod_spec, "preview")
    if settings.priority_class_name:
        pod_spec["priorityClassName"] = settings.priority_class_name
    port = settings.port or _find_serving_port(pod_set.template, services, target)
    return {
        "metadata": metadata | {"annotations": metadata["annotations"] | {_PORT_ANNOTATION: str(port)}},
        "spec": {"replicas": settings.replicas, "selector": {"matchLabels": selector}, "template": template},
    }


def _find_serving_port(template: Json, services: Sequence[Json], target: Target) -> int:
    ports = [port["containerPort"] for port in get_serving_container(template, target).get("ports") or []]
    for service in find_selecting_services(template, services):
        target_ports = (port.get("targetPort") for port in service["spec"].get("ports", []))
        ports += [port for port in target_ports if isinstance(port, int)]
    if not ports:
        raise InputError("the serving container declares no port; set collect.preview.port in the EvalConfig")
    return int(ports[0])


def build_service(replica_set: Json) -> Json:
    """Return the preview's Service. A Pod IP is unsafe: a production Pod could reuse it, and respond."""
    name = f"releasegate-preview-{compute_digest(replica_set['metadata']['uid'])[:12]}"
    metadata = {"name": name, "namespace": replica_set["metadata"]["namespace"]}
    return {
        "metadata": metadata | {"ownerReferences": [build_owner_reference(replica_set)]},
        "spec": {
            "selector": replica_set["spec"]["selector"]["matchLabels"],
            "ports": [{"name": "http", "port": int(get_annotations(replica_set)[_PORT_ANNOTATION])}],
            "publishNotReadyAddresses": True,  # a model under load may fail a probe, and still respond
        },
    }


def get_endpoint(replica_set: Json) -> str:
    service = build_service(replica_set)
    port = service["spec"]["ports"][0]["port"]
    return f"http://{get_name(service)}.{service['metadata']['namespace']}.svc:{port}"


def is_using_slot(replica_set: Json) -> bool:
    """Return whether it counts towards maxRunningPreviews. A canary or a stopped preview does not."""
    spec = replica_set["spec"]
    return spec["replicas"] > 0 and PREVIEW_LABEL in spec["selector"].get("matchLabels", {})


def count_restarts(pods: Sequence[Json]) -> dict[str, int]:
    """Return the restart count of each active Pod. While it is unchanged, the same processes respond."""
    return {
        get_name(pod): sum(status["restartCount"] for status in get_container_statuses(pod))
        for pod in pods
        if not is_terminating(pod) and pod.get("status", {}).get("phase") != "Failed"
    }


def is_ready(replica_set: Json, pods: Sequence[Json]) -> bool:
    ready_count = len(count_restarts(find_ready_pods(pods)))
    return ready_count == len(count_restarts(pods)) == replica_set["spec"]["replicas"]


def detect_crash_loop(pods: Sequence[Json]) -> Failure | None:
    for status in (status for pod in pods for status in get_container_statuses(pod)):
        if status["restartCount"] >= _CRASH_LOOP_RESTARTS:
            message = f"the preview crashes: {_describe_crash(status)}"
            return Failure(reason="preview_crashed", message=message, is_stalled=True)
    return None


def describe_unready_cause(replica_set: Json, pods: Sequence[Json]) -> str:
    cause = find_unready_cause(replica_set, pods) or "its Pods are starting, or fail their readiness probe"
    return cause[:300]


def detect_interruption(pods: Sequence[Json], initial_restarts: dict[str, int]) -> Failure | None:
    """Detect a lost or restarted Pod. Requests that failed during the outage must not count as errors."""
    restarts = count_restarts(pods)
    if restarts.keys() != initial_restarts.keys():
        return Failure(reason="preview_lost", message="a Pod of the preview was lost during the collection")
    for pod in (pod for pod in pods if get_name(pod) in restarts):
        stopped = [
            status
            for status in pod["status"].get("containerStatuses", [])
            if "running" not in status["state"]
        ]
        if stopped or restarts[get_name(pod)] != initial_restarts[get_name(pod)]:
            crashed = max(stopped or get_container_statuses(pod), key=lambda status: status["restartCount"])
            message = f"the preview crashed during the collection: {_describe_crash(crashed)}"
            return Failure(reason="preview_crashed", message=message)
    return None


def _describe_crash(container_status: Json) -> str:
    return f"the container {container_status['name']} ended ({describe_termination(container_status)})"
